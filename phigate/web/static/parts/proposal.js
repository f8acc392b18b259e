// What an agent wants to do, whole: nothing here is ever cut.

import { el } from "../dom.js";
import { actionLink, history, reasons, statusPill, toolOf } from "./decisions.js";
import { dotted, time, value } from "./basics.js";

const block = (title, ...content) => el("div.block", el("p.label", title), content);

export function proposal({ proposal: sent, toolEffects, withheld }) {
  if (!sent) return el("p.muted", `The arguments are not shown: ${withheld}.`);
  const lists = [
    ["Effects, as the policy describes this tool", toolEffects],
    [toolEffects ? "Effects that the agent stated, which the gate ignores" : "Effects", sent.effects],
    ["Relies on", sent.reliesOn],
    ["Steps", sent.steps],
  ];
  const texts = [
    ["The agent's description", sent.description],
    ["The agent's reasoning", sent.reasoning],
  ];
  return [
    !sent.steps && block("Arguments", sent.args ? pairs(sent.args) : el("p.muted", "None")),
    lists.map(([title, items]) => items?.length > 0 && block(title, el("ul.data", items.map(item)))),
    sent.context && block("Context", pairs(sent.context)),
    texts.map(([title, text]) => text && block(title, el("p.text", text))),
  ];
}

export const pairs = (object) =>
  el(
    "dl.data",
    Object.entries(object).map(([name, held]) => [el("dt", name), el("dd", whole(held))]),
  );

/** A script or a letter is easier to judge with its lines than as one JSON string. */
export function whole(held) {
  if (typeof held === "string" && held.includes("\n")) return el("code.lines", held);
  const text = JSON.stringify(held);
  return el("code", text.length > 80 ? JSON.stringify(held, null, 2) : text);
}

function item({ op, entity, attributes, ...rest }) {
  const details = [attributes, Object.keys(rest).length > 0 && rest].filter(Boolean);
  return el(
    "li",
    op && `${op} `,
    entity && el("strong", entity),
    details.map((each) => [" ", value(each)]),
  );
}

export const grounds = (view, title) =>
  view.decision.reasons.length + view.decision.warnings.length > 0 &&
  block(title, el("div.stack", reasons(view.decision)));

export const intent = ({ goal, message }) => [
  goal && block("The session's goal", el("p.text", goal)),
  message && block("The user last said", el("p.text", message)),
];

export const lastCalls = ({ lastCalls: calls }) =>
  block("Its last calls", calls.length ? el("ol.calls", calls.map(call)) : el("p.muted", "None before this one"));

const call = ({ decision, args }) =>
  el(
    "li",
    statusPill(decision),
    el("span.what", actionLink(decision, toolOf(decision)), " ", el("span.muted", dotted(...history(decision)))),
    time(decision.at),
    args && el("code.why", args),
  );
