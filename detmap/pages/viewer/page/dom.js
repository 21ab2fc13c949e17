// Text is only ever added as text, so a name that holds markup stays a name.
export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

export const byId = (id) => document.getElementById(id);
export const whole = (count) => count.toLocaleString("en");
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
