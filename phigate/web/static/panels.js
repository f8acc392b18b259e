// How each thing is shown. `can` holds what a click does; `approve` and `resolve` are there only for an operator.

import { byId, clock, el, fixed, gauge, pill, showList } from "./dom.js";
import { TERMS } from "./timeline.js";

const RISKS = ["constraint", "dependency", "contradiction", "exposure", "provenance", "propagation"];
const COUNTS = {
  activeConstraints: "constraint",
  violations: "violation",
  contradictions: "contradiction",
  staleClaims: "stale claim",
};
const BEYOND_APPROVAL = ["deadline", "unscorable", "unknown_tool", "invalid"];
const ENDINGS = { allowed: ["done", "failed"], blocked: ["ran anyway", "gave up"] };
const VALUE_LENGTH = 200;
const ENTITIES_SHOWN = 6;

export function value(json) {
  const text = JSON.stringify(json);
  return el("code", text.length > VALUE_LENGTH ? `${text.slice(0, VALUE_LENGTH)}…` : text);
}

const terms = (coherence) => TERMS.map((term) => gauge(term, coherence[term], term));
const entityLink = (entity, can) => el("button.link", { onclick: () => can.inspect(entity) }, entity);

export function showWorld(view, can) {
  byId("phi").textContent = fixed(view.coherenceScore);
  byId("band").replaceChildren(pill(view.band));
  byId("terms").replaceChildren(...terms(view.coherence));
  showList(byId("counts"), Object.keys(COUNTS).map((key) => [COUNTS[key], view.worldState[key]]), ([noun, count]) =>
    el("div", el("dt", count === 1 ? noun : `${noun}s`), el("dd", count.toLocaleString())),
  );
  // Freshness is left out of what identifies a node: it moves all the time, and a button must hold still.
  const settled = (item) => JSON.stringify([view.world, item], (key, held) => {
    if (key === "freshness" || key === "observedAt" || key === "coherence") return undefined;
    return key === "coherenceScore" ? fixed(held) : held;
  });
  showList(byId("contradictions"), view.contradictions, (item) => contradiction(item, can), settled);
  showList(byId("entities"), view.leastCoherent.slice(0, ENTITIES_SHOWN), (item) => entityScore(item, can), settled);
  showList(byId("violations"), view.violations, violation);
  byId("violations").parentElement.hidden = view.violations.length === 0;
  showList(byId("branches"), view.branches, branch, settled);
}

export function showDecisions(decisions, can) {
  const identify = ({ world, action, revision, outcome }) => JSON.stringify([world, action, revision, outcome?.ok]);
  showList(byId("decisions"), decisions, (item) => decision(item, can), identify);
}

function decision(item, can) {
  const tone = item.wouldBlock ? "shadow" : item.status;
  const notes = [
    item.agent,
    item.dryRun && "dry run",
    item.approval && `${item.status === "allowed" ? "approved" : "reviewed"} by ${item.approval.by}`,
    item.outcome && ENDINGS[item.status][item.outcome.ok ? 0 : 1],
  ];
  const summary = el(
    "summary",
    pill(tone, item.wouldBlock ? "would block" : item.status),
    el("span", el("strong", item.name ?? item.action), el("span.muted", notes.map((note) => note && ` · ${note}`))),
    gauge(el("span.muted", { title: "Risk" }, "R"), item.riskScore, tone),
    el("time", { dateTime: item.at, title: item.at }, clock(item.at)),
    tone !== "allowed" && el("span.why", item.reasons[0]?.message),
  );
  return el("details.decision", summary, explanation(item, can));
}

function explanation(item, can) {
  const waiting = item.status === "blocked" && !item.dryRun && !item.outcome;
  const approvable = can.approve && waiting && !item.reasons.some(({ code }) => BEYOND_APPROVAL.includes(code));
  const facts = `Φ ${fixed(item.coherenceScore)} · budget left ${fixed(item.budgetLeft)} · revision ${item.revision}`;
  return el(
    "div.explained",
    el(
      "div.stack",
      item.reasons.map(reason),
      item.approval?.reason && el("p", `${item.approval.by}: ${item.approval.reason}`),
      el("div.muted", el("p", facts), ["action", "session"].map((id) => el("p", `${id} `, el("code", item[id])))),
      approvable && el("button.primary", { onclick: () => can.approve(item) }, "Approve…"),
    ),
    el("div", RISKS.map((term) => gauge(term, item.risk[term]))),
  );
}

export function reason({ code, rule, severity, message, remedy }) {
  const cause = el("p", el("strong", rule ?? code), `: ${message}`);
  return el(`div.reason.${severity ?? "medium"}`, cause, el("p.muted", `To lift it: ${remedy}`));
}

function contradiction(item, can) {
  const title = el("span.grow", entityLink(item.entity, can), ` · ${item.attribute}`);
  const claims = item.claims.map((claim, index) =>
    el(
      "div.row",
      el("span.grow", value(claim.value), el("span.muted", ` from ${claim.source}, trust ${fixed(claim.trust)} `)),
      index === 0 && pill("working"),
      can.resolve && el("button", { onclick: () => can.resolve(claim) }, "Resolve…"),
    ),
  );
  return el("div.item", el("div.row", title, el("span.muted", `since ${clock(item.since)}`)), claims);
}

const entityScore = (item, can) => gauge(entityLink(item.entity, can), item.coherenceScore, item.band);

const violation = ({ rule, severity, message }) =>
  el("div.item.row", pill(severity), el("span.grow", el("strong", rule), `: ${message}`));

function branch(item) {
  const title = el("span.grow", el("strong", item.branch), el("span.muted", ` from ${item.parent}`));
  const assumptions = item.assumptions.map((claim) =>
    el("p.muted", `assumes ${claim.entity} · ${claim.attribute} = `, value(claim.value)),
  );
  return el("div.item", el("div.row", title, el("span.muted", `Φ ${fixed(item.coherenceScore)}`)), assumptions);
}

export function entityDetails(view) {
  const claims = view.claims.map((claim) =>
    gauge(el("span", `${claim.attribute} = `, value(claim.value), el("span.muted", ` from ${claim.source}`)),
      claim.freshness, "freshness"),
  );
  const edges = view.edges.map((edge) =>
    el("div.row", el("span.grow", `${edge.relation} · ${edge.upstream}`), edge.broken && pill("blocked", "broken")),
  );
  const section = (title, nodes) => nodes.length > 0 && el("div", el("strong", title), nodes);
  return [
    el("div", gauge(el("strong", "Φ"), view.coherenceScore, view.band), terms(view.coherence)),
    section("Claims, and how fresh they are", claims),
    section("Edges to what it depends on", edges),
    section("Violations", view.violations.map(violation)),
  ];
}
