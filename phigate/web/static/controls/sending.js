// Sends an operator's event, and reports one of three things: done, refused, or not known yet. Only a refusal by the
// gate counts as not done. After a timeout or a broken connection the event may well be in the log.

import * as api from "../api.js";
import { newNotice } from "./notices.js";

const SLOW_MS = 2000;
const CHECK_MS = 1000;
const CHECKS = 120;

/**
 * `what` names the event for the operator. `applied(reply)` words its result as { done } or { notDone }. `look()`
 * does the same from the gate's state, or gives null if nothing shows yet. `again()` shows the dialog afresh.
 */
export async function send(dialog, event, { what, applied, look, again, deliver = api.control }) {
  const notify = newNotice();
  function sayUnknown() {
    const message = `Not known yet: ${what} was sent, and may still apply.`;
    dialog.wait(message);
    notify("ask", message);
  }

  dialog.wait("Sending…");
  const slow = setTimeout(sayUnknown, SLOW_MS);
  let result;
  try {
    result = await applied(await deliver(event));
  } catch (error) {
    if (error.status >= 400 && error.status < 500) result = { notDone: `Refused: ${error.message}` };
  }
  clearTimeout(slow);
  if (!result) sayUnknown();
  for (let check = 0; !result && check < CHECKS; check++) {
    await new Promise((wake) => setTimeout(wake, CHECK_MS));
    result = await look().catch(() => null);
  }
  dispatchEvent(new Event("controlled"));
  if (result?.done) {
    dialog.close();
    notify("allowed", result.done);
  } else if (result && dialog.isOpen) {
    notify(null);
    await again();
    dialog.object(result.notDone);
  } else if (result) {
    notify("blocked", `Not done: ${what}. ${result.notDone}`);
  }
}
