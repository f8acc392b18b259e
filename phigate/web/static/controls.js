// What an operator can do: approve a blocked action, and resolve a contradiction.

import * as api from "./api.js";
import { el, notify, sheet } from "./dom.js";
import { reason, value } from "./panels.js";

const WAIT_MS = 15_000;
const CHECK_MS = 250;
const ASKED = ["args", "description", "effects", "reliesOn", "reasoning"];

export async function approve({ world, action, name, agent, reasons, revision }, by) {
  const proposal = await api.read("proposal", { world, action }).catch((error) => notify(error.message, "blocked"));
  if (!proposal) return;
  const why = el("input", { maxLength: 2000, autofocus: true });
  const asked = ASKED.filter((field) => field in proposal).flatMap((field) => [
    el("dt", field),
    el("dd", el("code", JSON.stringify(proposal[field]))),
  ]);
  const content = [
    el("p", `${agent} proposed it as `, el("code", action)),
    asked.length > 0 && el("dl.proposal", asked),
    el("p", "It will go ahead in spite of:"),
    ...reasons.map(reason),
    el("label.field", "Why (kept with the decision)", why),
  ];
  if (!(await sheet(`Approve ${name}?`, content, "Approve"))) return;
  await carryOut({ type: "approve", world, action, by, reason: why.value || undefined }, async () => {
    const latest = await api.read("decision", { world, action });
    if (latest.revision <= revision) return null;
    if (latest.status !== "allowed") throw new Error(`${name} has a new reason to be blocked; review it again`);
    return `${name} is approved.`;
  });
}

export async function resolve(world, claim) {
  const { entity, attribute, source } = claim;
  const content = el("p", `${attribute} becomes `, value(claim.value), `, as ${source} says. The other claims go.`);
  if (!(await sheet(`Resolve ${entity}?`, content, "Resolve"))) return;
  await carryOut({ type: "resolve", world, entity, attribute, source }, async () => {
    const { contradictions } = await api.read("entity", { world, entity });
    return contradictions.some((open) => open.attribute === attribute) ? null : `${entity} is resolved.`;
  });
}

/** The log takes any well-formed event, so this reports only when it has had its effect, or has been rejected. */
async function carryOut(event, effect) {
  const id = [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(16)).join("");
  const done = new AbortController();
  try {
    const rejects = await api.follow(event.world, ["rejects"], done.signal);
    await api.send({ ...event, id });
    notify(await Promise.race([rejection(rejects, id), poll(effect, done.signal)]), "allowed");
  } catch (error) {
    notify(`Not done: ${error.message}`, "blocked");
  } finally {
    done.abort();
  }
}

async function rejection(rejects, id) {
  for await (const [, reject] of rejects) if (reject.id === id) throw new Error(reject.reason);
  throw new Error("the connection was lost; the event was sent, and may still apply");
}

async function poll(effect, signal) {
  for (const until = Date.now() + WAIT_MS; !signal.aborted && Date.now() < until; ) {
    const message = await effect();
    if (message) return message;
    await new Promise((wake) => setTimeout(wake, CHECK_MS));
  }
  throw new Error("the event is in the log, and has had no effect yet");
}
