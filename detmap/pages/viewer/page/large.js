// One image, with the list of its boxes.
import { changed, current, go } from "./address.js";
import { counted, isForPage, make, whole } from "./elements.js";
import { outcomeOf, skeletons, study } from "./study.js";
import { Zoom } from "./zoom.js";

const MOST_IGNORED = 8;
const hidden = new Set(); // layers stay as they are from image to image
let choseIgnored = false; // until then, they are hidden where they would bury the photo
let zoomed = {}; // and the zoom, for as long as the image stays
let keys = {};

addEventListener("keydown", (event) => {
  if (document.body.dataset.screen !== "image" || !isForPage(event) || !keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
});

function layers(drawings) {
  const toggle = (layer, name) => {
    const onchange = ({ target }) => {
      hidden[target.checked ? "delete" : "add"](layer);
      choseIgnored ||= layer === "ignored";
      for (const drawing of drawings) drawing.update({ hidden });
    };
    return make("label", {}, make("input", { type: "checkbox", id: `layer-${layer}`, checked: !hidden.has(layer), onchange }), name);
  };
  return make("div", { className: "legend layers" },
    ["false", "missed", "hit", "found", "below", "ignored"].map((layer) => toggle(layer, Drawing.key(layer))),
    toggle("labels", "Names"),
    study.hasPhotos && toggle("photo", "Photo"),
  );
}

function row(mark) {
  const overlap = mark.overlap !== null && `${study.overlap} ${(Math.floor(mark.overlap * 100 + 1e-9) / 100).toFixed(2)}`;
  return make("button", { type: "button", className: `row ${mark.layer}` },
    make("span", { className: "sign", ariaHidden: "true" }, Drawing.LAYERS[mark.layer].sign),
    make("span", { className: "what" }, make("strong", {}, mark.class), " ", make("span", { className: "quiet" }, outcomeOf(mark).toLowerCase())),
    make("span", { className: "numbers" }, [mark.score !== null && `score ${Drawing.score(mark.score)}`, overlap].filter(Boolean).join(" · ")),
    make("span", { className: "quiet reason" }, mark.reason),
  );
}

// Pointing at a box or at its row lights both, and its partner. A click holds them.
function linked(pane, drawing, zoom, box) {
  const marks = new Map(drawing.marks.map((mark) => [mark.id, mark]));
  const rows = new Map(drawing.marks.filter(({ layer }) => layer !== "found").map((mark) => [mark.id, row(mark)]));
  let held = marks.get(box);
  function light(mark = held) {
    const selected = new Set(mark ? [mark.id, ...mark.named] : []);
    drawing.update({ selected });
    for (const [id, own] of rows) own.ariaPressed = String(selected.has(id));
  }
  const markAt = ({ target }) => marks.get(Number(target.closest("[data-id]")?.dataset.id));
  const reveal = () => (rows.get(held?.id) ?? rows.get(held?.partner))?.scrollIntoView({ block: "nearest", container: "nearest" });
  for (const [id, own] of rows) {
    own.onpointerenter = own.onfocus = () => light(marks.get(id));
    own.onpointerleave = own.onblur = () => light();
    own.onclick = () => {
      held = held?.id === id ? undefined : marks.get(id);
      zoom.to(held?.box ?? zoom.whole);
      light();
    };
  }
  drawing.element.onclick = (event) => {
    if (zoom.dragged > 4) return;
    held = markAt(event);
    light();
    reveal();
  };
  light();
  requestAnimationFrame(() => innerWidth > 720 && reveal());
  const leftOut = pane.hidden > 0 && make("p", { className: "note" }, `${counted(pane.hidden, "more box is", "more boxes are")} not drawn. Raise the confidence, or filter.`);
  return make("div", { className: "rows" }, leftOut, rows.size ? [...rows.values()] : make("p", { className: "note" }, "No labels and no detections."));
}

export function large(view, { scene, previous, next, rank, total, page }) {
  const ignored = Math.max(...scene.panes.map(({ marks }) => marks.filter(({ layer }) => layer === "ignored").length));
  if (!choseIgnored) hidden[ignored > MOST_IGNORED && view.outcome !== "ignored" ? "add" : "delete"]("ignored");
  const options = { skeletons, labelled: ["false", "missed", "hit", "ignored"], mostLabels: 150 };
  const drawings = scene.panes.map(({ marks }) => Object.assign(new Drawing(scene, marks, options), { hidden }));
  const zoom = new Zoom(drawings, scene.view, zoomed.image === scene.image ? zoomed.view : null, (own) => (zoomed = { image: scene.image, view: own }));
  const [owner, box] = (view.box ?? "").split("-").map(Number);
  const closed = changed({ image: null, box: null, page: page > 1 ? page : null });
  const step = (to) => () => to && current().image === view.image && go(changed(to), { replace: true });
  const [closer, further, fit] = [() => zoom.by(1.5), () => zoom.by(1 / 1.5), () => zoom.show(zoom.whole)];
  keys = { ArrowLeft: step(previous), ArrowRight: step(next), Escape: () => go(closed), "+": closer, "=": closer, "-": further, 0: fit };
  const button = (text, title, onclick, disabled) => make("button", { id: `button-${title.split(" (")[0].replace(" ", "-")}`, type: "button", className: "button", title, ariaLabel: title, onclick, disabled }, text);
  const pane = (own, at) => make("div", { className: "pane" },
    make("h3", {}, study.models[own.model].name, make("span", { className: "quiet" }, ` ${view.class ? `${view.class}: ` : ""}${whole(own.counts.tp)} found, ${whole(own.counts.fp)} false, ${whole(own.counts.fn)} missed`)),
    drawings[at].element,
    linked(own, drawings[at], zoom, own.model === owner ? box : undefined),
  );
  return make("div", { id: "large", className: scene.panes.length > 1 ? "paired" : "" },
    make("div", { className: "summary" },
      make("a", { id: "close", className: "button", href: closed, title: "Esc" }, "✕ Close"),
      make("span", { className: "pager" },
        button("←", "Previous (left arrow)", keys.ArrowLeft, !previous),
        rank < 0 ? "not in the selection" : `${whole(rank + 1)} of ${whole(total)}`,
        button("→", "Next (right arrow)", keys.ArrowRight, !next),
      ),
      make("h2", {}, scene.name),
      make("span", { className: "pager zoom" }, button("−", "Zoom out (-)", further), button("+", "Zoom in (+)", closer), button("Fit", "Fit (0)", fit)),
    ),
    layers(drawings),
    make("div", { className: "panes" }, scene.panes.map(pane)),
  );
}
