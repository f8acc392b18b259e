// Halts and resumes an agent, a session, a world or the fleet.

import * as api from "../api.js";
import { callerName, mayControl } from "../caller.js";
import { el } from "../dom.js";
import { choice, field } from "../parts/basics.js";
import { Dialog, reasonField } from "./dialog.js";
import { send } from "./sending.js";

const CHECK_MS = 1500;

export function haltedThing({ world, agent, session }) {
  if (!agent && !session) return world === "*" ? "the whole fleet" : `world ${world}`;
  return `${agent ? `agent ${agent}` : `session ${session}`} in ${world === "*" ? "every world" : world}`;
}

/** The form starts on the narrowest thing that `given` names. */
export function halt(given) {
  const dialog = new Dialog("Halt");
  const scopes = { agent: "An agent", session: "A session", world: "A world" };
  if (mayControl("*")) scopes.fleet = "The whole fleet";
  const first = ["session", "agent", "world"].find((name) => given[name]) ?? Object.keys(scopes).at(-1);
  let doubted;

  function show(scope = dialog.fields.scope) {
    const anywhere = scope === "agent" && mayControl("*");
    const name = (key, label, required = true) =>
      el("label.field", { "data-key": key }, label, el("input", { name: key, value: given[key], required }));
    const content = [
      el("p", "Every action but reads is blocked until an operator resumes it. No approval lifts a halt."),
      field("What to halt", choice({ name: "scope", onchange: () => show() }, scopes, first)),
      scope === "agent" && name("agent", "Agent"),
      scope === "session" && name("session", "Session"),
      scope !== "fleet" && name("world", anywhere ? "World (empty for every world)" : "World", !anywhere),
      reasonField("Why (the agents are told)"),
    ];
    dialog.show("Halt", content, {
      label: scope === "fleet" ? "Halt the fleet" : `Halt the ${scope}`,
      tone: "danger",
      act,
    });
  }

  async function act() {
    const { world, agent, session, reason } = dialog.fields;
    const target = { world: world?.trim() || "*", agent: agent?.trim(), session: session?.trim() };
    if (
      target.agent === "" ||
      target.session === "" ||
      (target.world === "*" && world !== undefined && !target.agent)
    ) {
      return dialog.object("Give a name.");
    }
    dialog.wait("Sending…");
    if (doubted !== haltedThing(target) && (await isUnheardOf(target))) {
      doubted = haltedThing(target);
      show();
      return dialog.object(`The desk has not seen ${doubted}. Check the spelling, or confirm again to halt it anyway.`);
    }
    flip(dialog, { type: "halt", ...target, reason }, show);
  }

  show(first);
}

export function resume({ world, agent, session, by, reason }) {
  const title = `Resume ${haltedThing({ world, agent, session })}?`;
  const dialog = new Dialog(title);
  const act = () => flip(dialog, { type: "resume", world, agent, session, reason: dialog.fields.reason }, show);
  const content = () => [
    el("p", `${by} halted it${reason ? `: ${reason}` : "."}`),
    reasonField("Why (kept in the log)"),
  ];
  const show = () => dialog.show(title, content(), { label: "Resume", tone: "primary", act });
  show();
}

function flip(dialog, event, again) {
  const [thing, isHalt] = [haltedThing(event), event.type === "halt"];
  const done = { done: `${isHalt ? "Halted" : "Resumed"}: ${thing}.` };
  async function look() {
    const { halts, haltCount, coverage } = await api.read("attention");
    const isListed = halts.some((each) => haltedThing(each) === thing);
    return !coverage.missing.length && (isHalt ? isListed : !isListed && halts.length === haltCount) ? done : null;
  }
  const signed = { ...event, by: callerName(), reason: event.reason || undefined };
  send(dialog, signed, { what: `the ${event.type} of ${thing}`, applied: () => done, look, again });
}

/** A halt of a misspelt name would succeed and stop nothing. The check must never stand in a real halt's way. */
function isUnheardOf({ world, agent, session }) {
  if (!agent && !session && world === "*") return false;
  const unheard =
    agent || session
      ? api.read("search", { world, agent, session, limit: 1 }).then(({ decisions }) => !decisions.length)
      : api
          .read("world", { world, limit: 1 })
          .catch(api.unless(404))
          .then((view) => !view);
  return Promise.race([unheard.catch(() => false), new Promise((give) => setTimeout(give, CHECK_MS, false))]);
}
