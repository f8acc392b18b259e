// A dialog in which an operator reads something and may then confirm it.
//
// Each is an element of its own that dies when it closes, so a late reply can never fill another. It closes when the
// page changes. The focus starts on its title, and its button comes alive only after the content has been on show for
// a moment, so neither a second Enter nor a second click can confirm what was not read.

import { el } from "../dom.js";
import { patch } from "../patch.js";

const READING_MS = 600;

export class Dialog {
  #title = el("h2", { tabindex: -1, autofocus: true, id: "dialog-title" });
  #problem = el("p.problem", { role: "alert", tabindex: -1 });
  #content = el("div.stack");
  #progress = el("p.progress", { role: "status" });
  #buttons = el("div.buttons");
  #form = el("form", this.#title, this.#problem, this.#content, this.#progress, this.#buttons);
  #element = el("dialog.sheet", { "aria-labelledby": "dialog-title" }, this.#form);
  #closed = new AbortController();
  #arming;

  constructor(title) {
    this.show(title, el("p.muted", "Loading…"));
    this.#element.onclose = () => this.close();
    addEventListener("hashchange", () => this.close(), { signal: this.#closed.signal });
    document.body.append(this.#element);
    this.#element.showModal();
  }

  get isOpen() {
    return !this.#closed.signal.aborted;
  }

  get fields() {
    return Object.fromEntries(new FormData(this.#form));
  }

  /** What was typed survives. Without `confirm`, which is { label, tone, act }, the dialog can only be closed. */
  show(title, content, confirm) {
    const cancel = el("button", { type: "button", onclick: () => this.close() }, confirm ? "Cancel" : "Close");
    patch(this.#title, title);
    patch(this.#content, content);
    patch(this.#progress, null);
    patch(this.#buttons, [cancel, confirm && el(`button.${confirm.tone}`, { disabled: true }, confirm.label)]);
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      if (confirm && !this.#buttons.lastChild.disabled) confirm.act();
    };
    clearTimeout(this.#arming);
    if (confirm) this.#arming = setTimeout(() => (this.#buttons.lastChild.disabled = false), READING_MS);
  }

  /** Puts a message above the content, and the focus on it. */
  object(message) {
    patch(this.#problem, message);
    this.#problem.focus();
  }

  /** The event is on its way: it can be neither sent again nor taken back. */
  wait(message) {
    clearTimeout(this.#arming);
    this.#form.onsubmit = (event) => event.preventDefault();
    patch(this.#problem, null);
    patch(this.#progress, message);
    patch(this.#buttons, el("button", { type: "button", onclick: () => this.close() }, "Close"));
  }

  /** Calls `act` every so often while the dialog is open. */
  every(ms, act) {
    const timer = setInterval(act, ms);
    this.#closed.signal.onabort = () => clearInterval(timer);
  }

  close() {
    this.#closed.abort();
    this.#element.close();
    this.#element.remove();
  }
}

export const reasonField = (label, required = false) =>
  el(
    "label.field",
    { "data-key": "reason" },
    label,
    el("textarea", { name: "reason", rows: 2, maxlength: 2000, required }),
  );
