// Helpers that build DOM nodes. Every string becomes a text node, so data is never parsed as HTML.

const SVG_TAGS = new Set(["svg", "path"]);

export function h(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", {}, title), children);
export const dim = (...children) => h("p", { class: "dim" }, children);
export const number = (...children) => h("td", { class: "number" }, children);

export function table(headers, rows) {
  const head = headers.length > 0 && h("tr", {}, headers.map((header) => h("th", {}, header)));
  return h("div", { class: "scroll" }, h("table", {}, head, rows));
}

export function select(id, label, options, value, onchange) {
  const choices = options.map(([key, text]) => h("option", { value: key, selected: key === value }, text));
  return h("select", { id, "aria-label": label, onchange: (event) => onchange(event.target.value) }, choices);
}

// Resolves a theme colour to a concrete value, because a canvas can't use CSS variables.
export function color(name) {
  const probe = document.body.appendChild(h("i", { style: { color: `var(--${name})` } }));
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}
