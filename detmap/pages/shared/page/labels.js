"use strict";
// Where each label goes, in pixels on the screen. A label with no free place is left out.
const Labels = (() => {
  const HEIGHT = 17;
  const PADDING = 4;
  const MOST_LETTERS = 26;
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = "600 12px system-ui, sans-serif";

  const meet = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && Math.abs(a.y - b.y) < HEIGHT;

  function shorten(text, most = MOST_LETTERS) {
    const letters = [...text];
    const half = Math.floor(most / 2);
    return letters.length > most ? `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}` : text;
  }

  // Each item has a `text` and a `box`. The first get the best places.
  function place(items, room) {
    const placed = [];
    for (const item of items) {
      const [x, y, w, h] = item.box;
      if (x > room.width || y > room.height || x + w < 0 || y + h < 0) continue;
      const width = Math.ceil(ruler.measureText(item.text).width) + 2 * PADDING;
      const places = [y - HEIGHT, y + h, y, y + h - HEIGHT].flatMap((top) =>
        [x, x + w - width].map((left) => ({
          x: Math.max(Math.min(left, room.width - width), 0),
          y: Math.max(Math.min(top, room.height - HEIGHT), 0),
          width,
        })),
      );
      const free = places.find((own) => !placed.some((other) => meet(own, other)));
      if (free) placed.push({ ...item, ...free });
    }
    return placed;
  }

  return { place, shorten, HEIGHT, PADDING };
})();
