// The gallery's filters. They are made once, so that typing keeps its place.
import { changed, current, go } from "./address.js";
import { byId, field, make, offer, whole } from "./elements.js";
import { CHANGES, OUTCOMES, study } from "./study.js";

const ANY = ["", "any"];
const SORTS = { errors: "most errors", score: "highest score", lowest: "lowest score", name: "file name" };
const KINDS = new Set(["class", "localisation", "both", "duplicate", "background", "unexplained"]);
/** @type {Record<string, any>} */
const inputs = {};

function input(tag, key, properties = {}) {
  inputs[key] = make(tag, { id: `filter-${key}`, onchange: () => go(changed({ [key]: inputs[key].value })), ...properties });
  return inputs[key];
}

const range = (key) => [["min", "from"], ["max", "to"]].map(([end, placeholder]) =>
  input("input", `${end}_${key}`, { type: "number", step: "any", placeholder, ariaLabel: `${key} ${placeholder}` }),
);
const slice = make("select", { id: "filter-slice" });
slice.onchange = () => {
  const [attribute, value] = JSON.parse(slice.value || "[]");
  go(changed({ attribute, value }));
};
const name = input("input", "name", { type: "search", placeholder: "contains", onchange: null });
name.oninput = () => go(changed({ name: name.value }), { replace: location.hash.includes("name=") });

const fields = {
  outcome: field("Outcome", input("select", "outcome")),
  class: field("Class", input("select", "class")),
  true: field("Labelled as", input("select", "true")),
  predicted: field("Detected as", input("select", "predicted")),
  change: field("Change", input("select", "change")),
  score: field("Score", range("score")),
  size: field(study.sizes ? "Size in pixels" : "Size, from 0 to 1", range("size")),
  slice: field("Attribute", slice),
  name: field("File name", name),
  sort: field("Sort by", input("select", "sort")),
};
fields.score.hidden = !study.hasScores;
fields.size.hidden = study.arePoints;
const panel = make("details", { open: innerWidth > 720 }, make("summary", {}, "Filters"), make("div", { className: "fields" }, Object.values(fields)));
byId("filters").append(panel);

export function showFilters(view, { facets, totals }) {
  byId("filters").hidden = !view;
  if (!view) return;
  const classes = totals.flatMap(({ model }) => study.models[model].classes);
  const keys = [...new Set(classes.map(({ key }) => key))].sort((a, b) => a.localeCompare(b, undefined, { numeric: true }));
  const names = keys.map((key) => [key, key]);
  const outcomes = Object.entries(OUTCOMES).map(([key, text]) => [key, `${KINDS.has(key) ? "\u2003" : ""}${text} (${whole(facets[key])})`]);
  offer(inputs.outcome, [ANY, ...outcomes], view.outcome);
  offer(inputs.class, [ANY, ...names], view.class);
  for (const key of ["true", "predicted"]) offer(inputs[key], [ANY, ["background", "background"], ...names], view[key]);
  offer(inputs.change, [ANY, ...Object.entries(CHANGES)], view.change);
  offer(inputs.sort, Object.entries(SORTS), view.sort ?? "errors");
  const slices = study.slices.flatMap(([attribute, values]) => values.map((value) => [JSON.stringify([attribute, value]), `${attribute}: ${value}`]));
  offer(slice, [ANY, ...slices], view.attribute && JSON.stringify([view.attribute, view.value]));
  for (const [key, own] of Object.entries(inputs)) if (own.tagName === "INPUT") own.value = current()[key] ?? "";
  for (const own of [slice, ...Object.values(inputs)]) own.classList.toggle("set", own !== inputs.sort && own.value !== "");
  fields.change.hidden = totals.length < 2;
  fields.slice.hidden = !slices.length;
}
