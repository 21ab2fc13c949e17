import { ask, changed, current, only } from "./address.js";
import { showControls } from "./controls.js";
import { byId, counted, make } from "./elements.js";
import { showFilters } from "./filters.js";
import { gallery } from "./gallery.js";
import { large } from "./large.js";
import { overview } from "./overview.js";
import { keepPlace } from "./place.js";
import { review } from "./review.js";
import { study } from "./study.js";
import { totals } from "./totals.js";

const TABS = { overview: "Overview", images: "Images", boxes: "Boxes", ...(study.canAudit && { labels: "Labels" }) };
const SCREENS = { overview, gallery, image: large, labels: review };
const GALLERIES = ["images", "boxes"];
let busy = false;

function showTabs(shown) {
  const tab = ([show, name]) => {
    const keepsFilters = GALLERIES.includes(show) && GALLERIES.includes(shown);
    const href = keepsFilters ? changed({ show, image: null, box: null }) : only(show === "overview" ? {} : { show });
    return make("a", { href, ariaCurrent: show === shown ? "page" : null }, name);
  };
  byId("tabs").replaceChildren(...Object.entries(TABS).map(tab));
}

async function render() {
  const view = { show: "overview", ...current() };
  const screen = "image" in view ? "image" : GALLERIES.includes(view.show) || !(view.show in TABS) ? "gallery" : view.show;
  const answer = await ask(screen, view);
  const restorePlace = keepPlace(view);
  showTabs(view.show);
  document.body.dataset.screen = screen;
  if (answer.totals) {
    showControls(view, answer.totals);
    byId("totals").replaceChildren(totals(view, answer.totals));
  }
  showFilters(screen === "gallery" && view, answer);
  Drawing.release(byId("content"));
  byId("content").replaceChildren(SCREENS[screen](view, answer));
  restorePlace();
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
