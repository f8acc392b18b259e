// One action: what was proposed, each decision on it, and how it ended.

import { link } from "../address.js";
import * as api from "../api.js";
import { verdictButtons } from "../controls/verdict.js";
import { el } from "../dom.js";
import { fixed } from "../format.js";
import { card, countdown, dotted, gauge, list, time } from "../parts/basics.js";
import { history, isAwaited, reasons, riskTerms, statusPill, toolOf, whereabouts } from "../parts/decisions.js";
import { grounds, intent, lastCalls, proposal, whole } from "../parts/proposal.js";

export const title = () => "Decision";
export const load = ({ world, action }) => api.read("action", { world, action });

export function render(view) {
  const { decision, earlier } = view;
  const { world, approval, outcome, policyVersion, steps } = decision;
  const facts = dotted(
    `Φ ${fixed(decision.coherenceScore)}`,
    `charged ${fixed(decision.charged)}`,
    `revision ${decision.revision}`,
    ["policy ", link("rules", { world }, policyVersion.slice(0, 8))],
    ["action ", el("code", decision.action)],
  );
  const hasResult = outcome && outcome.result !== null;
  return [
    null,
    el(
      "article.card.entry",
      { id: "action" },
      el("div.heading", el("h2", toolOf(decision)), statusPill(decision), isAwaited(decision) && countdown(decision.waitUntil), verdictButtons(view)),
      el("p.muted", dotted(whereabouts(decision), time(decision.at), ...history(decision))),
      el(
        "div.columns",
        el(
          "div.stack",
          grounds(view, "Reasons") || (approval?.reason && el("p", `${approval.by}: ${approval.reason}`)),
          proposal(view),
          hasResult && el("div.block", el("p.label", "Result"), el("div.data", whole(outcome.result))),
        ),
        el(
          "div.stack",
          intent(view),
          lastCalls(view),
          el("div.block", el("p.label", "Risk"), gauge(el("strong", "R"), decision.riskScore), riskTerms(decision)),
          el("p.muted", facts),
        ),
      ),
    ),
    steps.length > 0 && card("steps", "Steps, up to the first block", list(steps.map((step) => judged({ ...step, world }, step.name)))),
    earlier.length > 0 &&
      card("earlier", "Earlier decisions", list(earlier.map((each) => judged(each, [`revision ${each.revision} · `, time(each.at)])))),
  ];
}

const judged = (decision, label) => el("div.item.stack", el("p", statusPill(decision), " ", label), reasons(decision));
