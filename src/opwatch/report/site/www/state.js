// All of the page's state is in its address: #view?key=value.

// The filters, with their names on the page.
export const AXES = { device: "device", pass: "pass", metric: "metric", dtype: "type", layout: "layout", mode: "mode", threads: "threads", machine: "machine", environment: "environment" };
export const FILTERS = ["q", ...Object.keys(AXES)];
const SHARED = ["theme", ...FILTERS];

export function current() {
  const [view, query = ""] = location.hash.slice(1).split(/\?(.*)/s);
  return { ...Object.fromEntries(new URLSearchParams(query)), view: view || "changes" };
}

function address({ view, ...rest }) {
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value != null && value !== ""));
  return `#${view}${String(query) ? "?" : ""}${query}`;
}

// Returns the address of another view, keeping the search, filters and theme.
export function link(view, own = {}) {
  const state = current();
  return address({ ...Object.fromEntries(SHARED.map((key) => [key, state[key]])), ...own, view });
}

export const changed = (changes) => address({ ...current(), ...changes });
export const cleared = () => Object.fromEntries([...FILTERS, "limit"].map((key) => [key, null]));

export function update(changes, { replace = false } = {}) {
  location[replace ? "replace" : "assign"](changed(changes));
}

// A user may type a function as it is called, such as np.linalg.solve.
const wordsOf = (state) => (state.q ?? "").toLowerCase().split(/\s+/).filter(Boolean).map((word) => word.replace(/^(np|numpy|cp|cupy|torch|nn|aten|chainer|f)\.(\w+\.)*(?=\w)/, ""));

// The operator that the search names exactly, if any. It then wins over those that only contain the text.
export function namedOperator(site, state) {
  const text = wordsOf(state).join(" ");
  return site.operators.find((name) => name.toLowerCase() === text);
}

export function matcher(site, state) {
  const words = wordsOf(state);
  const axes = Object.keys(AXES).filter((axis) => state[axis]);
  const named = namedOperator(site, state);
  return (series, extra = "") => {
    if (!axes.every((axis) => series[axis] === state[axis])) return false;
    if (named) return series.operator === named;
    if (words.length === 0) return true;
    const aliases = Object.hasOwn(site.aliases, series.operator) ? site.aliases[series.operator] : [];
    const text = [series.name, series.operator, ...aliases, series.label, series.dtype, series.layout, extra].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
}

// An address that names something the site lacks. Showing another thing in its place would mislead.
export class NotOnSite extends Error {
  constructor(message, key) {
    super(message);
    this.key = key;
  }
}

// The position of the revision that a key of the address names, by its label or the start of its hash.
export function revisionIn(site, state, key, otherwise) {
  const text = state[key];
  if (!text) return otherwise;
  const exact = site.revisions.findIndex(({ label, name }) => label === text || name === text);
  const byStart = site.revisions.flatMap(({ id }, at) => (text.length >= 7 && id.startsWith(text) ? [at] : []));
  if (exact < 0 && byStart.length !== 1) throw new NotOnSite(`This site has no revision named “${text}”.`, key);
  return exact < 0 ? byStart[0] : exact;
}
