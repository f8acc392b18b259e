// Φ and its five terms over time, on the three bands.

import { clock } from "./dom.js";

export const TERMS = ["constraints", "freshness", "dependencies", "certainty", "branch"];
const BANDS = [["healthy", 0.8, 1], ["monitor", 0.6, 0.8], ["pause", 0, 0.6]];
const MARGIN = { left: 26, right: 56, top: 8, bottom: 20 };
const USUAL_FLOOR = 0.4;
const SHORTEST_MS = 10_000;
const DAY_MS = 86_400_000;

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

/** `updates` are oldest first. Each value holds until the next, so the lines are steps. */
export function drawTimeline(svg, updates, seconds) {
  if (!updates.length) return svg.replaceChildren();
  const { width, height } = svg.getBoundingClientRect();
  const [left, right, bottom] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
  const times = updates.map((update) => Date.parse(update.at));
  const end = Math.max(Date.now(), times.at(-1));
  const span = Number.isFinite(seconds) ? 1000 * seconds : Math.max(SHORTEST_MS, end - times[0]);
  const x = (time) => Math.max(left, right - ((end - time) / span) * (right - left));
  const first = Math.max(0, times.findLastIndex((time) => time <= end - span));
  const lowest = Math.min(...updates.slice(first).flatMap((update) => Object.values(update.coherence)));
  const floor = lowest < USUAL_FLOOR ? 0 : USUAL_FLOOR;
  const y = (value) => bottom - (Math.max(0, value - floor) / (1 - floor)) * (bottom - MARGIN.top);

  function line(name, valueOf) {
    const steps = updates.slice(first).map((update, index) => {
      const [across, up] = [x(times[first + index]), y(valueOf(update))];
      return index ? `H${across}V${up}` : `M${across} ${up}`;
    });
    return shape("path", { class: name, d: `${steps.join("")}H${right}` });
  }

  const bands = BANDS.flatMap(([name, low, high]) => [
    shape("rect", { class: name, x: left, y: y(high), width: right - left, height: y(low) - y(high) }),
    shape("text", { class: name, x: right + 10, y: (y(low) + y(high)) / 2 + 4 }, name),
  ]);
  const levels = [floor, 0.6, 0.8, 1].flatMap((value) => [
    shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value),
  ]);
  const moments = (width > 600 ? [0, 0.25, 0.5, 0.75, 1] : [0, 1]).map((part) => {
    const time = end - span * (1 - part);
    const anchor = { 0: "start", 1: "end" }[part] ?? "middle";
    const label = span > DAY_MS ? new Date(time).toLocaleDateString() : clock(time);
    return shape("text", { x: x(time), y: height - 3, "text-anchor": anchor }, label);
  });
  svg.replaceChildren(
    ...bands,
    ...levels,
    ...moments,
    ...TERMS.map((term) => line(term, (update) => update.coherence[term])),
    line("phi", (update) => update.coherenceScore),
    shape("circle", { cx: right, cy: y(updates.at(-1).coherenceScore), r: 4 }),
  );
}
