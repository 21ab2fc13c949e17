"use strict";
// The report's controls. All of them and all charts follow one state, which outlasts Back.
(() => {
  const { all, byId } = Dom;
  const { models, skeletons } = JSON.parse(byId("data").textContent);
  const hasScores = "slider" in models[0];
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
    const choice = aimed ? Threshold.meeting(slider, state.minPrecision, state.minRecall) : { level: null, met: false };
    level = aimed ? choice.level : (state.level ?? slider.chosen);
    const at = Threshold.placeOf(slider, level);
    // Between two points the counts are known only if every score is a point.
    if (!slider.everyScore) level = slider.confidence[at] ?? level;
    Object.assign(byId("slider"), { min: slider.range[0], max: slider.range[1], value: level });
    for (const [id, value] of [["cut", level], ["min-precision", state.minPrecision], ["min-recall", state.minRecall]]) {
      const isBeingTyped = id !== "cut" && byId(id) === document.activeElement;
      if (numberIn(id) !== value && !isBeingTyped) byId(id).value = value ?? "";
    }
    const isOutOfRange = ["min-precision", "min-recall"].some((id) => numberIn(id) < 0 || numberIn(id) > 1);
    const verdict = choice.met ? "Met." : "No confidence meets that. This is the closest.";
    byId("verdict").textContent = isOutOfRange ? "Give a number from 0 to 1." : aimed ? verdict : "";
    for (const [id, value] of Object.entries(Threshold.figures(slider, at))) {
      byId(id).textContent = ["tp", "fp", "fn"].includes(id) ? value.toLocaleString("en") : (value?.toFixed(3) ?? "-");
    }
    Charts.confidence(state.model, level);
  }

  // An arrow key goes to the next score, however close that is.
  function step(event) {
    const direction = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    if (!direction || (event.target.id === "cut" && ["ArrowLeft", "ArrowRight"].includes(event.key))) return;
    event.preventDefault();
    const { confidence } = models[state.model].slider;
    const next = direction > 0 ? confidence.find((own) => own > level) : confidence.findLast((own) => own < level);
    change({ ...UNMOVED, level: next ?? level }, showConfidence);
  }

  function showModel() {
    for (const part of all("[data-model]")) part.hidden = Number(part.dataset.model) !== state.model;
    for (const button of all("[data-show]")) button.ariaPressed = String(Number(button.dataset.show) === state.model);
    if (hasScores) showConfidence();
  }

  function showCurves() {
    byId("class-shown").selectedIndex = state.label + 1;
    Charts.curves(state.label);
  }

  // Each gives its table's rows in the order of a sort. The tables of one section share that.
  const sortables = all(".sortable").map((table) => {
    const section = table.closest("section").id;
    const valueIn = (cell) => ("value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent);
    const rows = [...table.tBodies[0].rows].map((element) => ({ element, values: [...element.cells].map(valueIn) }));
    const inOrder = Sorting.attach(table, rows, (sort) => change({ sorts: { ...state.sorts, [section]: sort } }, showSorts));
    return { table, section, inOrder };
  });

  function showSorts() {
    for (const { table, section, inOrder } of sortables) table.tBodies[0].append(...inOrder(state.sorts[section]).map(({ element }) => element));
  }

  // A target that is half typed or out of range is no target.
  function aim() {
    const target = (id) => (numberIn(id) >= 0 && numberIn(id) <= 1 ? numberIn(id) : null);
    change({ level, minPrecision: target("min-precision"), minRecall: target("min-recall") }, showConfidence);
  }

  function startCurves() {
    byId("class-shown").append(new Option("Mean over classes"), ...models[0].classes.map(({ name }) => new Option(name)));
    byId("class-shown").onchange = ({ target }) => change({ label: target.selectedIndex - 1 }, showCurves);
    byId("slider").oninput = () => change({ ...UNMOVED, level: Number(numberIn("slider").toPrecision(4)) }, showConfidence);
    for (const id of ["slider", "cut"]) byId(id).addEventListener("keydown", step);
    byId("cut").onchange = () => change({ ...UNMOVED, level: numberIn("cut") }, showConfidence);
    for (const id of ["min-precision", "min-recall"]) byId(id).addEventListener("input", aim);
    byId("reset").onclick = () => change(UNMOVED, showConfidence);
    showCurves();
  }

  for (const holder of all("[data-matrix]")) {
    const at = Number(holder.dataset.matrix);
    const crops = all(`[data-model="${at}"] .mix-up`);
    const addressOf = (truth, predicted) => {
      const own = crops.find(({ dataset }) => dataset.true === truth && dataset.predicted === predicted);
      return own && `#${own.id}`;
    };
    holder.replaceWith(Matrix.of(models[at].confusion, addressOf));
  }
  for (const holder of all(".scene")) {
    const scene = JSON.parse(holder.textContent);
    const labelled = holder.closest(".crops") ? Object.keys(Drawing.LAYERS) : ["false", "missed"];
    holder.replaceWith(new Drawing(scene, scene.marks, { skeletons: new Map(skeletons), labelled, mostLabels: 100, scores: labelled.length > 2 }).element);
  }
  for (const own of all("[data-show], [data-about]")) {
    own.addEventListener("click", () => change({ model: Number(own.dataset.show ?? own.dataset.about) }, showModel));
  }
  addEventListener("hashchange", remember);

  if (hasScores) startCurves();
  Charts.errors();
  showSorts();
  showModel();
})();
