import { ask, changed, current, only } from "./address.js";
import { showControls } from "./controls.js";
import { byId, counted, make } from "./dom.js";
import { showFilters } from "./filters.js";
import { gallery } from "./gallery.js";
import { large } from "./large.js";
import { overview } from "./overview.js";
import { study } from "./study.js";
import { totals } from "./totals.js";

const TABS = { overview: "Overview", images: "Images", boxes: "Boxes" };
const SCREENS = { overview, gallery, image: large };
const scrolls = new Map(); // by the place, whatever the confidence and IoU
let place = null;
let busy = false;

function showTabs(shown) {
  const tab = ([show, name]) => {
    const href = show === "overview" ? only({}) : changed({ show, image: null, box: null });
    return make("a", { href, ariaCurrent: show === shown ? "page" : null }, name);
  };
  byId("tabs").replaceChildren(...Object.entries(TABS).map(tab));
}

async function render() {
  const view = { show: "overview", ...current() };
  const screen = "image" in view ? "image" : view.show === "overview" ? "overview" : "gallery";
  showTabs(view.show);
  const answer = await ask(screen, view);
  scrolls.set(place, scrollY);
  showControls(view, answer.totals);
  showFilters(screen === "gallery" && view, answer);
  document.body.dataset.screen = screen;
  byId("totals").replaceChildren(totals(answer.totals));
  Drawing.release(byId("content"));
  byId("content").replaceChildren(SCREENS[screen](view, answer));
  place = JSON.stringify({ ...view, confidence: null, iou: null });
  scrollTo(0, scrolls.get(place) ?? 0);
}

// One request at a time, and then the latest view: a slider can outrun the server.
async function follow() {
  if (busy) return;
  busy = true;
  document.body.ariaBusy = "true";
  for (let shown = null; shown !== location.hash; ) {
    shown = location.hash;
    try {
      await render();
      byId("problem").hidden = true;
    } catch (error) {
      byId("problem").replaceChildren(`This view cannot be shown: ${error.message} `, make("a", { href: "#" }, "Go to the overview."));
      byId("problem").hidden = false;
      byId("content").replaceChildren();
    }
  }
  busy = false;
  document.body.ariaBusy = "false";
}

document.title = `detmap: ${study.models.map(({ name }) => name).join(", ")}`;
byId("subject").append([study.truth, counted(study.images, "image"), `${study.protocol} protocol`].filter(Boolean).join(" · "));
history.scrollRestoration = "manual";
addEventListener("hashchange", follow);
follow();
