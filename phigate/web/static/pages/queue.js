// Who is waiting for me?

import { link } from "../address.js";
import * as api from "../api.js";
import { verdictButtons } from "../controls/verdict.js";
import { el } from "../dom.js";
import { card, countdown, cutNote, list, row, time } from "../parts/basics.js";
import { actionLink, decisionRow, toolOf, whereabouts } from "../parts/decisions.js";
import { grounds, intent, lastCalls, proposal } from "../parts/proposal.js";

const MOST = 100;

export const title = ({ world }) => (world ? `Waiting in ${world}` : "Waiting for a person");
export const load = ({ world, limit }) => api.read("queue", { world, limit });

export function render({ waiting, waitingCount, lapsed, lapsedCount, coverage }, query) {
  const more =
    waiting.length < MOST ? link("queue", { ...query, limit: MOST }, "Show more") : "The rest have longer left.";
  const isWhole = coverage.asOf && !coverage.missing.length;
  const nobody = isWhole ? "No one is waiting." : "No one is known to wait, but a part of the fleet is not shown.";
  return [
    el("p.muted", waitingCount > 1 && "The one with the least time left is first."),
    el("div.queue", { id: "queue", "data-key": "queue", "data-append": true }, waiting.map(entry)),
    !waiting.length && el("p.card.empty", { "data-key": "nobody" }, nobody),
    cutNote(waiting.length, waitingCount, more),
    lapsedCount > 0 &&
      card(
        "lapsed",
        "Asked in the last day, and no longer waiting",
        list(lapsed.map((decision) => decisionRow(decision, { notes: [decision.agent, decision.world] }))),
        cutNote(lapsed.length, lapsedCount, link("search", { world: query.world, status: "ask" }, "Search them")),
      ),
  ];
}

function entry(view) {
  const { decision } = view;
  return el(
    "article.card.entry",
    row(decision.world, decision.action),
    el(
      "div.heading",
      el("h2", actionLink(decision, toolOf(decision))),
      countdown(decision.waitUntil),
      el("span.pill.ended", "no longer waiting"),
      verdictButtons(view),
    ),
    el("p.muted", whereabouts(decision), " · since ", time(decision.at)),
    el(
      "div.columns",
      el("div.stack", grounds(view, "Why it waits"), proposal(view)),
      el("div.stack", intent(view), lastCalls(view)),
    ),
  );
}
