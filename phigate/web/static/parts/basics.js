// The small pieces that every page is made of.

import { el } from "../dom.js";
import { clock, fixed, timeLeft } from "../format.js";

export const pill = (tone, label = tone) => el(`span.pill.${tone}`, label);
export const time = (at) => el("time", { datetime: at, title: at }, clock(at));
export const countdown = (until) => el("span.pill.ask", { "data-until": until }, timeLeft(until));
export const value = (json) => el("code", JSON.stringify(json));

/** The parts that are given, with a dot between each two. */
export const dotted = (...parts) => parts.filter(Boolean).flatMap((part, index) => (index ? [" · ", part] : [part]));

/** The attributes of a row, which is matched by these names in an update, and is held still under the pointer. */
export const row = (...names) => ({ "data-row": true, "data-key": JSON.stringify(names) });

export const bar = (fraction) => el("progress", { value: fraction, "aria-hidden": "true" });

export const gauge = (label, fraction, tone = "plain", attributes = {}) =>
  el(`div.gauge.${tone}`, attributes, el("span", label), bar(fraction), el("span", fixed(fraction)));

export const card = (name, title, ...content) =>
  el("section.card", { id: name, "data-key": name }, el("h2", title), content);

export const list = (rows, ifEmpty) => el("div.list", rows.length ? rows : el("p.muted", ifEmpty));

/** Says so if a list is cut. `more` leads to the rest. */
export const cutNote = (shown, total, more) =>
  total > shown && el("p.cut", { "data-key": "cut" }, `Showing ${shown} of ${total.toLocaleString()}. `, more);

export const field = (label, control) => el("label.field", label, control);

export const choice = (attributes, options, chosen) =>
  el(
    "select",
    attributes,
    Object.entries(options).map(([key, label]) => el("option", { value: key, selected: key === chosen }, label)),
  );

/** `columns` are headings; one that starts with # is for numbers. On a phone each cell is labelled by its heading. */
export function table(columns, rows) {
  const selector = (tag, column) => (column.startsWith("#") ? `${tag}.number` : tag);
  const heading = (column) => column.replace(/^#/, "");
  const cell = (content, index) =>
    el(selector("td", columns[index]), { "data-label": heading(columns[index]) }, content);
  return el(
    "table",
    el(
      "thead",
      el(
        "tr",
        columns.map((column) => el(selector("th", column), { scope: "col" }, heading(column))),
      ),
    ),
    el(
      "tbody",
      rows.map(([key, ...cells]) => el("tr", row(key), cells.map(cell))),
    ),
  );
}

export const horizon = ({ oldest }) =>
  oldest && el("p.muted.small", { "data-key": "horizon" }, "The desk's history begins at ", time(oldest), ".");
