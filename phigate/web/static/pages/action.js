// One action: what was proposed, each decision on it, and how it ended.

import { link } from "../address.js";
import * as api from "../api.js";
import { verdictButtons } from "../controls/verdict.js";
import { el } from "../dom.js";
import { fixed } from "../format.js";
import { card, countdown, dotted, gauge, list, time } from "../parts/basics.js";
import { history, isAwaited, reasons, riskTerms, statusPill, toolOf, whereabouts } from "../parts/decisions.js";
import { doubtRow } from "../parts/doubts.js";
import { grounds, intent, lastCalls, proposal, whole } from "../parts/proposal.js";

export const title = () => "Decision";

export async function load({ world, action }) {
  const view = await api.read("action", { world, action });
  const isOpen = view.decision.status === "allowed" && (view.decision.outcome?.ok ?? null) === null;
  const doubts = isOpen ? await api.read("doubts", { world, limit: 1000 }).catch(api.unless(404)) : null;
  return { ...view, doubt: doubts?.find((each) => each.action === action) };
}

export function render(view) {
  const { decision, earlier, doubt } = view;
  const { world, approval, outcome, policyVersion, steps } = decision;
  const facts = dotted(
    `Φ ${fixed(decision.coherenceScore)}`,
    `charged ${fixed(decision.charged)}`,
    `revision ${decision.revision}`,
    ["policy ", link("rules", { world }, policyVersion.slice(0, 8))],
    ["action ", el("code", decision.action)],
  );
  const timer = isAwaited(decision) && countdown(decision.waitUntil);
  const hasResult = outcome && outcome.result !== null;
  return [
    null,
    doubt && card("doubts", "Its effects are in doubt", doubtRow(world, doubt)),
    el(
      "article.card.entry",
      { id: "action" },
      el("div.heading", el("h2", toolOf(decision)), statusPill(decision), timer, verdictButtons(view)),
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
    steps.length > 0 &&
      card("steps", "Steps, up to the first block", list(steps.map((step) => judged({ ...step, world }, step.name)))),
    earlier.length > 0 &&
      card(
        "earlier",
        "Earlier decisions",
        list(earlier.map((each) => judged(each, [`revision ${each.revision} · `, time(each.at)]))),
      ),
  ];
}

const judged = (decision, label) => el("div.item.stack", el("p", statusPill(decision), " ", label), reasons(decision));
