// A page of images, or of crops of single boxes.
import { changed, encode, only } from "./address.js";
import { counted, make, whole } from "./dom.js";
import { outcomeOf, skeletons, study } from "./study.js";

const tally = ({ tp, fp, fn }) => `${whole(tp)} found, ${whole(fp)} false, ${whole(fn)} missed`;

function tile(view, scene) {
  const { subject, panes } = scene;
  const pane = ({ model, marks, counts }) => {
    const shown = subject ? marks : marks.filter(({ layer }) => layer !== "found");
    const labelled = subject ? Object.keys(Drawing.LAYERS) : ["false", "missed", ...(view.outcome === "hit" ? ["hit"] : [])];
    const words = [panes.length > 1 && study.models[model].name, counts && tally(counts)].filter(Boolean).join(": ");
    const { element } = new Drawing(scene, shown, { skeletons, labelled, mostLabels: 5, scores: Boolean(subject) });
    return make("div", {}, element, words && make("p", { className: "quiet", title: words }, words));
  };
  const suspicion = "suspicion" in scene && make("span", { className: "quiet" }, ` Suspicion ${scene.suspicion.toFixed(2)}`);
  const title = subject ? `${outcomeOf(subject)}: ${subject.class}` : scene.name;
  return make("a", { className: "tile", href: changed({ show: view.show, image: scene.image, box: scene.box }) },
    make("div", { className: "panes" }, panes.map(pane)),
    make("p", { title }, make("strong", {}, title), suspicion),
    subject && make("p", { className: "quiet", title: scene.name }, scene.name),
  );
}

export function tiles(view, scenes) {
  const paired = scenes[0]?.panes.length > 1 ? " paired" : "";
  return make("div", { className: `tiles ${view.show}${paired}` }, scenes.map((scene) => tile(view, scene)));
}

function pager({ page, pages }) {
  const step = (text, to) => (to >= 1 && to <= pages ? make("a", { className: "button", href: changed({ page: to }) }, text) : make("span", { className: "button off" }, text));
  return pages > 1 && make("nav", { className: "pager", ariaLabel: "Pages of the gallery" }, step("← Previous", page - 1), `Page ${whole(page)} of ${whole(pages)}`, step("Next →", page + 1));
}

export function gallery(view, answer) {
  const boxes = counted(answer.boxes, "box", "boxes");
  const summary = view.show === "boxes" ? `${boxes} in ${counted(answer.imagesWithBoxes, "image")}` : `${counted(answer.images, "image")} with ${boxes}`;
  const cleared = only({ show: view.show, sort: view.sort });
  const layers = ["false", "missed", "hit", ...(view.show === "boxes" ? ["found"] : []), "ignored"];
  return make("div", {},
    make("div", { className: "summary" },
      make("h2", { id: "summary" }, summary),
      cleared.length < changed({}).length && make("a", { href: cleared }, "Clear filters"),
      make("span", { className: "legend" }, layers.map(Drawing.key)),
      make("a", { id: "export", className: "button", href: `api/selection.csv?${encode(view)}`, download: "selection.csv" }, "Export CSV"),
    ),
    !study.hasPhotos && make("p", { className: "note" }, "To see the photos, start the viewer with --images and their folder."),
    answer.tiles.length ? tiles(view, answer.tiles) : make("p", { className: "empty" }, "Nothing fits these filters at this confidence."),
    pager(answer),
  );
}
