// What is on every page. Its height never changes, so a new halt moves nothing.

import { address, link } from "./address.js";
import { hasToken } from "./api.js";
import { caller, isOperator, signOut } from "./caller.js";
import { halt } from "./controls/halt.js";
import { el } from "./dom.js";
import { haltText, resumeButton } from "./parts/halts.js";

const TABS = { queue: "Queue", fleet: "Fleet", search: "Search", rules: "Rules" };

export const navigation = (current, waiting) =>
  Object.entries(TABS).map(([page, label]) =>
    el(
      "a",
      { href: address(page), "aria-current": page === current && "page" },
      label,
      page === "queue" && waiting > 0 && el("span.badge", ` ${waiting}`),
    ),
  );

export const callerTools = ({ world, session, agent }) => [
  el("span.muted.who", caller.name ? `${caller.name} · ${caller.role}` : "local operator"),
  hasToken() && el("button", { onclick: signOut }, "Sign out"),
  isOperator() && el("button.danger", { onclick: () => halt({ world, session, agent }) }, "Halt…"),
];

/** One halt is spelled out: the widest that bears on the world in view, if any does. */
export function haltStrip(attention, world) {
  if (!attention) return null;
  const { halts, haltCount, coverage } = attention;
  if (!haltCount) return el("p.muted", coverage.missing.length ? "No halt is known" : "Nothing is halted");
  const first = halts.find((each) => each.world === "*" || each.world === world) ?? halts[0];
  return el(
    "div.halted",
    el("p", el("strong", "Halted: "), haltText(first)),
    haltCount > 1 && link("fleet", {}, `and ${haltCount - 1} more`),
    resumeButton(first),
  );
}
