// What is going wrong?

import { goingTo, link } from "../address.js";
import * as api from "../api.js";
import { el } from "../dom.js";
import { fixed } from "../format.js";
import { bar, card, cutNote, list, pill, row, table, time } from "../parts/basics.js";
import { haltText, resumeButton } from "../parts/halts.js";

const PAGE = 50;
const COLUMNS = ["World", "Band", "Φ", "#Waiting", "#Contradictions", "#Violations", "Policy", "#Last event"];

export const title = () => "Fleet";
export const load = ({ name, offset }) => api.read("fleet", { name, offset, limit: PAGE });

export function render({ worlds, total, bands }, { name, offset: given }, attention) {
  const { halts = [], haltCount = 0 } = attention ?? {};
  const offset = Number(given ?? 0);
  const finder = el(
    "form.inline",
    { role: "search", onsubmit: goingTo("fleet") },
    el("input", { name: "name", type: "search", value: name, placeholder: "World", "aria-label": "World" }),
    el("button", "Find"),
  );
  const pages = total > worlds.length && [
    `Showing ${worlds.length ? offset + 1 : 0}–${offset + worlds.length} of ${total.toLocaleString()}. `,
    offset > 0 && link("fleet", { name, offset: Math.max(0, offset - PAGE) }, "Previous"),
    " ",
    offset + PAGE < total && link("fleet", { name, offset: offset + PAGE }, "Next"),
  ];
  const none = name ? "No world's name holds that text." : "No world has had an event yet.";
  return [
    [
      el(
        "p.tally",
        ["pause", "monitor", "healthy"].map((band) => pill(band, `${bands[band]} ${band}`)),
      ),
      finder,
    ],
    haltCount > 0 && card("halted", "Halted", list(halts.map(haltRow)), cutNote(halts.length, haltCount)),
    card(
      "worlds",
      "Worlds, worst first",
      total
        ? table(
            COLUMNS,
            worlds.map((world) => worldRow(world, halts)),
          )
        : el("p.muted", none),
      pages && el("p.cut", { "data-key": "cut" }, pages),
    ),
  ];
}

const haltRow = (halt) =>
  el("div.item.line", row(halt.world, halt.agent, halt.session), el("p.grow", haltText(halt)), resumeButton(halt));

function worldRow({ world, band, coherenceScore, waiting, worldState, policyVersion, active }, halts) {
  const isHalted = halts.some((halt) => [world, "*"].includes(halt.world) && !halt.agent && !halt.session);
  const figure = (number, page) => (number ? link(page, { world }, el("strong", number)) : el("span.muted", 0));
  return [
    world,
    [link("world", { world }, world), " ", isHalted && pill("blocked", "halted")],
    pill(band),
    el(`span.score.${band}`, bar(coherenceScore), fixed(coherenceScore)),
    figure(waiting, "queue"),
    figure(worldState.contradictions, "world"),
    figure(worldState.violations, "world"),
    link("rules", { world }, el("code", policyVersion.slice(0, 8))),
    time(active),
  ];
}
