// Builds the page from nodes. A string only ever becomes a text node, so what agents write cannot become markup.

// These are invisible, or reorder the text around them, which could make one action read as another. The two joiners
// stay, because some scripts need them.
const UNSEEN = /(?![\u200c\u200d\n\t])[\p{Cf}\p{Cc}]/gu;
const SVG_TAGS = ["svg", "rect", "line", "path"];

export const byId = (id) => document.getElementById(id);
export const plain = (text) =>
  text.replace(UNSEEN, (char) => `\\u${char.codePointAt(0).toString(16).padStart(4, "0")}`);

/** el("p.muted", { title, onclick }, ...children). Children and attributes that are null or false are left out. */
export function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(content[0]?.constructor === Object ? content.shift() : {})) {
    if (name.startsWith("on")) node[name] = value;
    else if (isGiven(value)) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...nodes(content));
  return node;
}

export const nodes = (...content) =>
  content
    .flat(Infinity)
    .filter((child) => isGiven(child) && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(plain(`${child}`))));

const isGiven = (value) => value !== null && value !== undefined && value !== false;
