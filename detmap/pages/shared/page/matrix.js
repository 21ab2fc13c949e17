"use strict";
// The confusion matrix of the classes with the most errors. shared/matrix.py makes the data.
const Matrix = {
  // `addressOf` gives where a cell leads, or nothing.
  of({ names, short, counts, hidden }, addressOf) {
    const { make, whole } = Dom;
    const row = (own, y) => {
      const total = own.reduce((sum, count) => sum + count);
      const cell = (count, x) => {
        const title = `${names[y]} taken for ${names[x]}`;
        const href = count > 0 && addressOf(names[y], names[x]);
        const shade = count && Math.ceil(4 * Math.sqrt(count / total));
        return make("td", { className: `shade-${shade}`, title }, count > 0 && (href ? make("a", { href }, whole(count)) : whole(count)));
      };
      return make("tr", {}, make("th", { scope: "row", title: names[y] }, short[y]), own.map(cell));
    };
    const heading = (name, x) => make("th", { scope: "col", title: name }, make("span", {}, short[x]));
    const corner = make("td", { className: "quiet" }, "Detected as →", make("br"), "Labelled ↓");
    const table = make("table", { className: "matrix" },
      make("thead", {}, make("tr", {}, corner, names.map(heading))),
      make("tbody", {}, counts.map(row)),
    );
    const leftOut = hidden > 0 && make("p", { className: "note" }, `The matrix leaves out ${whole(hidden)} more classes.`);
    return make("div", {}, Dom.scrolling("Confusion matrix", table), leftOut);
  },
};
