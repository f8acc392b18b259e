// Tells which row the operator is about to use: the one under the mouse, with the keyboard's focus, or just touched.

const ROW = "[data-row]";
const TOUCH_MS = 5000;

let pointed = null;
let pointedUntil = 0;

export function heldRow(root) {
  if (root.contains(pointed) && performance.now() < pointedUntil) return pointed;
  return root.querySelector(":focus-visible")?.closest(ROW) ?? null;
}

function point({ target, pointerType }) {
  // The gap between two rows is no release, or a pointer on its way down a list would set the list moving.
  if (target !== pointed?.parentElement) pointed = target.closest(ROW);
  pointedUntil = pointerType === "touch" ? performance.now() + TOUCH_MS : Infinity;
}

addEventListener("pointerover", point);
addEventListener("pointerdown", point);
document.documentElement.addEventListener("mouseleave", () => (pointed = null));
