// Each model's counts on all images, at the confidence and IoU in force.
import { decimal, make, whole } from "./dom.js";
import { study } from "./study.js";
import { link } from "./tables.js";

export function totals(points) {
  const row = ({ model, confidence, tp, fp, fn, precision, recall }, at) => {
    const { name, headline } = study.models[model];
    const own = at === points.length - 1 ? {} : { model, against: points.at(-1).model };
    const total = (outcome, value, text) => make("span", { className: `total ${outcome}` }, link({ ...own, outcome }, make("b", {}, whole(value)), ` ${text}`));
    const figure = (text, value) => make("span", {}, `${text} `, make("b", {}, decimal(value)));
    return make("div", { className: "totals" },
      make("strong", { title: name }, name),
      figure(...headline),
      total("hit", tp, "true positives"),
      total("false", fp, "false positives"),
      total("missed", fn, "misses"),
      figure("Precision", precision),
      figure("Recall", recall),
      points.length > 1 && confidence !== null && make("span", { className: "quiet" }, `At confidence ${Number(confidence.toPrecision(4))}.`),
    );
  };
  return make("div", { className: "total-rows" }, points.map(row));
}
