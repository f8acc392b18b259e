// The policy in force, and how often each of its rules stood against an action.

import { goingTo, link } from "../address.js";
import * as api from "../api.js";
import { el } from "../dom.js";
import { count, now } from "../format.js";
import { card, choice, cutNote, horizon, pill, table } from "../parts/basics.js";

const SPANS = { 1: "Last hour", 24: "Last 24 hours", 168: "Last 7 days" };
const COLUMNS = { wouldBlock: "#Would block", blocked: "#Blocked", asked: "#Asked", warned: "#Warned" };

export const title = ({ world }) => (world ? `Rules of ${world}` : "Rules");

export async function load({ world, hours = 24 }) {
  const since = new Date(now() - 3_600_000 * (hours in SPANS ? hours : 24));
  since.setSeconds(0, 0);
  const [counts, view] = await Promise.all([
    api.read("rules", { world, since: since.toISOString() }),
    api.read("policy", { world: world ?? "*" }).catch(api.unless(403)),
  ]);
  return { counts, view };
}

export function render({ counts, view }, { world, hours = "24" }) {
  const chooser = el(
    "form.inline",
    { onsubmit: goingTo("rules") },
    el("input", { name: "world", value: world, placeholder: "Every world", "aria-label": "World" }),
    choice({ name: "hours", "aria-label": "Time span" }, SPANS, hours),
    el("button", "Show"),
  );
  const rules = withSilentRules(counts.rules, view?.policy);
  const rows = rules.map((rule) => ruleRow(rule, { world, since: counts.since }));
  return [
    chooser,
    card("summary", "In force", el("div.stack", view && inForce(view), summary(counts.actions))),
    card(
      "rules",
      "How often each rule fired",
      rows.length ? table(["Rule", ...Object.values(COLUMNS)], rows) : el("p.muted", "No rule has fired."),
      cutNote(counts.rules.length, counts.ruleCount),
      horizon(counts.coverage),
    ),
    view &&
      el(
        "details.card",
        { "data-key": "policy" },
        el("summary", "The whole policy"),
        el("code.data", JSON.stringify(view.policy, null, 2)),
      ),
  ];
}

function inForce({ world, mode, own, version }) {
  const whose = own
    ? "This world's own policy"
    : world === "*"
      ? "The default policy, which a world's own replaces"
      : "The default policy";
  const meaning = mode === "shadow" ? ". Its rules block nothing yet." : ".";
  return el(
    "p",
    pill(mode === "shadow" ? "shadow" : "allowed", mode),
    ` ${whose}, version `,
    el("code", version),
    meaning,
  );
}

function summary({ allowed = 0, wouldBlock = 0, blocked = 0, ask = 0 }) {
  const total = allowed + wouldBlock + blocked + ask;
  const share = (part) => `${part.toLocaleString()} (${((100 * part) / (total || 1)).toFixed(1)}%)`;
  return [
    el("p", `${count(total, "action")}: ${share(blocked)} blocked, and ${share(ask)} put to a person.`),
    wouldBlock > 0 && el("p", el("strong", `Enforcing would have stopped ${share(wouldBlock)} more.`)),
  ];
}

/** A rule that never fired is listed too: that is as much a finding as one that always does. */
function withSilentRules(fired, { rules = [], constraints = [], tools = {} } = {}) {
  const ofTools = Object.entries(tools).flatMap(([tool, { rules = [] }]) => rules.map((rule) => ({ tool, ...rule })));
  const stated = [...rules, ...ofTools, ...constraints].filter(({ id }) => id);
  const silent = stated.filter(({ id }) => !fired.some(({ rule }) => rule === id)).map(({ id }) => ({ rule: id }));
  return [...fired, ...silent].map((each) => ({ ...each, source: stated.find(({ id }) => id === each.rule) }));
}

/** Close to how a policy file has it, where a tool with no condition is only its name. */
function asTyped(held) {
  if (Array.isArray(held)) return `[${held.map(asTyped).join(", ")}]`;
  if (held?.tool && Object.keys(held).length === 1) return held.tool;
  return typeof held === "string" ? held : JSON.stringify(held);
}

function ruleRow({ code, rule, source, ...counts }, scope) {
  const { id, message, remedy, ...test } = source ?? {};
  const text = Object.entries(test).map(([key, held]) => `${key}: ${asTyped(held)}`);
  // Search goes by an action's latest status, and a person may have lifted a block since it was counted.
  const figure = (column) =>
    counts[column]
      ? link(
          "search",
          { ...scope, reason: rule ?? code, status: column === "wouldBlock" && column },
          el("strong", counts[column].toLocaleString()),
        )
      : el("span.muted", 0);
  const name = [
    el("strong", rule ?? code),
    el(
      "p.muted.small",
      text.length ? el("code", text.join(", ")) : rule ? code : "part of the risk score, or of the gate itself",
    ),
  ];
  return [JSON.stringify([code, rule]), name, ...Object.keys(COLUMNS).map(figure)];
}
