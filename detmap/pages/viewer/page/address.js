// The address holds the whole view, so Back and shared links work.
const SETTING = ["model", "against", "confidence", "against_confidence", "iou"];

export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function encode(view) {
  return String(new URLSearchParams(Object.entries(view).filter(([, value]) => (value ?? "") !== "")));
}

// This view, with some changes.
export const changed = (changes) => `#${encode({ ...current(), page: null, ...changes })}`;

// A view with only these filters, for the same models, confidence and IoU.
export function only(filters) {
  const view = current();
  return `#${encode({ ...Object.fromEntries(SETTING.map((key) => [key, view[key]])), ...filters })}`;
}

export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("hashchange"));
}

export async function ask(what, view = {}, method = "GET") {
  const reply = await fetch(`api/${what}?${encode(view)}`, { method }).catch(() => {
    throw new Error("the viewer has stopped. Start it again, and reload this page.");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}
