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
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""));
  return node;
}

export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", {}, title), children);
export const dim = (...children) => h("p", { class: "dim" }, children);
export const number = (...children) => h("td", { class: "number" }, children);

// On a phone, each row becomes a block and each cell gets its header in front.
export function table(headers, rows) {
  for (const row of rows) [...row.children].forEach((cell, at) => headers[at] && (cell.dataset.title = headers[at]));
  const head = headers.length > 0 && h("thead", {}, h("tr", {}, headers.map((header) => h(header ? "th" : "td", {}, header))));
  return h("table", { class: "rows" }, head, h("tbody", {}, rows));
}

export const joined = (items, separator) => items.filter(Boolean).flatMap((item, at) => (at ? [separator, item] : [item]));

// A fold whose content is made when it is first opened.
export function fold(title, make) {
  const node = h("details", { ontoggle: () => node.children.length === 1 && node.append(h("div", {}, make())) }, h("summary", {}, title));
  return node;
}

export function copyButton(label, text) {
  async function copy() {
    try {
      await navigator.clipboard.writeText(text());
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = label), 1500);
    } catch {
      // Only a page that is served over HTTPS or from this machine has a clipboard.
      const box = h("textarea", { readonly: "", rows: 4, "aria-label": label }, text());
      button.replaceWith(box);
      box.focus();
      box.select();
    }
  }
  const button = h("button", { class: "copy", "aria-live": "polite", onclick: copy }, label);
  return button;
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
