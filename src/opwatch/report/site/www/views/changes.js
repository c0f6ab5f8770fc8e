import { loadChanges, loadIndexOfChanges } from "../data.js";
import { dim, h, select } from "../dom.js";
import { finding } from "../finding.js";
import { count, groupBy } from "../format.js";
import { moreButton, paged } from "../parts.js";
import { changed, cleared, FILTERS, matcher, NotOnSite, revisionIn, update } from "../state.js";

const [FINDINGS, ROWS, ROWS_OF_ONE_FINDING, OPERATORS_NAMED] = [10, 5, 50, 12];
// Each is a tag that findings.py gives to changes.
const SHOWN = {
  listed: "all but the accepted",
  open: "still worse or broken",
  partly: "partly fixed",
  undone: "fixed",
  broken: "broken, now or once",
  faster: "better",
  confirmed: "confirmed",
  suspected: "only suspected",
  accepted: "accepted",
  all: "everything",
};
const TILES = ["open", "undone", "faster", "suspected", "accepted"];

function countTags(rows) {
  const counts = {};
  for (const row of rows) for (const tag of row.tags) counts[tag] = (counts[tag] ?? 0) + 1;
  return counts;
}

function summaryOf(rows) {
  const names = [...new Set(rows.map((row) => row.operator).filter(Boolean))];
  return { counts: countTags(rows), operators: { count: names.length, names: names.slice(0, OPERATORS_NAMED) } };
}

const leading = (rows) => (rows.length <= ROWS ? rows : [...groupBy(rows, (row) => row.operator).values()].slice(0, ROWS).map(([first]) => first));

function tiles(totals, show) {
  const tile = (tag) => {
    const [changes, commits] = totals[tag] ?? [0, 0];
    const href = changed({ show: tag === show ? null : tag, limit: null });
    return (changes > 0 || tag === "open") && h("a", { id: `tile-${tag}`, class: `tile ${tag}${changes ? "" : " none"}`, href, "aria-current": tag === show && "true" }, h("strong", {}, changes.toLocaleString("en")), " ", SHOWN[tag], h("span", { class: "dim" }, changes ? ` in ${count(commits, "revision")}` : ""));
  };
  return h("div", { class: "tiles" }, TILES.map(tile));
}

// The front page needs no file but site.json.
function unfiltered(site, state) {
  const rows = groupBy(site.changes, (change) => change.commit);
  const cards = site.findings.map((one) => finding(site, rows.get(one.commit), { ...one, saysMoved: one.counts.all > ROWS }));
  return { totals: site.totals, cards, more: moreButton((site.totals.listed?.[1] ?? 0) - cards.length, state, FINDINGS) };
}

async function filtered(site, state, show) {
  // Earlier releases wrote a step as OLD..NEW.
  const step = revisionIn(site, { step: state.step?.split("..").at(-1) }, "step", null);
  const matches = matcher(site, state);
  const rows = (await loadIndexOfChanges()).filter((row) => (step ?? row.commit) === row.commit && matches(row, `${site.revisions[row.commit].name} ${site.revisions[row.commit].subject}`));
  const withTag = (tag) => rows.filter((row) => row.tags.includes(tag));
  const totals = Object.fromEntries(Object.keys(SHOWN).map((tag) => [tag, withTag(tag)]).map(([tag, own]) => [tag, [own.length, new Set(own.map((row) => row.commit)).size]]));
  // The rows are sorted by urgency, and grouping keeps that order.
  const groups = [...groupBy(withTag(show), (row) => row.commit).values()];
  if (step != null) {
    const [shown, more] = paged(groups[0] ?? [], state, ROWS_OF_ONE_FINDING);
    const changes = await loadChanges(shown);
    return { totals, cards: groups.map((own) => finding(site, changes, { ...summaryOf(own), more })) };
  }
  const [shown, more] = paged(groups, state, FINDINGS);
  const card = async (own) => finding(site, await loadChanges(leading(own)), { ...summaryOf(own), saysMoved: own.length > ROWS });
  return { totals, cards: await Promise.all(shown.map(card)), more };
}

function noChange({ revisions }) {
  const hasPair = revisions.some((one) => one.parent != null);
  return hasPair ? `No change was found in ${count(revisions.length, "revision")}.` : "Nothing was compared, since no revision has a measured ancestor.";
}

export default async function changes(site, state) {
  const show = state.show || "listed";
  if (!Object.hasOwn(SHOWN, show)) throw new NotOnSite(`There is no list of changes named “${show}”.`, "show");
  const isFiltered = ["show", "limit", "step", ...FILTERS].some((key) => state[key]);
  const { totals, cards, more } = isFiltered ? await filtered(site, state, show) : unfiltered(site, state);
  const [listed, commits] = totals[show] ?? [0, 0];
  const none = site.total ? ["No change matches. ", h("a", { href: changed({ ...cleared(), show: "all", step: null }) }, "Show everything")] : noChange(site);
  return [
    h("h1", {}, state.step ? `Changes in ${state.step}` : [["listed", "open"].includes(show) ? "What is still worse " : "Changes ", h("span", { class: "dim" }, `up to ${site.revisions[site.head].label}`)]),
    tiles(totals, show),
    h(
      "div",
      { class: "controls" },
      select("show", "Show", Object.entries(SHOWN), show, (value) => update({ show: value === "listed" ? null : value, limit: null })),
      h("span", { class: "dim" }, `${count(listed, "change")} in ${count(commits, "revision")}, the most urgent first`),
      state.step && h("a", { href: changed({ step: null, limit: null }) }, "All revisions"),
    ),
    cards,
    more,
    cards.length === 0 && dim(none),
  ];
}
