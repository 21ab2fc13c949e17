// A page of images, or of crops of single boxes.
import { changed, encode, only } from "./address.js";
import { counted, make, whole } from "./elements.js";
import { outcomeOf, skeletons, study } from "./study.js";

const tally = ({ tp, fp, fn }) => `${whole(tp)} found, ${whole(fp)} false, ${whole(fn)} missed`;

// A crop's first mark is what that model makes of the box. Each caption stands under its own model.
function crop(scene, { model, marks }) {
  const [subject] = marks;
  const title = subject ? `${outcomeOf(subject)}: ${subject.class}` : "No detection here";
  const { element } = new Drawing(scene, marks, { skeletons, labelled: Object.keys(Drawing.LAYERS), mostLabels: 5 });
  const name = scene.panes.length > 1 && study.models[model].name;
  return make("div", {},
    element,
    make("p", { title: `${title}. ${subject?.reason ?? ""}` }, make(model === scene.owner ? "strong" : "span", {}, title)),
    name && make("p", { className: "quiet", title: name }, name),
  );
}

function wholeImage(view, scene, { model, marks, counts }) {
  const labelled = ["false", "missed", ...(view.outcome === "hit" ? ["hit"] : [])];
  const { element } = new Drawing(scene, marks, { skeletons, labelled, mostLabels: 5, scores: false });
  const words = [scene.panes.length > 1 && study.models[model].name, view.class, tally(counts)].filter(Boolean).join(": ");
  return make("div", {}, element, make("p", { className: "quiet", title: words }, words));
}

function tile(view, scene) {
  const isCrop = "owner" in scene;
  const panes = scene.panes.map((pane) => (isCrop ? crop(scene, pane) : wholeImage(view, scene, pane)));
  const name = isCrop ? scene.name : [make("strong", {}, scene.name), scene.rankedBy && ` · ${scene.rankedBy}`];
  const href = changed({ show: view.show, page: view.page, image: scene.image, box: scene.box });
  return make("a", { id: `tile-${scene.box ?? scene.image}`, className: "tile", href },
    make("div", { className: "panes" }, panes),
    make("p", { className: isCrop ? "quiet" : "", title: scene.name }, name),
  );
}

export function tiles(view, scenes) {
  const paired = scenes[0]?.panes.length > 1 ? " paired" : "";
  return make("div", { className: `tiles ${view.show}${paired}` }, scenes.map((scene) => tile(view, scene)));
}

export function pager({ page, pages }) {
  const step = (text, to) => (to >= 1 && to <= pages ? make("a", { className: "button", href: changed({ page: to }) }, text) : make("button", { type: "button", className: "button", disabled: true }, text));
  return pages > 1 && make("nav", { className: "pager", ariaLabel: "Pages of the gallery" }, step("← Previous", page - 1), `Page ${whole(page)} of ${whole(pages)}`, step("Next →", page + 1));
}

export function gallery(view, answer) {
  const boxes = counted(answer.boxes, "box", "boxes");
  const summary = view.show === "boxes" ? `${boxes} in ${counted(answer.imagesWithBoxes, "image")}` : `${counted(answer.images, "image")} with ${boxes}`;
  const cleared = only({ show: view.show, sort: view.sort });
  const layers = ["false", "missed", "hit", ...(view.show === "boxes" ? ["found", "below"] : []), "ignored"];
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
