// Brings the page up to date in place, so that an open row, the focus, a selection and typed text all survive.
//
// Children are matched by their `data-key`, or else by their tag and turn. While the operator points at a row, nothing
// may move it: the elements around it keep their order, and those above it keep their height. A row that has gone is
// marked, and a new one waits, unless it can go at the end.

import { nodes } from "./dom.js";

const HANDLERS = ["onclick", "onsubmit", "onchange"];
// The operator's doing, not the page's.
const KEPT_ATTRIBUTES = ["open", "style"];

/** Makes `root` hold `content`, and returns how many rows wait because they would move the row `held`. */
export function patch(root, content, held = null) {
  const focused = document.activeElement;
  keepHeights(root, held);
  const waiting = patchChildren(root, nodes(content), held);
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  return waiting;
}

function keepHeights(root, held) {
  const above = [];
  for (let node = held; node && node !== root; node = node.parentElement) {
    for (let before = node; (before = before.previousElementSibling);) above.push(before);
  }
  const heights = above.map((node) => node.getBoundingClientRect().height);
  releaseHeights(root);
  above.forEach((node, index) => Object.assign(node.style, { height: `${heights[index]}px`, overflow: "clip" }));
}

/** A kept height fits only the width at which it was measured. */
export function releaseHeights(root) {
  for (const node of root.querySelectorAll("[style]")) node.removeAttribute("style");
}

function patchChildren(parent, fresh, held) {
  const [before, after] = [byKey(parent.childNodes), byKey(fresh)];
  const isStill = held && parent !== held && parent.contains(held);
  let waiting = 0;
  for (const [key, node] of before) {
    if (after.has(key)) waiting += patchNode(node, after.get(key), held);
    else if (isStill || isInUse(node)) markGone(node);
    else node.remove();
  }
  const wanted = [...after].map(([key, node]) => before.get(key) ?? node);
  if (!isStill) {
    arrange(parent, wanted);
    return waiting;
  }
  const isNew = (node) => node.parentNode !== parent;
  const lastOld = "append" in parent.dataset ? -1 : wanted.findLastIndex((node) => !isNew(node));
  parent.append(...wanted.slice(lastOld + 1).filter(isNew));
  return waiting + wanted.filter(isNew).length;
}

function patchNode(node, fresh, held) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return 0;
  }
  for (const { name } of [...node.attributes]) {
    if (!fresh.hasAttribute(name) && !KEPT_ATTRIBUTES.includes(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  for (const handler of HANDLERS) node[handler] = fresh[handler];
  return patchChildren(node, [...fresh.childNodes], held);
}

function arrange(parent, wanted) {
  const isWanted = new Set(wanted);
  let next = parent.firstChild;
  for (const node of wanted) {
    // A row that is kept only because it is in use lets newer ones in above it.
    while (next && !isWanted.has(next) && node.parentNode === parent) next = next.nextSibling;
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function byKey(children) {
  const turns = new Map();
  return new Map(
    [...children].map((node) => {
      const name = `${node.nodeName} ${node.dataset?.key ?? ""}`;
      turns.set(name, (turns.get(name) ?? 0) + 1);
      return [`${turns.get(name)} ${name}`, node];
    }),
  );
}

const isInUse = (node) => node.matches?.("details[open][data-key]");

function markGone(node) {
  node.classList?.add("gone");
  for (const button of node.querySelectorAll?.("button") ?? []) button.disabled = true;
}
