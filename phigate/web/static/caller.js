// Who is at the desk.

import * as api from "./api.js";
import { byId } from "./dom.js";

/** The token's name, role and worlds, once `signIn` has resolved. */
export const caller = {};

export const isOperator = () => caller.role === "operator";
export const mayControl = (world) => isOperator() && (caller.worlds.includes("*") || caller.worlds.includes(world));
export const callerName = () => caller.name ?? "desk";

/** Asks for a token until the gate knows it. Other errors are thrown. */
export async function signIn() {
  let found;
  while (!(found = await api.read("me").catch(api.unless(401)))) {
    const dialog = byId("sign-in");
    dialog.querySelector(".problem").textContent = api.hasToken() ? "This token is not known." : "";
    dialog.showModal();
    await new Promise((closed) => (dialog.onclose = closed));
    api.setToken(dialog.querySelector("input").value.trim());
    dialog.querySelector("form").reset();
  }
  Object.assign(caller, found);
}

export function signOut() {
  api.setToken(null);
  location.reload();
}
