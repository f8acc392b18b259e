// Builds the page from nodes. A string only ever becomes a text node, so what agents write cannot become markup.

// These reorder the text around them, which could make one action read as another.
const DIRECTION_CONTROLS = /[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;
const shown = new WeakMap();

export const byId = (id) => document.getElementById(id);
export const fixed = (number) => number.toFixed(2);
export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
export const plain = (text) =>
  text.replace(DIRECTION_CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** el("p.muted", { title }, ...children). Children that are null, false or empty are left out. */
export function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (content[0]?.constructor === Object) Object.assign(node, content.shift());
  node.append(...content.flat().filter(Boolean).map((child) => (typeof child === "string" ? plain(child) : child)));
  return node;
}

export const pill = (tone, label = tone) => el(`span.pill.${tone}`, label);

export function gauge(label, fraction, tone) {
  const track = el("span.track");
  track.style.setProperty("--fill", `${100 * fraction}%`);
  return el(tone ? `div.gauge.${tone}` : "div.gauge", el("span", label), track, el("span", fixed(fraction)));
}

/** Shows one node for each item. A node whose item has not changed is kept, with its focus and open state. */
export function showList(parent, items, render, identify = JSON.stringify) {
  const before = shown.get(parent) ?? new Map();
  const after = new Map(items.map((item) => [identify(item), before.get(identify(item)) ?? render(item)]));
  for (const [key, node] of before) if (!after.has(key)) node.remove();
  [...after.values()].forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
  shown.set(parent, after);
}

/** Opens the dialog. With a `confirm` label, resolves to whether that button was pressed. */
export function sheet(title, content, confirm) {
  const dialog = byId("sheet");
  const cancel = el("button", { type: "button", onclick: () => dialog.close() }, confirm ? "Cancel" : "Close");
  const buttons = el("div.buttons", cancel, confirm && el("button.primary", { value: "yes" }, confirm));
  dialog.replaceChildren(el("form", { method: "dialog" }, el("h2", title), content, buttons));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

let hideNotice;

export function notify(message, tone) {
  const notice = Object.assign(byId("notice"), { textContent: plain(message), className: tone, hidden: false });
  clearTimeout(hideNotice);
  hideNotice = setTimeout(() => (notice.hidden = true), 10_000);
}
