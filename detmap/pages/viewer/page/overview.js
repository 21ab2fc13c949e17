// The first page. Every figure on it is a link to its boxes.
import { ask, only } from "./address.js";
import { confusions } from "./confusions.js";
import { decimal, make, whole } from "./dom.js";
import { tiles } from "./gallery.js";
import { CHANGES, OUTCOMES, study } from "./study.js";
import { COUNT_HEADINGS, count, countCells, link, moved, named, rate, table, words } from "./tables.js";

const advice = new Map(); // by model: its findings and costs, once they have come
const section = (title, note, ...parts) => make("section", {}, make("h2", {}, title), note && make("p", { className: "note" }, note), parts);

// Draw at once with what is known, and again when the findings come.
function whenAdvised(model, draw) {
  if (!advice.has(model)) {
    const entry = { known: null };
    entry.coming = ask("findings", { model }).catch((error) => ({ findings: [{ lead: "No findings:", rest: error.message, filters: {} }] }));
    entry.coming.then((known) => (entry.known = known));
    advice.set(model, entry);
  }
  const { known, coming } = advice.get(model);
  const part = make("div", {}, draw(known));
  if (!known) coming.then((late) => part.replaceChildren(draw(late)));
  return part;
}

function findings(known) {
  const item = ({ lead, rest, filters }) =>
    make("li", {}, make("strong", {}, Object.keys(filters).length ? link({ confidence: null, iou: null, ...filters }, lead) : lead), ` ${rest}`);
  return make("ul", { id: "findings", ariaBusy: String(!known) }, known?.findings.map(item) ?? make("li", { className: "quiet" }, "Weighing the errors…"));
}

function changes(counts, [before, after]) {
  const card = ([change, text]) =>
    link({ change, show: change === "worse" || change === "better" ? "images" : "boxes" }, make("b", {}, whole(counts[change])), text);
  const title = `From ${study.models[before.model].name} to ${study.models[after.model].name}`;
  const note = "By false positives and misses. In the tables below, a small number is the change between the two.";
  return section(title, note, make("div", { id: "changes" }, Object.entries(CHANGES).map(card)));
}

function classes(models, totals) {
  const [own, other] = [-1, -2].map((at) => totals.at(at) && study.models[totals.at(at).model].classes);
  const others = new Map(other?.map((row) => [row.key, { ...row, ...models[0].classes[row.label] }]));
  const none = other && { tp: 0, fp: 0, fn: 0, AP: null };
  const rows = own.map((row) => ({ ...row, ...models.at(-1).classes[row.label] })).filter((row) => row.objects || row.fp);
  const cells = (row) => {
    const [filters, before] = [{ class: row.key }, others.get(row.key) ?? none];
    const name = named(row.key, filters);
    if (!row.objects) name.node = [name.node, make("small", {}, "no objects")];
    return [name, count(row.objects), moved(rate(row.AP), before?.AP, decimal), ...countCells(row, filters, before)];
  };
  return table("classes", ["Class", "Objects", "AP", ...COUNT_HEADINGS], rows.toSorted((a, b) => !a.objects - !b.objects).map(cells));
}

function kinds(models, iou, known) {
  const rows = study.kinds.map(([kind, meaning], at) => {
    const outcome = kind === "missed" ? "unexplained" : kind;
    const boxes = moved(count(models.at(-1).kinds[at], { outcome }), models.at(-2)?.kinds[at]);
    return [named(OUTCOMES[outcome], { outcome }), words(meaning), boxes, rate(known?.iou === iou ? known.costs[at] : null)];
  });
  return table("kinds", ["Error", "Meaning", "Boxes", "AP lost"], rows);
}

function sizes(models) {
  const [small, large] = study.sizes;
  const bands = [
    [`Small: under ${small} pixels`, { max_size: small }],
    [`Medium: ${small} to ${large}`, { min_size: small, max_size: large }],
    [`Large: ${large} or more`, { min_size: large }],
  ];
  const cells = ([name, filters], at) => [named(name, filters), ...countCells(models.at(-1).sizes[at], filters, models.at(-2)?.sizes[at])];
  return table("sizes", ["Size", ...COUNT_HEADINGS], bands.map(cells));
}

function slices(models) {
  const cells = (row, at) => {
    const filters = { attribute: row.attribute, value: row.value };
    const images = { ...filters, show: "images" };
    return [named(`${row.attribute}: ${row.value}`, images), count(row.images, images), ...countCells(row, filters, models.at(-2)?.slices[at])];
  };
  return table("slices", ["Slice", "Images", ...COUNT_HEADINGS], models.at(-1).slices.map(cells));
}

export function overview(view, answer) {
  const { models, totals } = answer;
  const { model, iou } = totals.at(-1);
  const own = study.models[model];
  const worst = answer.tiles.slice(0, totals.length > 1 ? 2 : 4);
  const remark = (kind) => (text) => make("p", { className: "warning" }, make("strong", {}, `${kind}: `), text);
  return make("div", {},
    study.warnings.map(remark("Warning")),
    study.deviations.map(remark("Differs from the standard")),
    answer.changes && changes(answer.changes, totals),
    section(["Worst images", make("a", { href: only({ show: "images" }) }, "See all")], null, tiles({ ...view, show: "images" }, worst)),
    section(`Findings for ${own.name}`, ("confidence" in view || "iou" in view) && "These are for the confidence and overlap that the viewer started with.", whenAdvised(model, findings)),
    section("Classes", "AP is the protocol's own, over all confidences. The counts follow the controls above.", classes(models, totals)),
    section("Kinds of error", "“AP lost” is what fixing that kind alone would gain, at any confidence.", whenAdvised(model, (known) => kinds(models, iou, known))),
    section("Confusions", "The background column holds misses, and its row false positives.", confusions(answer.confusions, answer.matrix, own.classes)),
    study.slices.length > 0 && section("Slices", null, slices(models)),
    study.sizes && section("Sizes", "The square root of the area. A true positive has its object's size.", sizes(models)),
    make("p", { className: "note" }, own.reading),
  );
}
