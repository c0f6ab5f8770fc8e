// All of the page's state is in its address: #view?key=value.

export const AXES = ["device", "pass", "metric", "layout", "dtype", "machine"];
const SHARED = ["q", "theme", ...AXES];
const loaded = new Map();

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

export function update(changes, { replace = false } = {}) {
  location[replace ? "replace" : "assign"](address({ ...current(), ...changes }));
}

export function matcher(state) {
  const words = (state.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  return (series, extra = "") => {
    if (!AXES.every((axis) => !state[axis] || series[axis] === state[axis])) return false;
    const text = `${series.name} ${series.operator} ${extra}`.toLowerCase();
    return words.every((word) => text.includes(word));
  };
}

export function load(name) {
  if (!loaded.has(name)) {
    const read = async () => {
      const response = await fetch(`opwatch/data/${name}`, { cache: "no-cache" });
      if (!response.ok) throw new Error(`${name} could not be loaded (${response.status}).`);
      return name.endsWith(".bin") ? new Float32Array(await response.arrayBuffer()) : response.json();
    };
    loaded.set(name, read());
  }
  return loaded.get(name);
}
