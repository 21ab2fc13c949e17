// Tables in which every count leads to its boxes.
import { only } from "./address.js";
import { decimal, make, whole } from "./dom.js";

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

export function table(id, headings, rows) {
  const body = make("tbody");
  const more = make("button", { type: "button", className: "more", onclick: unfold }, `Show all ${whole(rows.length)}`);
  function unfold() {
    unfolded.add(id);
    fill();
  }
  const heads = headings.map((heading, column) => {
    const onclick = () => {
      const last = sorts.get(id);
      sorts.set(id, { column, rising: last?.column === column ? !last.rising : Boolean(rows[0][column].text) });
      fill();
    };
    return make("th", { scope: "col", className: rows[0]?.[column].text ? "text" : rows[0]?.[column].moves ? "moves" : "" }, make("button", { type: "button", onclick }, heading));
  });
  function fill() {
    const most = unfolded.has(id) ? Infinity : FIRST_ROWS;
    const { column, rising } = sorts.get(id) ?? {};
    const compare = (a, b) => (a.text ? a.value.localeCompare(b.value, undefined, { numeric: true }) : a.value - b.value);
    const sorted = column in heads ? rows.toSorted((a, b) => (rising ? 1 : -1) * compare(a[column], b[column])) : rows;
    heads.forEach((head, at) => (head.ariaSort = at === column ? (rising ? "ascending" : "descending") : null));
    const cell = ({ node, text }) => make("td", { className: text ? "text" : "" }, node);
    body.replaceChildren(...sorted.slice(0, most).map((row) => make("tr", {}, row.map(cell))));
    more.hidden = rows.length <= most;
  }
  fill();
  return make("div", { className: "scroll", tabIndex: 0 }, make("table", { id }, make("thead", {}, make("tr", {}, heads)), body), more);
}
