// Components that several views share.
import { dim, h, number } from "./dom.js";
import { day, interval, measure, times, variant } from "./format.js";
import { link, update } from "./state.js";

export const nothingMatches = () => dim("Nothing matches the search and filters.");

export function revisionName(site, position) {
  const { id, label } = site.revisions[position];
  return /^https?:\/\//.test(site.commit_url) ? h("a", { href: site.commit_url + site.revisions[position].name, title: id }, label) : label;
}

// What sets a revision apart from the main line, if anything.
export const placeOf = (revision) => (revision.is_gone ? "gone" : revision.line ? "on another branch" : "");

export function stepTitle(site, change) {
  const { subject, date, label } = site.revisions[change.commit];
  const isOneCommit = change.kind === "commit" || (!change.confirmed && site.revisions[change.commit].follows);
  const start = isOneCommit ? [] : [revisionName(site, change.after), " to "];
  const text = change.kind === "creep" ? "creep: a gradual change over several commits" : isOneCommit && !subject.endsWith(label) ? subject : "";
  return [start, revisionName(site, change.commit), " ", h("span", { class: "dim" }, [`${text} · ${day(date)}`, placeOf(site.revisions[change.commit])].filter(Boolean).join(" · "))];
}

export function caseName(site, series) {
  const machine = site.axes.machine.length > 1 ? series.machine : null;
  const details = [series.work, variant(series), machine, series.ended && "ended"].filter(Boolean).join(" · ");
  const href = link("operator", { name: series.operator, q: null });
  return [h("a", { href, title: series.name }, series.operator), ` ${measure(series)} `, h("span", { class: "dim" }, details)];
}

function sparkline(site, change) {
  const [positions, values] = change.spark;
  const logs = values.map((value) => Math.log(Math.max(value, 1e-30)));
  const [low, high] = [Math.min(...logs), Math.max(...logs)];
  const point = (i) => [2 + (96 * positions[i]) / Math.max(site.revisions.length - 1, 1), 22 - (20 * (logs[i] - low)) / (high - low || 1)];
  const path = (name, indexes) => indexes.length > 0 && h("path", { class: name, d: `M${indexes.map(point).join("L")}` });
  const all = [...positions.keys()];
  const inStep = all.filter((i) => positions[i] >= change.after && positions[i] <= change.commit);
  return h("svg", { width: 100, height: 24, role: "img", "aria-label": "history" }, path("trend", all), path("step", inStep));
}

export function changeRow(site, change, extra) {
  const badge = (text, kind = "") => h("span", { class: `badge ${kind}` }, text);
  const undone = change.undone_at != null && site.revisions[change.undone_at].label;
  const unknown = change.gone ? "its commit is gone" : change.ended && "its series has ended";
  const fate = undone ? `${change.verdict === "faster" ? "lost" : "fixed"} in ${undone}` : unknown || "still present";
  const withoutRatio = { broken: "✕ broken", slower: "worse", faster: "better" }[change.verdict];
  return h(
    "tr",
    { class: `change ${change.verdict}` },
    number(change.ratio ? times(change.ratio, change.unit) : withoutRatio, change.interval && h("div", { class: "dim" }, interval(change.interval))),
    number(sparkline(site, change)),
    h(
      "td",
      { class: "name" },
      caseName(site, change),
      change.reason && dim(change.reason),
      change.accepted && dim(`Accepted: ${change.accepted}`),
      extra,
      h("details", { class: "dim" }, h("summary", {}, "reproduce"), h("pre", {}, change.command)),
    ),
    number(change.confirmed ? badge("confirmed") : badge("suspected", "suspected"), badge(fate)),
  );
}

// Returns the items to show and a "Show more" button. The number shown is kept in the address.
export function paged(items, state, size) {
  const limit = Number(state.limit) || size;
  const more = h("p", {}, h("button", { id: "more", onclick: () => update({ limit: limit + size }) }, `Show more (${items.length - limit} left)`));
  return [items.slice(0, limit), items.length > limit && more];
}
