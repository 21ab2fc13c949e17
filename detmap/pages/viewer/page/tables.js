// Tables in which every count leads to its boxes.
import { only } from "./address.js";
import { decimal, make, whole } from "./elements.js";

const FIRST_ROWS = 25;
// By table, so that these outlast a change of confidence.
const sorts = new Map();
const unfolded = new Set();

export const link = (filters, ...text) => make("a", { href: only({ show: "boxes", ...filters }) }, text);

// A cell has a `value` to sort by, and a `node` to show.
export const named = (text, filters) => ({ value: text, node: link(filters, text), text: true });
export const words = (text) => ({ value: text, node: text, text: true });
export const rate = (value) => ({ value: Number.isFinite(value) ? value : -1, node: decimal(value) });
export const count = (value, filters) => ({ value, node: value && filters ? link(filters, whole(value)) : whole(value) });

// With two models, a cell also says how far it moved from the other one's.
export function moved(cell, before, format = whole) {
  const change = before === undefined || before === null || cell.value < 0 ? 0 : cell.value - before;
  const text = /[1-9]/.test(format(Math.abs(change))) ? `${change > 0 ? "+" : "−"}${format(Math.abs(change))}` : "";
  return before === undefined ? cell : { ...cell, moves: true, node: [cell.node, make("small", { className: "move" }, text)] };
}

export const COUNT_HEADINGS = ["True positives", "False positives", "Misses", "Precision", "Recall"];
export function countCells({ tp, fp, fn, precision, recall }, filters, before) {
  return [
    moved(count(tp, { ...filters, outcome: "hit" }), before?.tp),
    moved(count(fp, { ...filters, outcome: "false" }), before?.fp),
    moved(count(fn, { ...filters, outcome: "missed" }), before?.fn),
    rate(precision),
    rate(recall),
  ];
}

export function table(id, headings, cells) {
  const rows = cells.map((own) => ({ own, values: own.map(({ value }) => value) }));
  const heading = (text, column) => make("th", { scope: "col", className: cells[0]?.[column].text ? "text" : cells[0]?.[column].moves ? "moves" : "" }, text);
  const body = make("tbody");
  const element = make("table", { id }, make("thead", {}, make("tr", {}, headings.map(heading))), body);
  const more = make("button", { type: "button", className: "more", onclick: unfold }, `Show all ${whole(rows.length)}`);
  const inOrder = Sorting.attach(element, rows, (sort) => {
    sorts.set(id, sort);
    fill();
  });
  function unfold() {
    unfolded.add(id);
    fill();
    body.rows[FIRST_ROWS]?.querySelector("a")?.focus();
  }
  function fill() {
    const most = unfolded.has(id) ? Infinity : FIRST_ROWS;
    const cell = ({ node, text }) => make("td", { className: text ? "text" : "" }, node);
    body.replaceChildren(...inOrder(sorts.get(id)).slice(0, most).map(({ own }) => make("tr", {}, own.map(cell))));
    more.hidden = rows.length <= most;
  }
  fill();
  return Dom.scrolling(headings[0], element, more);
}
