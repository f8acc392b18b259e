// An action whose effects may or may not have happened.

import { mayControl } from "../caller.js";
import { reportOutcome } from "../controls/outcome.js";
import { el } from "../dom.js";
import { dotted, pill, row, time } from "./basics.js";
import { actionLink } from "./decisions.js";

export function doubtRow(world, view) {
  const { action, name, agent, entities, leasedUntil, unknownSince } = view;
  const when = unknownSince ? ["since ", time(unknownSince)] : ["leased until ", time(leasedUntil)];
  return el(
    "div.item.line",
    row(action),
    unknownSince ? pill("monitor", "unknown") : pill("working", "running"),
    el(
      "div.grow",
      el("p", actionLink({ world, action }, name), el("span.muted", " ", dotted(agent, when))),
      el("p.muted.small", entities.join(", ")),
    ),
    unknownSince && mayControl(world) && el("button", { onclick: () => reportOutcome(world, view) }, "Report…"),
  );
}
