// A decision: in a word, as a row of a list, and with its reasons.

import { link } from "../address.js";
import { el } from "../dom.js";
import { fixed, secondsLeft } from "../format.js";
import { countdown, dotted, gauge, pill, row, time } from "./basics.js";

const ENDINGS = {
  allowed: { true: "succeeded", false: "failed", null: "outcome unknown" },
  blocked: { true: "ran anyway", false: "agent gave up", null: "may have run" },
};

export const toolOf = (decision) => decision.name ?? (decision.steps?.length ? "plan" : decision.action);
export const actionLink = ({ world, action }, ...content) => link("action", { world, action }, content);

export function statusPill({ status, wouldBlock, ask, denial, approval }) {
  if (wouldBlock) return pill("shadow", "would block");
  if (status === "allowed") return pill("allowed", approval ? "approved" : "allowed");
  if (denial) return pill("blocked", "denied");
  return ask ? pill("ask", "asks") : pill("blocked");
}

export const isAwaited = ({ status, outcome, denial, waitUntil }) =>
  status === "blocked" && !outcome && !denial && secondsLeft(waitUntil) > 0;

/** What has happened to it since it was first decided. */
export const history = ({ status, dryRun, approval, denial, outcome }) => [
  dryRun && "dry run",
  denial ? `denied by ${denial.by}` : approval && `${status === "allowed" ? "approved" : "reviewed"} by ${approval.by}`,
  outcome && ENDINGS[status][outcome.ok],
];

/** Who proposed it and where, as links. */
export const whereabouts = ({ world, agent, session }) =>
  dotted(
    agent && ["agent ", link("search", { agent }, agent)],
    session && ["session ", link("session", { world, session }, session)],
    ["world ", link("world", { world }, world)],
  );

export function reasons(decision) {
  const { world, approval, denial } = decision;
  return [
    decision.reasons.map((each) => reason(world, each, each.severity ?? "medium")),
    decision.warnings.map((each) => reason(world, each, "working", "Warning, ")),
    !denial && approval?.reason && el("p", `${approval.by}: ${approval.reason}`),
  ];
}

const reason = (world, { code, rule, message, remedy, waitsFor }, tone, prefix = "") =>
  el(
    `div.reason.${tone}`,
    el("p", el("strong", prefix, rule ?? code), `: ${message}`),
    el("p.muted", `Remedy: ${remedy}`),
    waitsFor.length > 0 &&
      el(
        "p.muted",
        "Waits for the outcome of ",
        dotted(...waitsFor.map((action) => actionLink({ world, action }, action))),
      ),
  );

export const riskTerms = ({ risk }) => Object.entries(risk).map(([term, size]) => gauge(term, size));

/** `notes` follow the tool's name. `measure` replaces R, and `below` the first reason. */
export function decisionRow(decision, { notes = [decision.agent], measure, below } = {}) {
  const why = (decision.status === "blocked" || decision.wouldBlock) && decision.reasons[0]?.message;
  const summary = el(
    "summary",
    statusPill(decision),
    el("span.what", el("strong", toolOf(decision)), " ", el("span.muted", dotted(...notes, ...history(decision)))),
    el("span.measure", measure ?? `R ${fixed(decision.riskScore)}`),
    time(decision.at),
    below && el("code.why", below),
    why && el("span.why", why),
  );
  const facts = dotted(`Φ ${fixed(decision.coherenceScore)}`, `charged ${fixed(decision.charged)}`);
  const explained = el(
    "div.stack",
    reasons(decision),
    el("p.muted", whereabouts(decision)),
    el("p.muted", facts, " ", isAwaited(decision) && countdown(decision.waitUntil)),
    el("p", actionLink(decision, "Open this decision")),
  );
  const key = row(decision.world, decision.action, decision.digest);
  return el("details.decision", key, summary, el("div.explained", explained, el("div", riskTerms(decision))));
}
