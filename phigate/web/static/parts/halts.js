// A halt in words.

import { mayControl } from "../caller.js";
import { haltedThing, resume } from "../controls/halt.js";
import { el } from "../dom.js";
import { clock } from "../format.js";

export const haltText = (halt) =>
  `${haltedThing(halt)}, by ${halt.by} at ${clock(halt.since)}${halt.reason ? `: ${halt.reason}` : ""}`;

export const resumeButton = (halt) =>
  mayControl(halt.world) && el("button", { onclick: () => resume(halt) }, "Resume…");
