// The confusion matrix, and a list of every mix-up.
import { only } from "./address.js";
import { make } from "./elements.js";
import { count, named, table } from "./tables.js";

const BACKGROUND = "background";

export function confusions(cells, drawn) {
  const mixUps = cells.filter(([truth, predicted]) => truth !== predicted && truth !== BACKGROUND && predicted !== BACKGROUND);
  const rows = mixUps.map(([truth, predicted, number]) => {
    const filters = { true: truth, predicted };
    return [named(truth, filters), named(predicted, filters), count(number, filters)];
  });
  const list = rows.length ? table("mix-ups", ["Labelled", "Detected as", "Count"], rows) : make("p", { className: "note" }, "No class is taken for another.");
  const matrix = Matrix.of(drawn, (truth, predicted) => only({ show: "boxes", true: truth, predicted }));
  return make("div", { className: "beside-matrix" }, matrix, list);
}
