// Each model's figures at its confidence and the IoU in force, on all images or on the chosen slice.
import { counted, decimal, make, whole } from "./elements.js";
import { study } from "./study.js";
import { link } from "./tables.js";

export function totals(view, points) {
  const slice = { attribute: view.attribute, value: view.value };
  const row = ({ model, figure, added, images, confidence, tp, fp, fn, precision, recall }, at) => {
    const { name } = study.models[model];
    const swapped = { model, against: points.at(-1).model, confidence: view.against_confidence, against_confidence: view.confidence };
    const own = { ...slice, ...(at < points.length - 1 && swapped) };
    const total = (outcome, value, text) => make("span", { className: `total ${outcome}` }, link({ ...own, outcome }, make("b", {}, whole(value)), ` ${text}`));
    const rate = (text, value) => make("span", {}, `${text} `, make("b", {}, decimal(value)));
    const scope = images === null ? "All images and classes" : `The ${counted(images, "image")} where ${view.attribute} is ${view.value}, all classes`;
    return make("div", { className: "totals" },
      make("strong", { title: name }, name),
      rate(figure[0], figure[1]),
      total("hit", tp, "true positives"),
      total("false", fp, "false positives"),
      total("missed", fn, "misses"),
      rate("Precision", precision),
      rate("Recall", recall),
      added.length > 0 && make("span", { className: "added" }, added.map(([metric, value]) => rate(metric, value))),
      make("span", { className: "quiet" }, `${scope}${confidence === null || !study.hasScores ? "" : `, at confidence ${Number(confidence.toPrecision(4))}`}.`),
    );
  };
  return make("div", { className: "total-rows" }, points.map(row));
}
