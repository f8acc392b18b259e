// A line at the foot of the page that says what came of an operator's event.

import { byId, el } from "../dom.js";
import { patch } from "../patch.js";

const GOOD_NEWS_MS = 8000;

/** Returns a function that shows a message, or none, in place of the last. Only good news leaves by itself. */
export function newNotice() {
  const notice = el("div");
  return (tone, message) => {
    if (!message) return notice.remove();
    notice.className = `notice ${tone}`;
    patch(notice, [el("p", message), el("button", { onclick: () => notice.remove() }, "Dismiss")]);
    byId("notices").append(notice);
    if (tone === "allowed") setTimeout(() => notice.remove(), GOOD_NEWS_MS);
  };
}
