// The confusion matrix of the classes with the most errors, and a list of every mix-up.
import { make, whole } from "./dom.js";
import { count, link, named, table } from "./tables.js";

const BACKGROUND = "background";

function matrix(cells, { names, hidden }, classes) {
  const short = (name) => classes.get(name)?.short ?? Labels.shorten(name);
  const counts = new Map(cells.map(([truth, predicted, number]) => [JSON.stringify([truth, predicted]), number]));
  const row = (truth) => {
    const own = names.map((predicted) => counts.get(JSON.stringify([truth, predicted])) ?? 0);
    const total = own.reduce((sum, number) => sum + number);
    const cell = (predicted, at) => {
      const shade = own[at] && Math.ceil(4 * Math.sqrt(own[at] / total));
      const title = `${truth} taken for ${predicted}`;
      return make("td", { className: `shade-${shade}`, title }, own[at] > 0 && link({ true: truth, predicted }, whole(own[at])));
    };
    return make("tr", {}, make("th", { scope: "row", title: truth }, short(truth)), names.map(cell));
  };
  const head = (name) => make("th", { scope: "col", title: name }, make("span", {}, short(name)));
  return make("div", {},
    make("div", { className: "scroll" }, make("table", { id: "matrix" },
      make("thead", {}, make("tr", {}, make("td", { className: "quiet" }, "Detected as →", make("br"), "Labelled ↓"), names.map(head))),
      make("tbody", {}, names.map(row)),
    )),
    hidden > 0 && make("p", { className: "note" }, `The matrix leaves out ${whole(hidden)} more classes. The list has every mix-up.`),
  );
}

export function confusions(cells, drawn, classes) {
  const mixUps = cells.filter(([truth, predicted]) => truth !== predicted && truth !== BACKGROUND && predicted !== BACKGROUND);
  const rows = mixUps.map(([truth, predicted, number]) => {
    const filters = { true: truth, predicted };
    return [named(truth, filters), named(predicted, filters), count(number, filters)];
  });
  const list = rows.length ? table("mix-ups", ["Labelled", "Detected as", "Count"], rows) : make("p", { className: "note" }, "No class is taken for another.");
  return make("div", { className: "pair" }, matrix(cells, drawn, new Map(classes.map((row) => [row.key, row]))), list);
}
