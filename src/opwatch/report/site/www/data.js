// Loads the data files. Those of one publish share a folder that no other publish has.

const PAGES = document.querySelector("meta[name=pages]").content;
const loaded = new Map();

export class Republished extends Error {}

async function request(path, options) {
  const response = await fetch(`opwatch/data/${path}`, options);
  if (!response.ok) throw new Error(`${path} could not be loaded (${response.status}).`);
  return path.endsWith(".bin") ? response.arrayBuffer() : response.json();
}

// A failure is not remembered, so that trying again makes a new request.
function once(key, make) {
  if (!loaded.has(key)) loaded.set(key, make().catch((error) => (loaded.delete(key), Promise.reject(error))));
  return loaded.get(key);
}

// Asking whether the cached file has changed is not enough, since a server's dates are in whole seconds.
const newestSite = () => request("site.json", { cache: "reload" });

export const loadSite = () =>
  once("site", async () => {
    const site = await newestSite();
    if (site.pages !== PAGES) throw new Republished();
    return site;
  });

export const load = (name) =>
  once(name, async () => {
    const { folder } = await loadSite();
    try {
      return await request(`${folder}/${name}`);
    } catch (error) {
      throw (await newestSite().catch(() => ({ folder }))).folder === folder ? error : new Republished();
    }
  });

// An operator's or a revision's file, with its values, quartiles, measured values and notes. See `_add_points` in data_files.py.
export async function loadPoints(name) {
  const [page, buffer] = await Promise.all([load(`${name}.json`), load(`${name}.bin`)]);
  const { count, bytes, notes } = page.points;
  const values = new (bytes === 8 ? Float64Array : Float32Array)(buffer, 0, count);
  const numbers = new Uint16Array(buffer, buffer.byteLength - 2 * count, count);
  const details = new Float32Array(buffer, values.byteLength, (numbers.byteOffset - values.byteLength) / 4);
  return { ...page, values, lows: details.subarray(0, count), highs: details.subarray(count, 2 * count), measured: details.subarray(2 * count), noteAt: (point) => notes[numbers[point]] };
}

// See `_by_column` in data_files.py.
function asRows(columns) {
  const rows = [];
  for (const [key, [distinct, positions]] of Object.entries(columns)) positions.forEach((at, row) => ((rows[row] ??= {})[key] = distinct[at]));
  return rows;
}

export const loadSeries = () =>
  once("series", async () => {
    const { facts, factors, steps, has_pairs: hasPairs } = await load("series.json");
    return { all: asRows(facts).map((one, series) => Object.assign(one, { series, factor: factors[series] })), steps: asRows(steps), hasPairs };
  });

// A publish of any history writes this anew, so it lies outside the folder.
export const loadSideBySide = () => once("versus", () => request("versus.json", { cache: "reload" }));

export const loadIndexOfChanges = () => once("changes", async () => asRows(await load("changes.json")));

// The whole rows, for entries of that index.
export const loadChanges = (entries) => Promise.all(entries.map(async ({ commit, row }) => (await load(`findings/${commit}.json`))[row]));
