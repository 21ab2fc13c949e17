"use strict";
// A photo with its marks, as SVG. scenes.py makes the data. Users' text is only ever set as text.
class Drawing {
  // Each has a sign and a kind of line, so colour is not the only cue.
  static LAYERS = {
    false: { name: "False positive", sign: "✕" },
    missed: { name: "Missed", sign: "?" },
    hit: { name: "True positive", sign: "✓" },
    found: { name: "Label found", sign: "•" },
    ignored: { name: "Ignored", sign: "–" },
    below: { name: "Under the threshold", sign: "↓" },
    doubted: { name: "The label in doubt", sign: "?" },
    suggested: { name: "Suggested", sign: "+" },
    label: { name: "Other labels", sign: "•" },
    detected: { name: "Closest detection", sign: "↓" },
  };
  static #sizes = new ResizeObserver((entries) => {
    for (const { target } of entries) /** @type {any} */ (target).drawing.layOut();
  });

  static #node(tag, attributes = {}, ...children) {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children);
    return node;
  }

  static #rectangle = ([x, y, width, height]) => ({ x, y, width, height });

  static key(layer) {
    const sign = Object.assign(document.createElement("span"), { className: "sign", ariaHidden: "true" });
    const key = Object.assign(document.createElement("span"), { className: `key ${layer}` });
    sign.append(Drawing.LAYERS[layer].sign);
    key.append(sign, Drawing.LAYERS[layer].name);
    return key;
  }

  // Scores that crowd near 1 need a third decimal to differ.
  static score = (score) => (score >= 0.985 && score < 1 ? (Math.floor(score * 1000) / 1000).toFixed(3) : score.toFixed(2));

  #text({ layer, class: name, score }) {
    return `${Drawing.LAYERS[layer].sign} ${Labels.shorten(name)}${score === null || !this.scores ? "" : ` ${Drawing.score(score)}`}`;
  }

  // The first marks are drawn on top, and after the misses get the best places for their labels.
  constructor(scene, marks, { skeletons = new Map(), labelled = ["false", "missed", "hit"], mostLabels = 12, scores = true } = {}) {
    const node = Drawing.#node;
    this.marks = marks;
    this.view = scene.view;
    this.labelled = labelled;
    this.mostLabels = mostLabels;
    this.scores = scores;
    this.hidden = new Set();
    this.selected = new Set();
    this.shapes = new Map(this.marks.map((mark) => [mark.id, Drawing.#shape(mark, skeletons.get(mark.class))]));
    this.world = node("g", {}, node("rect", { class: "frame", ...Drawing.#rectangle([0, 0, scene.frame[0], scene.frame[1]]) }));
    this.tags = node("g", { class: "tags" });
    this.svg = node("svg", { role: "img", "aria-label": scene.name }, this.world, this.tags);
    this.element = Object.assign(document.createElement("div"), { className: "drawing", drawing: this });
    this.element.append(this.svg);
    if (scene.photo) this.#addPhoto(scene.photo);
    if (scene.note) this.#say(scene.note);
    this.world.append(...[...this.shapes.values()].reverse());
    this.layOut();
    Drawing.#sizes.observe(this.element);
  }

  static #shape(mark, chains) {
    const node = Drawing.#node;
    const { kind, path, joints } = Outlines.of(mark, chains);
    const parts = [node("path", { class: "halo", d: path }), node("path", { class: "line", d: path })];
    if (joints) parts.push(node("path", { class: "joints", d: joints }));
    const title = node("title", {}, `${Drawing.LAYERS[mark.layer].name}: ${mark.class}. ${mark.reason}`);
    return node("g", { class: `mark ${kind} ${mark.layer}${mark.faint ? " faint" : ""}`, "data-id": mark.id }, title, ...parts);
  }

  #addPhoto({ href, box }) {
    const photo = Drawing.#node("image", { href, preserveAspectRatio: "none", ...Drawing.#rectangle(box) });
    photo.addEventListener("error", async () => {
      photo.remove();
      const why = await fetch(href).then((reply) => reply.text(), () => "the viewer has stopped");
      this.#say(`Photo not shown: ${why}`);
    });
    this.world.append(photo);
  }

  #say(text) {
    this.element.append(Object.assign(document.createElement("p"), { className: "notice", textContent: text }));
  }

  // Call this before dropping a part of the page.
  static release(part) {
    for (const element of part.querySelectorAll(".drawing")) Drawing.#sizes.unobserve(element);
  }

  update(changes) {
    Object.assign(this, changes);
    for (const { id, layer } of this.marks) {
      this.shapes.get(id).classList.toggle("off", this.hidden.has(layer) && !this.selected.has(id));
      this.shapes.get(id).classList.toggle("selected", this.selected.has(id));
    }
    this.element.classList.toggle("has-selection", this.selected.size > 0);
    this.element.classList.toggle("no-photo", this.hidden.has("photo"));
    this.layOut();
  }

  layOut() {
    const node = Drawing.#node;
    const room = { width: this.element.clientWidth || 400, height: this.element.clientHeight || 300 };
    const [x, y, width, height] = this.view;
    const scale = Math.min(room.width / width, room.height / height);
    const [left, top] = [room.width / 2 - (x + width / 2) * scale, room.height / 2 - (y + height / 2) * scale];
    this.placement = { scale, left, top };
    this.svg.setAttribute("viewBox", `0 0 ${room.width} ${room.height}`);
    this.world.setAttribute("transform", `translate(${left} ${top}) scale(${scale})`);

    const isShown = ({ layer, faint }) => (!faint || layer === "below") && this.labelled.includes(layer) && !this.hidden.has(layer) && !this.hidden.has("labels");
    const named = this.marks.filter((mark) => (this.selected.size ? this.selected.has(mark.id) : isShown(mark)));
    named.sort((a, b) => Number(b.layer === "missed") - Number(a.layer === "missed"));
    const items = named.map((mark) => {
      const [markX, markY, markWidth, markHeight] = mark.box.map((value) => value * scale);
      return { mark, text: this.#text(mark), box: [markX + left, markY + top, markWidth, markHeight] };
    });
    const tags = Labels.place(items, room).slice(0, this.mostLabels).map((tag) => {
      const words = { x: tag.x + Labels.PADDING, y: tag.y + 12.5, textLength: tag.width - 2 * Labels.PADDING, lengthAdjust: "spacingAndGlyphs" };
      const ground = node("rect", { ...Drawing.#rectangle([tag.x, tag.y, tag.width, Labels.HEIGHT]), rx: 2 });
      return node("g", { class: `tag ${tag.mark.layer}`, "data-id": tag.mark.id }, ground, node("text", words, tag.text));
    });
    this.tags.replaceChildren(...tags);
  }
}
