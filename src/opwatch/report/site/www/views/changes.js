import { loadChanges, loadIndexOfChanges, loadSeries } from "../data.js";
import { card, dim, h, select, table } from "../dom.js";
import { briefRow, finding, summaryOf } from "../finding.js";
import { count, groupBy } from "../format.js";
import { moreButton, nothingMatches, paged } from "../parts.js";
import { changed, cleared, FILTERS, matcher, NotOnSite, revisionIn, update } from "../state.js";

const [FINDINGS, ROWS, ROWS_OF_ONE_FINDING, LARGEST] = [10, 5, 50, 10];
// Each is a tag that findings.py gives to changes.
const SHOWN = {
  open: "still worse or broken",
  listed: "all but the accepted",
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

const firstOfEach = (rows) => [...groupBy(rows, (row) => row.operator).values()].map(([first]) => first);
const leading = (rows) => (rows.length <= ROWS ? rows : firstOfEach(rows).slice(0, ROWS));

function tiles(totals, show) {
  const tile = (tag) => {
    const [changes, commits] = totals[tag] ?? [0, 0];
    const href = changed({ show: tag, limit: null });
    return (changes > 0 || tag === "open") && h("a", { id: `tile-${tag}`, class: `tile ${tag}${changes ? "" : " none"}`, href, "aria-current": tag === show && "true" }, h("strong", {}, changes.toLocaleString("en")), " ", SHOWN[tag], h("span", { class: "dim" }, changes ? ` in ${count(commits, "revision")}` : ""));
  };
  return h("div", { class: "tiles" }, TILES.map(tile));
}

// The front page needs no file but site.json.
function unfiltered(site, state) {
  const rows = groupBy(site.changes, (change) => change.commit);
  const cards = site.findings.map((one) => finding(site, rows.get(one.commit), { ...one, show: "open", saysMoved: one.counts.all > ROWS }));
  const more = moreButton((site.totals.open?.[1] ?? 0) - cards.length, state, FINDINGS);
  return { totals: site.totals, cards, more, largest: site.operators_worse > LARGEST ? site.largest : [] };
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
  const cardOf = async (own) => finding(site, await loadChanges(leading(own)), { ...summaryOf(own), show, saysMoved: own.length > ROWS });
  const worse = show === "open" ? firstOfEach(withTag(show)) : [];
  return { totals, cards: await Promise.all(shown.map(cardOf)), more, largest: await loadChanges(worse.length > LARGEST ? worse.slice(0, LARGEST) : []) };
}

function noChange({ revisions }) {
  const hasPair = revisions.some((one) => one.parent != null);
  return hasPair ? `No change was found in ${count(revisions.length, "revision")}.` : "Nothing was compared, since no revision has a measured ancestor.";
}

// A search that no case matches must not look like good news.
async function matchesNoCase(site, state, totals) {
  const matches = matcher(site, state);
  return FILTERS.some((key) => state[key]) && !totals.all[0] && !(await loadSeries()).all.some((one) => matches(one));
}

export default async function changes(site, state) {
  const show = state.show || (state.step ? "listed" : "open");
  if (!Object.hasOwn(SHOWN, show)) throw new NotOnSite(`There is no list of changes named “${show}”.`, "show");
  const isFiltered = show !== "open" || ["limit", "step", ...FILTERS].some((key) => state[key]);
  const { totals, cards, more, largest = [] } = isFiltered ? await filtered(site, state, show) : unfiltered(site, state);
  if (await matchesNoCase(site, state, totals)) return [h("h1", {}, "No case matches"), nothingMatches()];
  const [listed, commits] = totals[show] ?? [0, 0];
  const others = totals.all?.[0] ? h("a", { href: changed({ show: "all" }) }, `Show the ${count(totals.all[0], "other change")}`) : h("a", { href: changed({ ...cleared(), show: "all", step: null }) }, "Show everything");
  const none = site.total ? [show === "open" ? "None of this is still worse. " : "No change matches. ", others] : noChange(site);
  return [
    h("h1", {}, state.step ? `Changes in ${state.step}` : [show === "open" ? "What is still worse " : "Changes ", h("span", { class: "dim" }, `up to ${site.revisions[site.head].label}`)]),
    tiles(totals, show),
    largest.length > 0 && card(["The largest ", h("span", { class: "dim" }, `one for each ${site.noun}`)], table([], largest.map((change) => briefRow(site, change)))),
    h(
      "div",
      { class: "controls" },
      select("show", "Show", Object.entries(SHOWN), show, (value) => update({ show: value, limit: null })),
      h("span", { class: "dim" }, `${count(listed, "change")} in ${count(commits, "revision")}, the most urgent first`),
      state.step && h("a", { href: changed({ step: null, limit: null }) }, "All revisions"),
    ),
    cards,
    more,
    cards.length === 0 && dim(none),
  ];
}
