// The models, the confidence and the IoU. They are made once, so that a slider keeps its grip.
import { changed, go } from "./address.js";
import { byId, field, make, offer } from "./dom.js";
import { study } from "./study.js";

const IOU_STOPS = Array.from({ length: 19 }, (_, step) => (step + 1) / 20);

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
const iou = dial("iou", study.overlap, { min: 0.01, max: 1 });
const reset = make("a", { id: "reset", title: "Go back to the confidence and overlap that the viewer started with" }, "Reset");
const [model, against] = ["model", "against"].map((id) => make("select", { id }));
model.onchange = () => {
  const other = against.value === model.value ? model.shown : against.value;
  go(changed({ model: model.value, against: other, box: null }));
};
against.onchange = () => go(changed({ against: against.value, box: null, ...(against.value < 0 && { change: null }) }));
if (study.models.length > 1) byId("controls").append(field("Model", model), field("Beside", against));
byId("controls").append(confidence.element, iou.element, reset);

export function showControls(view, totals) {
  const own = totals.at(-1);
  const names = study.models.map(({ name }, at) => [at, name]);
  offer(model, names, (model.shown = own.model));
  offer(against, [[-1, "nothing"], ...names.filter(([at]) => at !== own.model)], totals.length > 1 ? totals[0].model : -1);
  confidence.show(own.confidence, study.models[own.model].stops);
  iou.show(own.iou, IOU_STOPS);
  reset.href = changed({ confidence: null, iou: null });
  reset.hidden = !("confidence" in view || "iou" in view);
}
