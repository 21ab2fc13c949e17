// The reader's place, which outlasts drawing the page again: how far it is scrolled, and what has the focus.
import { all, byId } from "./elements.js";

const FOCUSABLE = "a[href], button:not(:disabled), input, select, summary, [tabindex]";
const DIALS = ["confidence", "against_confidence", "iou"];
const scrolls = new Map();
/** @type {{view: any, key: string}} */
let last = { view: {}, key: "" };

function keyOf(view) {
  const entries = Object.entries(view).filter(([name, value]) => !DIALS.includes(name) && !(name === "page" && value === "1"));
  return JSON.stringify(entries.sort());
}

// Call this before the page changes, and what it returns afterwards.
export function keepPlace(view) {
  const before = last;
  const focused = document.activeElement;
  const part = ["content", "totals", "tabs"].map(byId).find((own) => own.contains(focused));
  const at = part && all(FOCUSABLE, part).indexOf(focused);
  scrolls.set(before.key, scrollY);
  last = { view, key: keyOf(view) };
  const isSame = before.key === last.key;

  return () => {
    scrollTo(0, scrolls.get(last.key) ?? 0);
    const wasOpen = "image" in before.view && !("image" in view) && byId(`tile-${before.view.box ?? before.view.image}`);
    if (wasOpen) {
      wasOpen.focus({ preventScroll: true });
      wasOpen.scrollIntoView({ block: "nearest" });
    } else if (part && !focused.isConnected) {
      const twin = focused.id ? byId(focused.id) : (isSame || part.id !== "content") && all(FOCUSABLE, part)[at];
      const turnedPage = before.view.page !== view.page;
      const start = byId("content").querySelector("#close, .tile") ?? byId("content");
      (twin && !twin.disabled && !turnedPage ? twin : start).focus({ preventScroll: true });
    }
  };
}
