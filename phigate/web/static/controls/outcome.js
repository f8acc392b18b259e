// Ends the doubt about an action whose agent never said how it ended, once an operator has found that out.

import * as api from "../api.js";
import { callerName } from "../caller.js";
import { el } from "../dom.js";
import { Dialog } from "./dialog.js";
import { send } from "./sending.js";

const ENDINGS = {
  true: "It happened. Its effects stand, for good.",
  false: "Nothing changed. Its effects are undone.",
};

export function reportOutcome(world, { action, name, agent, entities }) {
  const title = `How did ${name} in ${world} end?`;
  const dialog = new Dialog(title);
  const option = ([ok, label]) =>
    el("label", el("input", { type: "radio", name: "ok", value: ok, required: true }), ` ${label}`);
  const content = () => [
    el(
      "p",
      `The gate allowed ${agent} the action `,
      el("code", action),
      ", and does not know whether it changed " +
        `${entities.join(", ") || "anything"}. Look at the real system before you answer.`,
    ),
    Object.entries(ENDINGS).map(option),
  ];
  const show = () => dialog.show(title, content(), { label: "Report", tone: "primary", act });

  function act() {
    const ok = dialog.fields.ok === "true";
    async function look() {
      const known = (await api.read("action", { world, action }).catch(() => null))?.decision.outcome?.ok ?? null;
      if (known === null) return null;
      const ending = `${name} in ${world} ${known ? "succeeded" : "failed"}.`;
      return known === ok ? { done: `Reported: ${ending}` } : { notDone: `The gate has been told that ${ending}` };
    }
    const how = { what: `the outcome of ${name} in ${world}`, deliver: api.report, applied: look, look, again: show };
    send(dialog, { type: "outcome", world, action, ok, by: callerName() }, how);
  }

  show();
}
