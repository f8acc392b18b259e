// A session's story: its calls in order, how they ended, and what its budget was spent on.

import { link } from "../address.js";
import * as api from "../api.js";
import { mayControl } from "../caller.js";
import { halt } from "../controls/halt.js";
import { el } from "../dom.js";
import { count, fixed } from "../format.js";
import { card, dotted, horizon, list, table } from "../parts/basics.js";
import { decisionRow } from "../parts/decisions.js";
import { intent } from "../parts/proposal.js";

export const title = ({ session }) => `Session ${session ?? ""}`;
export const load = ({ world, session, before }) => api.read("session", { world, session, before });

export function render(story, { world, session, before }) {
  const { calls, spending, budgetLeft, next, coverage } = story;
  const agent = calls.at(-1)?.decision.agent;
  const total = (column) => spending.reduce((sum, tool) => sum + tool[column], 0);
  const halter = (label, target) =>
    mayControl(world) && el("button", { onclick: () => halt({ world, ...target }) }, label);
  const pages = [
    `Showing ${calls.length} calls. `,
    next && link("session", { world, session, before: next }, "Earlier calls"),
    " ",
    before && link("session", { world, session }, "Latest calls"),
  ];
  return [
    [
      el(
        "p.muted.grow",
        dotted(agent && ["agent ", link("search", { agent }, agent)], ["world ", link("world", { world }, world)]),
      ),
      el("div.buttons", halter("Halt the session…", { session }), agent && halter("Halt the agent…", { agent })),
    ],
    el(
      "div.split",
      el(
        "div.side",
        (story.goal || story.message) && card("goal", "Purpose", el("div.stack", intent(story))),
        card(
          "budget",
          "Budget",
          el(
            "p",
            `${fixed(total("charged"))} spent on ${count(total("calls"), "call")}`,
            budgetLeft !== null && `, and ${fixed(budgetLeft)} left after the last.`,
          ),
          spending.length > 0 && table(["Tool", "#Calls", "#Blocked", "#Charged"], spending.map(spendingRow)),
        ),
      ),
      card(
        "calls",
        "Calls, in order",
        (next || before) && el("p.cut", { "data-key": "cut" }, pages),
        list(calls.map(callRow), "The desk holds no call of this session."),
        horizon(coverage),
      ),
    ),
  ];
}

const spendingRow = ({ tool, calls, blocked, charged }) => [tool, tool ?? "not valid", calls, blocked, fixed(charged)];

function callRow({ decision, args }) {
  const [term] = Object.entries(decision.risk).reduce((largest, each) => (each[1] > largest[1] ? each : largest));
  const measure = decision.charged >= 0.005 ? `charged ${fixed(decision.charged)} (top risk: ${term})` : "not charged";
  return decisionRow(decision, { notes: [], measure, below: args });
}
