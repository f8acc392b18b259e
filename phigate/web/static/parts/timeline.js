// Φ and its five terms over time. The ground has the colour of the band that the world was in at each moment, which a
// violation can hold below what Φ alone would give.

import { el } from "../dom.js";
import { clock, now } from "../format.js";
import { pill } from "./basics.js";

export const TERMS = ["constraints", "freshness", "dependencies", "certainty", "branch"];
const LEVELS = [1, 0.5, 0];
const SIZE = 1000;
const SHORTEST_MS = 10_000;

/** `updates` are oldest first. Each value holds until the next, so the lines are steps. */
export function timeline(updates, seconds) {
  const times = updates.map((update) => Date.parse(update.at));
  const end = Math.max(now(), times.at(-1));
  const span = seconds ? 1000 * seconds : Math.max(SHORTEST_MS, end - times[0]);
  const x = (time) => Math.max(0, SIZE * (1 - (end - time) / span)).toFixed(1);
  const y = (value) => (SIZE * (1 - value)).toFixed(1);

  function line(name, valueOf) {
    const steps = updates.map((each, n) => `${n ? "H" : "M"}${x(times[n])}${n ? "V" : " "}${y(valueOf(each))}`);
    return el(`path.${name}`, { d: `${steps.join("")}H${SIZE}` });
  }

  const changes = updates.filter((update, n) => update.band !== updates[n - 1]?.band);
  const bands = changes.map(({ band, at }, n) => {
    const [from, to] = [x(Date.parse(at)), n + 1 < changes.length ? x(Date.parse(changes[n + 1].at)) : SIZE];
    return el(`rect.${band}`, { x: from, width: Math.max(0, to - from), height: SIZE });
  });
  const { band } = updates.at(-1);
  const label = `Φ and its five terms over time. The band is now ${band}.`;
  const chart = el(
    "svg",
    { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
    bands,
    LEVELS.map((level) => el("line", { x2: SIZE, y1: y(level), y2: y(level) })),
    TERMS.map((term) => line(term, (update) => update.coherence[term])),
    line("phi", (update) => update.coherenceScore),
  );
  const levels = el(
    "div.levels",
    LEVELS.map((level) => el("span", level)),
  );
  const moments = el("div.moments", el("span", clock(end - span)), el("span", "now ", pill(band)));
  return el("div.timeline", levels, chart, moments);
}
