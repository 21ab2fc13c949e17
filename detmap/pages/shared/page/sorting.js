"use strict";
// A table that sorts by any column.
const Sorting = {
  compare: (a, b) => (typeof a === "string" ? a.localeCompare(b, undefined, { numeric: true }) : a - b),

  /**
   * Each row has a value for each column. A sort is a `column` and whether it is `rising`.
   * @param {HTMLTableElement} table
   * @param {Array<{values: (string | number)[]}>} rows
   * @param {(sort: {column: number, rising: boolean}) => void} onSort
   * @returns {(sort?: {column: number, rising: boolean}) => any[]} what marks the heading, and gives the rows in order
   */
  attach(table, rows, onSort) {
    const headings = [...table.tHead.rows[0].cells];
    headings.forEach((heading, column) => {
      const onclick = () => {
        const isText = typeof rows[0]?.values[column] === "string";
        onSort({ column, rising: heading.ariaSort ? heading.ariaSort === "descending" : isText });
      };
      heading.append(Dom.make("button", { type: "button", onclick }, [...heading.childNodes]));
    });
    return (sort) => {
      const direction = sort?.rising ? "ascending" : "descending";
      for (const heading of headings) heading.ariaSort = heading.cellIndex === sort?.column ? direction : null;
      if (!(sort?.column in headings)) return rows;
      return rows.toSorted((a, b) => (sort.rising ? 1 : -1) * Sorting.compare(a.values[sort.column], b.values[sort.column]));
    };
  },
};
