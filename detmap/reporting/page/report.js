"use strict";
(() => {
  const byId = (id) => document.getElementById(id);
  const models = JSON.parse(byId("data").textContent);
  const COLOURS = ["#0067a5", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];
  const RECALLS = Array.from({ length: 101 }, (_, step) => step / 100);
  const UNIT = [-0.02, 1.02];
  let shown = 0;

  // Plotly reads some tags in its labels. Users' names must stay text.
  const label = (text, most = 30) =>
    (text.length > most ? `${text.slice(0, most / 3)}…${text.slice((-2 * most) / 3)}` : text)
      .replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const colour = (at) => COLOURS[at % COLOURS.length];
  const axis = (text, more) => ({
    title: { text, standoff: 8 }, gridcolor: "#eef1f4", zeroline: false, fixedrange: true, automargin: true, ...more,
  });
  const perModel = (trace) =>
    models.map((model, at) => ({ name: label(model.name, 48), line: { color: colour(at) }, ...trace(model, at) }));

  function draw(id, traces, layout) {
    const usual = {
      margin: { l: 10, r: 10, t: 10, b: 10 },
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1c2430" },
      showlegend: models.length > 1,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    };
    Plotly.react(id, traces, { ...usual, ...layout }, { displayModeBar: false, responsive: true });
  }

  function drawCurves() {
    const at = byId("class-shown").selectedIndex - 1;
    const curve = (model) => (at < 0 ? model.meanPrecision : model.classes[at]?.precision);
    draw("precision-recall", perModel((model) => ({ x: RECALLS, y: curve(model), mode: "lines" })), {
      xaxis: axis("Recall", { range: UNIT }), yaxis: axis("Precision", { range: UNIT }),
    });
  }

  function ratesAt({ hits, kept, objects }, at) {
    const [tp, all] = [hits[at], kept[at]];
    return { precision: all ? tp / all : null, recall: tp / objects, f1: (2 * tp) / (all + objects) };
  }

  function slide() {
    const { slider } = models[shown];
    const gaps = slider.confidence.map((level) => Math.abs(level - byId("slider").valueAsNumber));
    const at = gaps.indexOf(Math.min(...gaps));
    const [level, tp] = [slider.confidence[at], slider.hits[at]];
    byId("cut").textContent = level.toFixed(3);
    for (const [id, rate] of Object.entries(ratesAt(slider, at))) byId(id).textContent = rate?.toFixed(3) ?? "-";
    const counts = { tp, fp: slider.kept[at] - tp, fn: slider.objects - tp };
    for (const [id, count] of Object.entries(counts)) byId(id).textContent = count.toLocaleString("en");
    Plotly.relayout("by-confidence", {
      shapes: [{ type: "line", x0: level, x1: level, y0: 0, y1: 1, yref: "paper", line: { color: "#1c2430", width: 1 } }],
    });
  }

  function resetSlider() {
    const { confidence, chosen } = models[shown].slider;
    Object.assign(byId("slider"), { min: confidence[0], max: confidence.at(-1), value: chosen });
    slide();
  }

  function drawConfidence({ slider }) {
    const rates = slider.confidence.map((_, at) => ratesAt(slider, at));
    const traces = ["Precision", "Recall", "F1"].map((name, at) => ({
      name, x: slider.confidence, y: rates.map((own) => own[name.toLowerCase()]), mode: "lines",
      line: { color: ["#5b4b9e", "#009e73", "#5b6675"][at], dash: at === 2 ? "dot" : "solid" },
    }));
    draw("by-confidence", traces, {
      showlegend: true, hovermode: "x unified",
      xaxis: axis("Confidence", { hoverformat: ".3f" }), yaxis: axis("", { range: UNIT, hoverformat: ".3f" }),
    });
  }

  function drawConfusion({ confusion: { labels, matrix } }) {
    const places = labels.map((_, at) => at);
    const names = labels.map((name) => label(name, 18));
    const ticks = { tickvals: places, ticktext: names, showgrid: false, ticks: "" };
    const shares = matrix.map((row) => {
      const total = row.reduce((sum, count) => sum + count);
      return row.map((count) => (count ? Math.sqrt(count / total) : 0));
    });
    const annotations = places.flatMap((y) => places.filter((x) => matrix[y][x]).map((x) => ({
      x, y, text: String(matrix[y][x]), showarrow: false, font: { size: 11, color: shares[y][x] > 0.7 ? "#fff" : "#1c2430" },
    })));
    Object.assign(byId("confusion").style, {
      height: `${Math.max(340, 130 + 30 * labels.length)}px`, minWidth: `${130 + 30 * labels.length}px`,
    });
    const heat = {
      type: "heatmap", z: shares, zmin: 0, zmax: 1, xgap: 2, ygap: 2, showscale: false,
      colorscale: [[0, "#f5f7f9"], [1, COLOURS[0]]], hoverinfo: "text",
      hovertext: matrix.map((row, y) => row.map((count, x) => `${label(labels[y], 60)} as ${label(labels[x], 60)}: ${count}`)),
    };
    draw("confusion", [heat], {
      annotations, showlegend: false,
      xaxis: axis("Predicted", { ...ticks, tickangle: -40 }), yaxis: axis("True", { ...ticks, autorange: "reversed" }),
    });
  }

  function show(at) {
    shown = at;
    for (const part of document.querySelectorAll("[data-model]")) part.hidden = Number(part.dataset.model) !== at;
    for (const button of document.querySelectorAll("[data-show]")) button.ariaPressed = String(Number(button.dataset.show) === at);
    drawConfidence(models[at]);
    drawConfusion(models[at]);
    resetSlider();
  }

  function sortBy(heading) {
    const rising = heading.ariaSort ? heading.ariaSort === "descending" : heading.cellIndex === 0;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = rising ? "ascending" : "descending";
    const body = heading.closest("table").tBodies[0];
    const compare = (one, other) =>
      "value" in one.dataset
        ? one.dataset.value - other.dataset.value
        : one.textContent.localeCompare(other.textContent, undefined, { numeric: true });
    const column = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => (rising ? 1 : -1) * compare(a.cells[column], b.cells[column])));
  }

  byId("class-shown").append(new Option("Mean over classes"), ...models[0].classes.map(({ name }) => new Option(name)));
  byId("class-shown").addEventListener("change", drawCurves);
  byId("slider").addEventListener("input", slide);
  byId("reset").addEventListener("click", resetSlider);
  for (const button of document.querySelectorAll("[data-show]")) button.addEventListener("click", () => show(Number(button.dataset.show)));
  for (const heading of document.querySelectorAll(".sortable thead th")) heading.addEventListener("click", () => sortBy(heading));

  drawCurves();
  draw("by-iou", perModel(({ byIou }) => ({ x: byIou.iou, y: byIou.ap, mode: "lines+markers" })), {
    xaxis: axis(`${models[0].overlap} threshold`), yaxis: axis("AP", { range: UNIT }),
  });
  const kinds = models[0].errors.toSorted((a, b) => b.cost - a.cost).map(({ kind }) => kind);
  const bars = ({ errors }, at) => ({
    type: "bar", orientation: "h", y: errors.map(({ kind }) => kind), x: errors.map(({ cost }) => cost), marker: { color: colour(at) },
  });
  draw("costs", perModel(bars), {
    xaxis: axis("AP lost", { hoverformat: ".4f", rangemode: "nonnegative" }),
    yaxis: axis("", { categoryarray: kinds, autorange: "reversed", ticksuffix: "  " }),
  });
  const reliable = ({ bins }) => ({
    x: bins.map(({ score }) => score), y: bins.map(({ precision }) => precision), mode: "lines+markers",
    text: bins.map(({ detections }) => `${detections.toLocaleString("en")} detections`),
  });
  draw("reliability", perModel(reliable), {
    xaxis: axis("Mean score", { range: UNIT, hoverformat: ".3f" }), yaxis: axis("Precision", { range: UNIT, hoverformat: ".3f" }),
    shapes: [{ type: "line", x0: 0, y0: 0, x1: 1, y1: 1, layer: "below", line: { color: "#a5aeb9", dash: "dash", width: 1 } }],
    annotations: models.some(({ bins }) => bins.length) ? [] : [{ x: 0.5, y: 0.8, text: "Needs scores from 0 to 1", showarrow: false }],
  });
  show(Number(document.body.dataset.best));
})();
