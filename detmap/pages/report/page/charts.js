"use strict";
// The report's charts. A model has one colour in all of them.
const Charts = (() => {
  const { models, names } = JSON.parse(document.getElementById("data").textContent);
  const COLOURS = ["#0067a5", "#c25400", "#00805d", "#a8487f", "#8a6d00", "#5b4b9e"]; // as in report.css
  const RECALLS = Array.from({ length: 101 }, (_, step) => step / 100);
  const UNIT = [-0.02, 1.02];
  const MOST_POINTS = 1000;

  // Plotly reads some tags in its labels. Users' names must stay text.
  const text = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const colour = (at) => COLOURS[at % COLOURS.length];
  const axis = (title, more) => ({
    title: { text: title, standoff: 8 }, gridcolor: "#eef1f4", zeroline: false, fixedrange: true, automargin: true, ...more,
  });
  const perModel = (trace) => models.map((model, at) => ({ name: text(names[at]), line: { color: colour(at) }, ...trace(model, at) }));

  function draw(id, traces, layout) {
    const usual = {
      margin: { l: 10, r: 10, t: 10, b: 10 },
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1c2430" },
      showlegend: models.length > 1,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    };
    Plotly.react(id, traces, { ...usual, ...layout }, { displayModeBar: false, responsive: true });
  }

  // Plotly draws for the screen's width. With a viewBox, a chart shrinks to the paper's.
  addEventListener("beforeprint", () => {
    for (const svg of document.querySelectorAll(".main-svg")) {
      svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
    }
  });
  addEventListener("afterprint", () => {
    for (const svg of document.querySelectorAll(".main-svg")) svg.removeAttribute("viewBox");
  });

  // `label` is a class's place, or -1 for the mean.
  function curves(label) {
    const precision = (model) => (label < 0 ? model.meanPrecision : model.classes[label]?.precision);
    draw("precision-recall", perModel((model) => ({ x: RECALLS, y: precision(model), mode: "lines" })), {
      xaxis: axis("Recall", { range: UNIT }), yaxis: axis("Precision", { range: UNIT }),
    });
    const ap = (model) => (label < 0 ? model.byIou.ap : model.classes[label]?.ap);
    draw("by-iou", perModel((model) => ({ x: model.byIou.iou, y: ap(model), mode: "lines+markers" })), {
      xaxis: axis(`${models[0].overlap} threshold`), yaxis: axis("AP", { range: UNIT }),
    });
  }

  function confidence(shown, level) {
    const { slider } = models[shown];
    const step = Math.ceil(slider.confidence.length / MOST_POINTS);
    const points = [...slider.confidence.keys()].filter((at) => at % step === 0 || slider.confidence.length - at < 50);
    const traces = [["Precision", "solid"], ["Recall", "dash"], ["F1", "dot"]].map(([name, dash]) => ({
      name, mode: "lines", line: { color: colour(shown), dash, shape: "vh" },
      x: points.map((at) => slider.confidence[at]),
      y: points.map((at) => Threshold.figures(slider, at)[name.toLowerCase()]),
    }));
    draw("by-confidence", traces, {
      showlegend: true, hovermode: "x unified",
      xaxis: axis("Confidence", { hoverformat: ".3f", range: slider.range }), yaxis: axis("", { range: UNIT, hoverformat: ".3f" }),
      shapes: [{ type: "line", x0: level, x1: level, y0: 0, y1: 1, yref: "paper", line: { color: "#1c2430", width: 1 } }],
    });
  }

  function errors() {
    const kinds = models[0].errors.toSorted((a, b) => b.cost - a.cost).map(({ kind }) => kind);
    const bars = (model, at) => ({
      type: "bar", orientation: "h", y: model.errors.map(({ kind }) => kind), x: model.errors.map(({ cost }) => cost), marker: { color: colour(at) },
    });
    draw("costs", perModel(bars), {
      xaxis: axis(`${models[0].metric} lost`, { hoverformat: ".4f", rangemode: "nonnegative" }),
      yaxis: axis("", { categoryarray: kinds, autorange: "reversed", ticksuffix: "  " }),
    });
    if (!models[0].bins) return;
    const reliable = ({ bins }) => ({
      x: bins.map(({ score }) => score), y: bins.map(({ precision }) => precision), mode: "lines+markers",
      text: bins.map(({ detections }) => `${detections.toLocaleString("en")} detections`),
    });
    draw("reliability", perModel(reliable), {
      xaxis: axis("Mean score", { range: UNIT, hoverformat: ".3f" }), yaxis: axis("Precision", { range: UNIT, hoverformat: ".3f" }),
      shapes: [{ type: "line", x0: 0, y0: 0, x1: 1, y1: 1, layer: "below", line: { color: "#a5aeb9", dash: "dash", width: 1 } }],
      annotations: models.some(({ bins }) => bins.length) ? [] : [{ x: 0.5, y: 0.8, text: "Needs scores from 0 to 1", showarrow: false }],
    });
  }

  return { curves, confidence, errors };
})();
