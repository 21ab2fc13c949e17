"use strict";
// The SVG path of a mark: a box, a rotated box, a mask, keypoints with their skeleton, a point, or the circle that one must lie in.
const Outlines = (() => {
  // A mask's runs go down the columns, as in COCO. Give each column the rows where it changes.
  function columnsOf({ height, runs }) {
    const columns = new Map();
    let start = 0;
    runs.forEach((length, at) => {
      const end = start + length;
      for (let x = Math.floor(start / height); at % 2 && x * height < end && length; x++) {
        if (!columns.has(x)) columns.set(x, []);
        columns.get(x).push(Math.max(start - x * height, 0), Math.min(end - x * height, height));
      }
      start = end;
    });
    return columns;
  }

  // Join the edges between set and unset pixels into loops.
  function contour(mask) {
    const stride = mask.height + 1;
    const neighbours = new Map();
    const join = (one, other) => {
      for (const [from, to] of one === other ? [] : [[one, other], [other, one]]) {
        if (!neighbours.has(from)) neighbours.set(from, []);
        neighbours.get(from).push(to);
      }
    };
    const columns = columnsOf(mask);
    for (const x of new Set([...columns.keys()].flatMap((own) => [own, own + 1]))) {
      const own = columns.get(x) ?? [];
      for (const y of own) join(x * stride + y, (x + 1) * stride + y);
      const ends = [...(columns.get(x - 1) ?? []), ...own].sort((a, b) => a - b);
      for (let at = 0; at < ends.length; at += 2) join(x * stride + ends[at], x * stride + ends[at + 1]);
    }
    const loops = [];
    for (const [first, unused] of neighbours) {
      const points = [];
      for (let here = first; unused.length || here !== first; ) {
        const next = neighbours.get(here).pop();
        const back = neighbours.get(next);
        back.splice(back.indexOf(here), 1);
        points.push(`${Math.floor(next / stride)} ${next % stride}`);
        here = next;
      }
      if (points.length) loops.push(`M${points.join("L")}Z`);
    }
    return loops.join("");
  }

  function bones(points, chains) {
    const pairs = chains.flatMap((chain) => chain.slice(1).map((joint, at) => [points[chain[at]], points[joint]]));
    return pairs.filter(([from, to]) => from && to).map(([from, to]) => `M${from}L${to}`).join("");
  }

  function of(mark, chains = []) {
    const [x, y, width, height] = mark.box;
    if (mark.mask) return { kind: "mask", path: contour(mark.mask) };
    if (mark.point) {
      const [[across, down], radius] = [mark.point, mark.radius];
      if (radius === undefined) return { kind: "point", path: "", joints: `M${mark.point}h0` };
      const half = (to) => `a${radius} ${radius} 0 1 0 ${to} 0`;
      return { kind: "point", path: `M${across - radius} ${down}${half(2 * radius)}${half(-2 * radius)}` };
    }
    if (mark.corners) return { kind: "rotated", path: `M${mark.corners.join("L")}Z` };
    const seen = mark.points?.filter(Boolean) ?? [];
    if (seen.length) return { kind: "pose", path: bones(mark.points, chains), joints: seen.map((point) => `M${point}h0`).join("") };
    return { kind: "box", path: `M${x} ${y}h${width}v${height}h${-width}Z` };
  }

  return { of };
})();
