// What happened?

import { goingTo, link } from "../address.js";
import * as api from "../api.js";
import { el } from "../dom.js";
import { card, choice, field, horizon, list } from "../parts/basics.js";
import { decisionRow } from "../parts/decisions.js";

const NAMES = {
  agent: "Agent",
  session: "Session",
  tool: "Tool",
  world: "World",
  reason: "Rule or reason code",
  action: "Action id",
};
const TIMES = { since: "From", until: "Until" };
const STATUSES = { "": "Any", allowed: "Allowed", blocked: "Blocked", ask: "Asks a person", wouldBlock: "Would block" };

export const title = () => "Search";

/** The form must be there to correct a search that is refused. */
export const load = (query) =>
  api.read("search", query).catch((error) => ([400, 403].includes(error.status) ? { error } : Promise.reject(error)));

export function render({ decisions = [], next, coverage = {}, error }, query) {
  const { before, ...filters } = query;
  const rows = decisions.map((decision) => decisionRow(decision, { notes: [decision.agent, decision.world] }));
  const pages = [
    next && "There are more. ",
    before && link("search", filters, "Newest"),
    " ",
    next && link("search", { ...filters, before: next }, "Older"),
  ];
  return [
    null,
    form(filters),
    card(
      "decisions",
      before ? "Older decisions" : "Decisions, newest first",
      list(rows, error?.message ?? "No decision matches. Names must match exactly."),
      (next || before) && el("p.cut", { "data-key": "cut" }, pages),
      horizon(coverage),
    ),
  ];
}

const form = (filters) =>
  el(
    "form.card.filters",
    { role: "search", onsubmit: goingTo("search", withZones) },
    Object.entries(NAMES).map(([name, label]) => field(label, el("input", { name, value: filters[name] }))),
    field("Status", choice({ name: "status" }, STATUSES, filters.status ?? "")),
    Object.entries(TIMES).map(([name, label]) =>
      field(label, el("input", { name, type: "datetime-local", step: 1, value: localTime(filters[name]) })),
    ),
    el("button.primary", "Search"),
  );

/** The form shows local time, and the address holds UTC, so that a link means the same everywhere. */
function withZones(query) {
  for (const name in TIMES) query[name] &&= new Date(query[name]).toISOString();
  return query;
}

function localTime(time) {
  const moment = new Date(time);
  return !Number.isNaN(+moment) && new Date(moment - 60_000 * moment.getTimezoneOffset()).toISOString().slice(0, 19);
}
