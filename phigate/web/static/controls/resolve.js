// Resolves a contradiction. The event names the value that was shown, so the gate refuses it if that has changed.

import * as api from "../api.js";
import { callerName } from "../caller.js";
import { el } from "../dom.js";
import { whole } from "../parts/proposal.js";
import { Dialog } from "./dialog.js";
import { send } from "./sending.js";

export function resolve(world, { entity, attribute, source, value }) {
  const title = `Resolve ${entity} in ${world}?`;
  const done = { done: `Resolved: ${attribute} of ${entity} in ${world}.` };
  const dialog = new Dialog(title);
  const openClaims = async () =>
    (await api.read("entity", { world, entity })).contradictions.find((open) => open.attribute === attribute)?.claims;

  function show(shown) {
    // The desk does not know a redacted value, so then the operator chooses the source alone.
    const known = JSON.stringify(shown).includes("[redacted]") ? {} : { value: shown };
    const event = { type: "resolve", world, entity, attribute, source, by: callerName(), ...known };
    const look = async () => ((await openClaims()) ? null : done);
    const act = () => send(dialog, event, { what: `the resolution of ${entity}`, applied: () => done, look, again });
    const content = el("p", `${attribute} becomes `, whole(shown), `, as ${source} says. The other claims go.`);
    dialog.show(title, content, { label: "Resolve", tone: "primary", act });
  }

  async function again() {
    const claim = (await openClaims().catch(() => null))?.find((each) => each.source === source);
    if (claim) show(claim.value);
    else dialog.show(title, el("p", `No open claim of ${source} about ${attribute} was found.`));
  }

  show(value);
}
