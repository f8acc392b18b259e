// One world. What needs a person comes first, for a phone and for the Tab key.

import { address, link } from "../address.js";
import * as api from "../api.js";
import { mayControl } from "../caller.js";
import { Dialog } from "../controls/dialog.js";
import { resolve } from "../controls/resolve.js";
import { el } from "../dom.js";
import { count, fixed } from "../format.js";
import { card, choice, cutNote, dotted, gauge, list, pill, row, time, value } from "../parts/basics.js";
import { decisionRow } from "../parts/decisions.js";
import { doubtRow } from "../parts/doubts.js";
import { TERMS, timeline } from "../parts/timeline.js";

const LISTED = 20;
const MOST = 1000;
const DECISIONS = 30;
const UPDATES = 500;
const ENTITIES = 6;
const SPANS = { "": `Last ${UPDATES} updates`, 3600: "1 hour", 900: "15 minutes", 60: "1 minute" };

export const title = ({ world }) => world ?? "World";

export async function load({ world, limit = LISTED }) {
  const [view, doubts, found, updates, queue] = await Promise.all([
    api.read("world", { world, limit }),
    api.read("doubts", { world, limit }),
    api.read("search", { world, limit: DECISIONS }),
    api.read("coherence", { world, limit: UPDATES }),
    api.read("queue", { world, limit: 1 }),
  ]);
  return { view, doubts, found, updates, waiting: queue.waitingCount };
}

export function render({ view, doubts, found, updates, waiting }, query) {
  const { world, worldState, contradictions, violations, branches } = view;
  const limit = Number(query.limit ?? LISTED);
  const more = () => limit < MOST && link("world", { ...query, limit: MOST }, "Show more");
  const links = dotted(
    waiting > 0 && link("queue", { world }, el("strong", `${count(waiting, "action")} waiting`)),
    link("rules", { world }, "Rules"),
  );
  const troubles = [
    card(
      "contradictions",
      "Contradictions",
      list(
        contradictions.map((each) => contradiction(world, each)),
        "The sources agree.",
      ),
      cutNote(contradictions.length, worldState.contradictions, more()),
    ),
    violations.length > 0 &&
      card(
        "violations",
        "Violations",
        list(violations.map(violation)),
        cutNote(violations.length, worldState.violations, more()),
      ),
    doubts.length > 0 &&
      card(
        "doubts",
        "Actions in doubt",
        list(doubts.map((each) => doubtRow(world, each))),
        doubts.length === limit && el("p.cut", { "data-key": "cut" }, `Showing the first ${limit}. `, more()),
      ),
  ];
  const details = [
    card(
      "entities",
      "Least coherent entities",
      list(
        view.leastCoherent.slice(0, ENTITIES).map((each) => entityScore(world, each)),
        "None.",
      ),
    ),
    card(
      "branches",
      "Branches",
      list(
        branches.map((each) => branch(each, limit)),
        "Only the trunk.",
      ),
      branches.length === limit && el("p.cut", { "data-key": "cut" }, `Showing the first ${limit}. `, more()),
    ),
  ];
  const decisions = card(
    "decisions",
    "Decisions",
    list(
      found.decisions.map((each) => decisionRow(each)),
      "None yet.",
    ),
    found.next &&
      el(
        "p.cut",
        { "data-key": "cut" },
        `Showing the latest ${DECISIONS}. `,
        link("search", { world }, "Search them all"),
      ),
  );
  return [
    [el("p.grow", { id: "band" }, pill(view.band), ` Φ ${fixed(view.coherenceScore)}`), el("p", links)],
    el(
      "div.world",
      el("div.side.troubles", troubles),
      overview(view, updates, query),
      decisions,
      el("div.side.details", details),
    ),
  ];
}

function overview(view, updates, query) {
  const { activeConstraints, violations, staleClaims } = view.worldState;
  const onchange = ({ target }) => (location.hash = address("world", { ...query, span: target.value }));
  // The view is the last point, so the chart ends on the band that the badge shows.
  const earlier = updates.filter((update) => Date.parse(update.at) <= Date.parse(view.at));
  const isCapped = view.band !== "healthy" && view.coherenceScore > (view.band === "pause" ? 0.6 : 0.8);
  return el(
    "section.card.overview",
    { "data-key": "overview" },
    el(
      "div.heading",
      el("h2", "Coherence"),
      el(
        "p.muted.grow",
        dotted(
          count(activeConstraints, "constraint"),
          count(violations, "violation"),
          count(staleClaims, "stale claim"),
        ),
      ),
      choice({ "aria-label": "Time span", onchange }, SPANS, query.span ?? ""),
    ),
    el(
      "div",
      { id: "terms" },
      terms(view),
      isCapped && el("p.muted.small", `A violation holds the band at ${view.band}, whatever Φ is.`),
    ),
    timeline([...earlier, view], Number(query.span) || 0),
  );
}

const terms = ({ coherenceScore, coherence }) => [
  gauge(el("strong", "Φ"), coherenceScore, "phi"),
  TERMS.map((term) => gauge(term, coherence[term], term)),
];

const entityButton = (world, entity) => el("button.link", { onclick: () => inspect(world, entity) }, entity);
const entityScore = (world, { entity, coherenceScore, band }) =>
  gauge(entityButton(world, entity), coherenceScore, band, row(entity));

function contradiction(world, { entity, attribute, since, claims }) {
  const heading = el(
    "div.line",
    el("p.grow", entityButton(world, entity), ` · ${attribute}`),
    el("p.muted", "since ", time(since)),
  );
  const options = claims.map((claim, index) =>
    el(
      "div.line",
      row(claim.source),
      el(
        "p.grow",
        value(claim.value),
        el("span.muted", ` from ${claim.source}, trust ${fixed(claim.trust)} `),
        index === 0 && pill("working"),
      ),
      mayControl(world) && el("button", { onclick: () => resolve(world, claim) }, "Resolve…"),
    ),
  );
  return el("div.item", row(entity, attribute), heading, options);
}

const violation = ({ rule, severity, message, entities }) =>
  el("div.item.line", row(rule, entities), pill(severity), el("p.grow", el("strong", rule), `: ${message}`));

function branch({ branch: name, parent, coherenceScore, assumptions }, limit) {
  return el(
    "div.item",
    row(name),
    el(
      "div.line",
      el("p.grow", el("strong", name), el("span.muted", ` from ${parent}`)),
      el("p.muted", `Φ ${fixed(coherenceScore)}`),
    ),
    assumptions.map((claim) => el("p.muted", `assumes ${claim.entity} · ${claim.attribute} = `, value(claim.value))),
    assumptions.length === limit && el("p.cut", `Showing the first ${limit} assumptions.`),
  );
}

async function inspect(world, entity) {
  const title = `${entity} in ${world}`;
  const dialog = new Dialog(title);
  dialog.show(
    title,
    await api.read("entity", { world, entity }).then(entityDetails, (error) => el("p", error.message)),
  );
}

function entityDetails(view) {
  const claims = view.claims.map(({ attribute, value: held, source, freshness }) =>
    gauge([`${attribute} = `, value(held), el("span.muted", ` from ${source}`)], freshness, "freshness"),
  );
  const edges = view.edges.map(({ relation, upstream, broken }) =>
    el("div.line", el("p.grow", `${relation} · ${upstream}`), broken && pill("blocked", "broken")),
  );
  const block = (label, rows) => rows.length > 0 && el("div.block", el("p.label", label), rows);
  return [
    el("div", terms(view)),
    block("Claims, and how fresh they are", claims),
    block("Edges to what it depends on", edges),
    block("Violations", view.violations.map(violation)),
  ];
}
