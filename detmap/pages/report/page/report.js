"use strict";
// The report's controls. All of them and all charts follow one state, which outlasts Back.
(() => {
  const byId = (id) => document.getElementById(id);
  const all = (selector, part = document) => [...part.querySelectorAll(selector)];
  const { models, skeletons } = JSON.parse(byId("data").textContent);
  const UNMOVED = { level: null, minPrecision: null, minRecall: null };
  const state = { model: Number(document.body.dataset.best), label: -1, sorts: {}, ...UNMOVED, ...history.state };
  const numberIn = (id) => (Number.isNaN(byId(id).valueAsNumber) ? null : byId(id).valueAsNumber);
  let timer; // browsers limit how often a page may write to the history
  const remember = () => {
    clearTimeout(timer);
    timer = setTimeout(() => history.replaceState(state, ""), 50);
  };
  let level = null; // the confidence that is shown

  function change(changes, show) {
    Object.assign(state, changes);
    show();
    remember();
  }

  function showConfidence() {
    const { slider } = models[state.model];
    const aimed = state.minPrecision !== null || state.minRecall !== null;
    const choice = aimed && Threshold.meeting(slider, state.minPrecision, state.minRecall);
    level = aimed ? choice.level : (state.level ?? slider.chosen);
    const at = Threshold.placeOf(slider, level);
    // Between two points the counts are known only if every score is a point.
    if (!slider.everyScore) level = slider.confidence[at] ?? level;
    Object.assign(byId("slider"), { min: slider.range[0], max: slider.range[1], value: level });
    for (const [id, value] of [["cut", level], ["min-precision", state.minPrecision], ["min-recall", state.minRecall]]) {
      if (numberIn(id) !== value) byId(id).value = value ?? "";
    }
    byId("verdict").textContent = !aimed ? "" : choice.met ? "Met." : "No confidence meets that. This is the closest.";
    for (const [id, value] of Object.entries(Threshold.figures(slider, at))) {
      byId(id).textContent = ["tp", "fp", "fn"].includes(id) ? value.toLocaleString("en") : (value?.toFixed(3) ?? "-");
    }
    Charts.confidence(state.model, level);
  }

  // An arrow key goes to the next score, however close that is.
  function step(event) {
    const direction = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    const { confidence } = models[state.model].slider;
    const next = direction > 0 ? confidence.find((own) => own > level) : confidence.findLast((own) => own < level);
    change({ ...UNMOVED, level: next ?? level }, showConfidence);
  }

  function showModel() {
    for (const part of all("[data-model]")) part.hidden = Number(part.dataset.model) !== state.model;
    for (const button of all("[data-show]")) button.ariaPressed = String(Number(button.dataset.show) === state.model);
    showConfidence();
    Charts.confusion(state.model);
  }

  function showCurves() {
    byId("class-shown").selectedIndex = state.label + 1;
    Charts.curves(state.label);
  }

  function showSorts() {
    const compare = (one, other) =>
      "value" in one.dataset ? one.dataset.value - other.dataset.value : one.textContent.localeCompare(other.textContent, undefined, { numeric: true });
    for (const [section, { column, rising }] of Object.entries(state.sorts)) {
      for (const { tHead, tBodies: [body] } of all(".sortable", byId(section) ?? document.head)) {
        for (const cell of tHead.rows[0].cells) cell.ariaSort = cell.cellIndex === column ? (rising ? "ascending" : "descending") : null;
        body.append(...[...body.rows].sort((a, b) => (rising ? 1 : -1) * compare(a.cells[column], b.cells[column])));
      }
    }
  }

  function sortBy(heading) {
    const rising = heading.ariaSort ? heading.ariaSort === "descending" : heading.cellIndex === 0;
    change({ sorts: { ...state.sorts, [heading.closest("section").id]: { column: heading.cellIndex, rising } } }, showSorts);
  }

  function goToMixUp({ points: [{ x, y }] }) {
    const { labels } = models[state.model].confusion;
    const isIt = ({ dataset }) => dataset.true === labels[y] && dataset.predicted === labels[x];
    all(`[data-model="${state.model}"] .mix-up`).find(isIt)?.scrollIntoView({ block: "center" });
  }

  for (const holder of all(".scene")) {
    const scene = JSON.parse(holder.textContent);
    const labelled = holder.closest(".crops") ? Object.keys(Drawing.LAYERS) : ["false", "missed"];
    holder.replaceWith(new Drawing(scene, scene.marks, { skeletons: new Map(skeletons), labelled }).element);
  }
  byId("class-shown").append(new Option("Mean over classes"), ...models[0].classes.map(({ name }) => new Option(name)));
  byId("class-shown").onchange = ({ target }) => change({ label: target.selectedIndex - 1 }, showCurves);
  byId("slider").oninput = () => change({ ...UNMOVED, level: Number(numberIn("slider").toPrecision(4)) }, showConfidence);
  byId("slider").onkeydown = step;
  byId("cut").onchange = () => change({ ...UNMOVED, level: numberIn("cut") }, showConfidence);
  byId("min-precision").onchange = byId("min-recall").onchange = ({ target }) =>
    target.reportValidity() && change({ minPrecision: numberIn("min-precision"), minRecall: numberIn("min-recall") }, showConfidence);
  byId("reset").onclick = () => change(UNMOVED, showConfidence);
  for (const button of all("[data-show]")) button.onclick = () => change({ model: Number(button.dataset.show) }, showModel);
  for (const heading of all(".sortable thead th")) {
    heading.onclick = () => sortBy(heading);
    heading.onkeydown = ({ key }) => key === "Enter" && sortBy(heading);
  }
  addEventListener("hashchange", remember);

  showCurves();
  Charts.errors();
  showSorts();
  showModel();
  byId("confusion").on("plotly_click", goToMixUp);
})();
