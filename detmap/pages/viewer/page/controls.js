// The models, the confidence and the IoU. They are made once, so that a slider keeps its grip.
import { changed, current, go } from "./address.js";
import { byId, field, make, offer } from "./elements.js";
import { study } from "./study.js";

const IOU_STOPS = Array.from({ length: 19 }, (_, step) => (step + 1) / 20);

// A field's own arrows would step by 1, so they go from stop to stop, as the slider's do.
function dial(key, name, limits) {
  const slider = make("input", { type: "range", id: `${key}-slider`, ariaLabel: `${name} slider`, min: 0 });
  const number = make("input", { type: "number", id: key, ariaLabel: name, step: "any", ...limits });
  let stops = [];
  let sliding = false; // a drag is one step of the history
  slider.oninput = () => {
    number.value = stops[slider.value];
    go(changed({ [key]: number.value }), { replace: sliding });
    sliding = true;
  };
  slider.onchange = () => (sliding = false);
  number.onchange = () => number.reportValidity() && go(changed({ [key]: number.value }));
  number.onkeydown = (event) => {
    const value = number.valueAsNumber;
    const next = { ArrowUp: stops.find((stop) => stop > value), ArrowDown: stops.findLast((stop) => stop < value) };
    if (!(event.key in next)) return;
    event.preventDefault();
    number.value = next[event.key] ?? value;
    number.onchange();
  };
  function show(value, levels) {
    if (sliding) return;
    stops = levels;
    slider.max = stops.length - 1;
    slider.value = stops.findLastIndex((stop) => stop <= value);
    number.value = value === null ? "" : Number(value.toPrecision(6));
  }
  return { show, element: field(name, slider, number) };
}

const confidence = dial("confidence", "Confidence", { placeholder: "per class" });
const otherConfidence = dial("against_confidence", "Its confidence", { placeholder: "per class" });
const iou = dial("iou", study.overlap, { min: 0.01, max: 1 });
const reset = make("a", { id: "reset", title: "Go back to the confidence and overlap that the viewer started with" }, "Reset");
const [model, against] = ["model", "against"].map((id) => make("select", { id }));
model.onchange = () => {
  const view = current();
  const swapped = { against: model.shown, confidence: view.against_confidence, against_confidence: view.confidence };
  go(changed({ model: model.value, box: null, ...(against.value === model.value ? swapped : { against: against.value, confidence: null }) }));
};
against.onchange = () => go(changed({ against: against.value, against_confidence: null, box: null, ...(against.value < 0 && { change: null }) }));
const several = study.models.length > 1;
const fields = several ? [field("Model", model), confidence.element, field("Beside", against), otherConfidence.element] : [confidence.element];
confidence.element.hidden = !study.hasScores;
byId("controls").append(...fields, iou.element, reset);
byId("controls").classList.toggle("several", several);

export function showControls(view, totals) {
  const own = totals.at(-1);
  const names = study.models.map(({ name }, at) => [at, name]);
  model.shown = own.model;
  offer(model, names, own.model);
  offer(against, [[-1, "nothing"], ...names.filter(([at]) => at !== own.model)], totals.length > 1 ? totals[0].model : -1);
  confidence.show(own.confidence, study.models[own.model].stops);
  otherConfidence.element.hidden = totals.length < 2 || !study.hasScores;
  otherConfidence.show(totals[0].confidence, study.models[totals[0].model].stops);
  iou.show(own.iou, IOU_STOPS);
  reset.href = changed({ confidence: null, against_confidence: null, iou: null });
  reset.hidden = !("confidence" in view || "against_confidence" in view || "iou" in view);
}
