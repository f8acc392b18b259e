// Approve and deny. The event names the revision that the dialog showed, so the gate refuses it if there is a newer.

import * as api from "../api.js";
import { callerName, mayControl } from "../caller.js";
import { el } from "../dom.js";
import { clock } from "../format.js";
import { countdown, dotted } from "../parts/basics.js";
import { history, isAwaited, statusPill, toolOf } from "../parts/decisions.js";
import { grounds, intent, proposal } from "../parts/proposal.js";
import { Dialog, reasonField } from "./dialog.js";
import { send } from "./sending.js";

const WATCH_MS = 250;
const VERDICTS = {
  approve: { verb: "Approve", noun: "approval", tone: "primary", why: "Why (kept with the decision)" },
  deny: { verb: "Deny", noun: "denial", tone: "danger", why: "Why (the agent is told)" },
};

export const verdictButtons = ({ decision, approvable }) =>
  approvable &&
  mayControl(decision.world) &&
  el(
    "div.buttons",
    el("button", { onclick: () => review("deny", decision) }, "Deny…"),
    el("button.primary", { onclick: () => review("approve", decision) }, "Approve…"),
  );

async function review(type, { world, action, ...listed }) {
  const { verb, noun, tone, why } = VERDICTS[type];
  const title = `${verb} ${toolOf({ action, ...listed })} in ${world}?`;
  const dialog = new Dialog(title);
  const read = () => api.read("action", { world, action });
  let view, shownAsAwaited;

  async function load() {
    try {
      view = await read();
      show();
    } catch (error) {
      view = null;
      dialog.show(title, el("p", `The action cannot be read now: ${error.message}`));
    }
  }

  function show() {
    const { decision, approvable } = view;
    const canConfirm = approvable && (type === "deny" || view.proposal);
    shownAsAwaited = isAwaited(decision);
    const facts = dotted(`agent ${decision.agent}`, ["action ", el("code", action)], ...history(decision));
    const content = [
      el("p", statusPill(decision), " ", shownAsAwaited && countdown(decision.waitUntil), " ", facts),
      !approvable && el("p", "No approval or denial can change this decision any more."),
      grounds(view, canConfirm && type === "approve" ? "It will go ahead in spite of" : "Reasons"),
      proposal(view),
      intent(view),
      canConfirm && type === "approve" && !shownAsAwaited && nothingWillRun(decision),
      canConfirm && reasonField(why),
    ];
    dialog.show(`${verb} ${toolOf(decision)} in ${world}?`, content, canConfirm && { label: verb, tone, act });
  }

  const hasLapsed = () => view && shownAsAwaited !== isAwaited(view.decision);

  function act() {
    if (type === "approve" && hasLapsed()) return show();
    const { revision } = view.decision;
    const what = `the ${noun} of ${toolOf(view.decision)} in ${world}`;
    view = null;
    const look = async () => {
      const { decision } = await read();
      return decision.revision > revision ? result(type, decision) : null;
    };
    const event = { type, world, action, revision, by: callerName(), reason: dialog.fields.reason || undefined };
    send(dialog, event, { what, applied: ({ decision }) => result(type, decision), look, again: load });
  }

  dialog.every(WATCH_MS, () => hasLapsed() && show());
  await load();
}

function result(type, decision) {
  const subject = `${toolOf(decision)} in ${decision.world}`;
  const [approved, denied] = [decision.status === "allowed", Boolean(decision.denial)];
  if (type === "approve" && approved) return { done: `Approved: ${subject}.` };
  if (type === "deny" && denied) return { done: `Denied: ${subject}.` };
  if (approved) return { notDone: `${decision.approval.by} has approved it.` };
  if (denied) return { notDone: `${decision.denial.by} has denied it.` };
  return { notDone: "It is still blocked, for a new reason. Read it again." };
}

function nothingWillRun({ waitUntil }) {
  const cause = waitUntil
    ? `The agent stopped waiting at ${clock(waitUntil)}.`
    : "The agent did not say that it waits.";
  const effect = " Nothing will run unless it asks again, but the gate will record the action's effects as if it had.";
  return el(
    "div.warning",
    { role: "alert", "data-key": "warning" },
    el("p", el("strong", cause), effect),
    el("label", el("input", { type: "checkbox", required: true }), " I understand that nothing will run"),
  );
}
