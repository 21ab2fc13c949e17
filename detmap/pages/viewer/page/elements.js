// Small parts that the viewer's pages are made of.
export const { make, byId, all, whole } = Dom;
export const decimal = (value) => (Number.isFinite(value) ? value.toFixed(3) : "–");
export const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;
export const field = (name, ...inputs) => make("label", { className: "field" }, make("span", {}, name), make("span", { className: "inputs" }, inputs));

// Each choice is a value and its text.
export function offer(select, choices, chosen) {
  const key = JSON.stringify(choices);
  if (select.offered !== key) select.replaceChildren(...choices.map(([value, text]) => new Option(text, value)));
  select.offered = key;
  select.value = chosen ?? "";
}

// Whether a key was pressed for the page, and not for a field or the browser.
export const isForPage = (event) => !(event.target.matches?.("input:not([type=checkbox]), select") || event.altKey || event.ctrlKey || event.metaKey);
