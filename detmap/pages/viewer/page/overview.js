// The first page. Every figure on it is a link to its boxes.
import { ask, only } from "./address.js";
import { confusions } from "./confusions.js";
import { all, decimal, make, whole } from "./elements.js";
import { tiles } from "./gallery.js";
import { CHANGES, OUTCOMES, study } from "./study.js";
import { COUNT_HEADINGS, count, countCells, link, moved, named, rate, table, words } from "./tables.js";

const slow = new Map(); // the answers that the page does not wait for, by what was asked
const section = (title, note, ...parts) => make("section", {}, make("h2", {}, title), note && make("p", { className: "note" }, note), parts);

// Draw at once with what is known, and again when the answers come. Each question is a name and a view.
function whenKnown(questions, draw) {
  const part = make("div");
  const entries = questions.map(([what, view]) => {
    const key = JSON.stringify([what, view]);
    if (!slow.has(key)) slow.set(key, { key, ask: () => ask(what, view) });
    return slow.get(key);
  });
  const show = () => {
    part.ariaBusy = String(entries.some((entry) => !entry.isDone));
    part.replaceChildren(draw(...entries.map((entry) => entry.known)), ...entries.filter((entry) => entry.error).map(({ error }) => make("p", { className: "note" }, error)));
  };
  show();
  // A slider that has moved on by then needs no answer.
  setTimeout(async () => {
    if (!part.isConnected || part.ariaBusy === "false") return;
    for (const entry of entries) {
      entry.coming ??= entry.ask().then((known) => Object.assign(entry, { known }), (error) => Object.assign(entry, { error: error.message }));
    }
    for (const entry of await Promise.all(entries.map(({ coming }) => coming))) entry.isDone = true;
    const at = all("a, button, [tabindex]", part).indexOf(document.activeElement);
    show();
    all("a, button, [tabindex]", part)[at]?.focus();
  }, 150);
  return part;
}

function findings(known) {
  const item = ({ lead, rest, filters }) =>
    make("li", {}, make("strong", {}, Object.keys(filters).length ? link({ confidence: null, against_confidence: null, iou: null, ...filters }, lead) : lead), ` ${rest}`);
  return make("ul", { id: "findings" }, known?.findings.map(item) ?? make("li", { className: "quiet" }, "Weighing the errors…"));
}

function ranking(known) {
  if (!known) return make("p", { className: "quiet" }, "Resampling the images…");
  const cells = ([name, ...rest], at) => [named(name, { model: known.models[at], against: -1, show: "overview" }), ...rest.map(words)];
  return make("div", {}, make("p", { id: "leader" }, known.verdict), table("ranking", known.header, known.rows.map(cells)));
}

function changes(counts, [before, after]) {
  const card = ([change, text]) =>
    link({ change, show: change === "worse" || change === "better" ? "images" : "boxes" }, make("b", {}, whole(counts[change])), text);
  const title = `From ${study.models[before.model].name} to ${study.models[after.model].name}`;
  const note = "By false positives and misses. In the tables below, a small number is the change between the two.";
  const verdict = whenKnown([["verdict", { model: after.model, against: before.model }]], (text) => make("p", { id: "verdict" }, text ?? "Resampling the images…"));
  return section(title, null, verdict, make("p", { className: "note" }, note), make("div", { id: "changes" }, Object.entries(CHANGES).map(card)));
}

function classes(models, totals) {
  const [own, other] = [-1, -2].map((at) => totals.at(at) && study.models[totals.at(at).model].classes);
  const others = new Map(other?.map((row) => [row.key, { ...row, ...models[0].classes[row.label] }]));
  const none = other && { tp: 0, fp: 0, fn: 0, AP: null };
  const rows = own.map((row) => ({ ...row, ...models.at(-1).classes[row.label] })).filter((row) => row.objects || row.fp);
  const cells = (row) => {
    const [filters, before] = [{ class: row.key }, others.get(row.key) ?? none];
    const name = named(row.key, filters);
    if (!row.objects || row.thin) name.node = [name.node, " ", make("small", {}, row.objects ? "few objects" : "no objects")];
    return [name, count(row.objects), moved(rate(row.AP), before?.AP, decimal), ...countCells(row, filters, before)];
  };
  return table("classes", ["Class", "Objects", study.metric, ...COUNT_HEADINGS], rows.toSorted((a, b) => Number(!a.objects) - Number(!b.objects)).map(cells));
}

function kinds(models, costs) {
  const rows = study.kinds.map(([kind, meaning], at) => {
    const outcome = kind === "missed" ? "unexplained" : kind;
    const boxes = moved(count(models.at(-1).kinds[at], { outcome }), models.at(-2)?.kinds[at]);
    return [named(OUTCOMES[outcome], { outcome }), words(meaning), boxes, rate(costs?.[at])];
  });
  return table("kinds", ["Error", "Meaning", "Boxes", `${study.metric} lost`], rows);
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

function slices(models, advice) {
  const ap = (known, row) => known?.slices.find(([attribute, value]) => attribute === row.attribute && value === row.value)?.[2];
  const cells = (row, at) => {
    const filters = { attribute: row.attribute, value: row.value };
    const images = { ...filters, show: "images" };
    return [named(`${row.attribute}: ${row.value}`, images), count(row.images, images), moved(rate(ap(advice.at(-1), row)), models.length > 1 ? (ap(advice[0], row) ?? null) : undefined, decimal), ...countCells(row, filters, models.at(-2)?.slices[at])];
  };
  return table("slices", ["Slice", "Images", study.metric, ...COUNT_HEADINGS], models.at(-1).slices.map(cells));
}

export function overview(view, answer) {
  const { models, totals } = answer;
  const { model } = totals.at(-1);
  const own = study.models[model];
  const worst = answer.tiles.slice(0, totals.length > 1 ? 2 : 4);
  const remark = (kind) => (text) => make("p", { className: "warning" }, make("strong", {}, `${kind}: `), text);
  return make("div", {},
    study.warnings.map(remark("Warning")),
    study.deviations.map(remark("Differs from the standard")),
    study.models.length > 2 && section("Ranking", null, whenKnown([["ranking", {}]], ranking)),
    answer.changes && changes(answer.changes, totals),
    section(["Worst images", make("a", { href: only({ show: "images" }) }, "See all")], null, tiles({ ...view, show: "images" }, worst)),
    section(`Findings for ${own.name}`, ("confidence" in view || "iou" in view) && "These are for the confidence and overlap that the viewer started with.", whenKnown([["findings", { model }]], findings)),
    section("Classes", `${study.metric} is the protocol's own${study.hasScores ? ", over all confidences" : ""}. The counts follow the controls above. “Few objects” is under 10, or in under 5 images.`, classes(models, totals)),
    section("Kinds of error", `“${study.metric} lost” is what fixing that kind alone would gain, at this overlap${study.hasScores ? " and any confidence" : ""}.`, whenKnown([["costs", { model, iou: view.iou }]], (costs) => kinds(models, costs))),
    section("Confusions", "The background column holds misses, and its row false positives.", confusions(answer.confusions, answer.matrix)),
    study.slices.length > 0 && section("Slices", null, whenKnown(totals.map((point) => ["findings", { model: point.model }]), (...advice) => slices(models, advice))),
    study.sizes && section("Sizes", "The square root of the area. A true positive has its object's size.", sizes(models)),
    make("p", { className: "note" }, own.reading),
  );
}
