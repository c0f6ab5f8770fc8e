// Components that several views share.
import { dim, fold, h, joined } from "./dom.js";
import { shortened } from "./format.js";
import { changed, cleared, link, update } from "./state.js";

const REASON_LENGTH = 300;

export const nothingMatches = () => h("p", { class: "notice" }, "Nothing matches the search and filters. ", h("a", { href: changed(cleared()) }, "Clear them"));
export const badge = (text, kind = "") => h("span", { class: `badge ${kind}` }, text);
export const commitUrl = (site, position) => /^https?:\/\//.test(site.commit_url) && site.commit_url + site.revisions[position].name;

// Whether the landing page and the other histories are served beside this site.
export const hasLanding = (site) => Boolean(site.history) && decodeURIComponent(location.pathname).split("/").at(-2) === site.history;

export function reasonText(text, kind = "") {
  const rest = text.length > REASON_LENGTH && fold("The whole reason", () => h("pre", {}, text));
  return [h("p", { class: `reason ${kind}` }, shortened(text, REASON_LENGTH)), rest];
}

// What sets a revision apart from the main line, if anything.
export const placeOf = (revision) => (revision.is_gone ? "gone" : revision.line ? "on another branch" : "");

// The machine and the environment, as far as the site has several.
export function setupOf(site, series) {
  const environments = new Set(site.axes.environment.map((name) => name.replace(/-threads\d+/, "")));
  const threads = site.axes.threads.length > 1 && series.threads && `${series.threads} threads`;
  return [site.axes.machine.length > 1 && series.machine, environments.size > 1 ? series.environment : threads].filter(Boolean).join(" · ");
}

export const detailsOf = (site, series) => [series.label, setupOf(site, series), series.ended && "ended"].filter(Boolean).join(" · ");

// The keys of an address that choose one chart.
export function chartOf(site, series) {
  const hasSetups = site.axes.machine.length > 1 || site.axes.environment.length > 1;
  return { name: series.operator, case: series.name, setup: hasSetups ? `${series.machine} ${series.environment}` : null };
}

export const chartLink = (site, series, at) => link("operator", { ...cleared(), ...chartOf(site, series), at: site.revisions[at]?.label });

export function caseName(site, series, at) {
  const measure = site.noun === "operator" && series.measure;
  return joined([h("a", { href: chartLink(site, series, at), title: series.name }, series.operator), measure, h("span", { class: "dim" }, detailsOf(site, series))], " ");
}

export const limitIn = (state, size, key = "limit") => Math.max(Math.floor(Number(state[key])) || size, 1);

export function moreButton(left, state, size, key = "limit") {
  const show = () => update({ [key]: limitIn(state, size, key) + size }, { replace: true });
  return left > 0 && h("p", {}, h("button", { id: key === "limit" ? "more" : `more-${key}`, onclick: show }, `Show more (${left.toLocaleString("en")} left)`));
}

// Returns the items to show and a "Show more" button. The number shown is kept in the address.
export function paged(items, state, size, key = "limit") {
  const limit = limitIn(state, size, key);
  return [items.slice(0, limit), moreButton(items.length - limit, state, size, key)];
}
