import { chart, isDerived, noteText, pointText } from "../chart.js";
import { loadPoints, loadSeries } from "../data.js";
import { card, dim, fold, h, joined, number, select, table } from "../dom.js";
import { finding, summaryOf } from "../finding.js";
import { amount, capital, count, groupBy, rate, times } from "../format.js";
import { chartLink, chartOf, nothingMatches, paged, reasonText, setupOf } from "../parts.js";
import { changed, matcher, NotOnSite, revisionIn, update } from "../state.js";

const ORDER = ["forward", "backward", "forward memory", "backward memory"];
const rank = (series) => (ORDER.includes(series.measure) ? ORDER.indexOf(series.measure) : ORDER.length);
const [CHARTS, FINDINGS, ROWS, REASONS, SUGGESTIONS] = [24, 10, 8, 10, 40];

function span(site, positions) {
  const labels = [...new Set(positions)].sort((a, b) => a - b).map((at) => site.revisions[at].label);
  return labels.length > 3 ? `${count(labels.length, "revision")}, ${labels[0]} to ${labels.at(-1)}` : labels.join(", ");
}

function gaps(site, series, state) {
  const notes = series.flatMap((one) => site.revisions.flatMap((_, at) => (one.noteAt(at) && !isDerived(one.noteAt(at)) ? [{ at, one, note: one.noteAt(at) }] : [])));
  const row = (group) => {
    const [{ one, at, note }] = group;
    const cases = new Set(group.map((each) => each.one)).size;
    const which = h("a", { href: chartLink(site, one, at) }, [one.measure, one.label].filter(Boolean).join(" "));
    return h("tr", {}, h("td", { class: "name" }, reasonText(noteText(note))), h("td", {}, span(site, group.map((each) => each.at))), h("td", {}, which, cases > 1 && ` and ${cases - 1} more`));
  };
  const [shown, more] = paged([...groupBy(notes, ({ note }) => note).values()], state, REASONS, "reasons");
  return notes.length > 0 && card("Why values are missing or stale", table(["reason", "where", "case"], shown.map(row)), more);
}

const isZoomed = (site, { from, to }) => to - from < site.revisions.length - 1;

// A series of a short-lived environment would otherwise be a speck.
function triedRange(site, series, marked) {
  const tried = [...site.revisions.keys()].filter((at) => at === marked || !Number.isNaN(series.values[at]) || series.noteAt(at));
  return tried.length ? { from: tried[0], to: tried.at(-1) } : {};
}

function multiple(site, series, asked, isChosen) {
  const title = [site.noun === "operator" && series.measure, series.label, series.ended && "ended"].filter(Boolean).join(" · ") || series.measure;
  const view = isZoomed(site, asked) ? asked : { ...asked, ...triedRange(site, series, asked.at) };
  const label = (at) => site.revisions[at].label;
  const newest = series.newest != null && `${amount(series.values[series.newest], series.unit)} at ${label(series.newest)}`;
  const values = () => table(["revision", "value"], site.revisions.slice(view.from, view.to + 1).map((one, at) => h("tr", {}, number(one.label), h("td", { class: "name" }, pointText(site, series, view.from + at)))).reverse());
  return h(
    "section",
    { class: `card item${isChosen ? " chosen" : ""}` },
    h("h2", {}, isChosen ? title : h("a", { href: changed(chartOf(site, series)) }, title)),
    setupOf(site, series) && h("p", { class: "dim setup" }, setupOf(site, series)),
    h("p", {}, joined([newest || "No value", rate(series.bytes_moved, series.values[series.newest]), series.ratio && `${times(series.ratio, series)} than at ${label(series.first)}`.replace("no change than at", "no change since"), view.log && series.values.some((value) => value <= 0) && "on a linear scale"], ", ")),
    chart(site, series, view, isChosen ? 280 : 150),
    fold("Values", values),
  );
}

async function operatorsMatching(site, state) {
  const matches = matcher(site, state);
  return [...new Set((await loadSeries()).all.filter((one) => matches(one)).map((one) => one.operator))];
}

// The search may mean another operator than the one that is open.
async function otherMatches(site, state) {
  const names = await operatorsMatching(site, state);
  const choice = (name) => h("a", { href: changed({ name, case: null, setup: null, limit: null }) }, name);
  return names.length ? dim(`These ${site.noun}s match: `, joined(names.slice(0, SUGGESTIONS).map(choice), ", "), names.length > SUGGESTIONS && " and more") : nothingMatches();
}

export default async function operator(site, state) {
  if (site.operators.length === 0) return dim("No case has a result yet.");
  const { name } = state;
  // The address always names the operator, so that a search only narrows it.
  if (!name) return update({ name: (state.q && (await operatorsMatching(site, state))[0]) || (site.changes.find((one) => one.operator)?.operator ?? site.operators[0]) }, { replace: true });
  if (!site.operators.includes(name)) throw new NotOnSite(`This site has no ${site.noun} named “${name}”.`, "name");
  const page = await loadPoints(`operators/${site.operators.indexOf(name)}`);
  const width = site.revisions.length;
  const all = page.series.map((one, row) => {
    const own = (numbers) => numbers.subarray(row * width, (row + 1) * width);
    return { ...one, values: own(page.values), lows: own(page.lows), highs: own(page.highs), measured: own(page.measured), noteAt: (at) => page.noteAt(row * width + at) };
  });
  const isChosen = (one) => one.name === state.case && [undefined, `${one.machine} ${one.environment}`].includes(state.setup);
  if (state.case && !all.some(isChosen)) throw new NotOnSite(`${name} has no case named “${state.case}”.`, "case");
  const [from, to] = [revisionIn(site, state, "from", 0), revisionIn(site, state, "to", width - 1)].sort((a, b) => a - b);
  const labels = site.revisions.map(({ label }) => label);
  const view = { log: state.scale !== "linear", from, to, at: revisionIn(site, state, "at", null), onZoom: (first, last) => update({ from: labels[first], to: labels[last] }) };
  const matches = matcher(site, state);
  // Those that changed at the marked revision come first, and then those that are still measured.
  const moved = new Set(page.changes.filter((change) => change.commit === view.at).map((change) => change.series));
  const series = all.filter((one) => matches(one)).sort((a, b) => isChosen(b) - isChosen(a) || moved.has(b.series) - moved.has(a.series) || (b.newest === site.head) - (a.newest === site.head) || rank(a) - rank(b));
  const [shown, more] = paged(series, state, CHARTS);
  const [findings, moreFindings] = paged([...groupBy(page.changes.filter((change) => matches(change)), (change) => change.commit).values()], state, FINDINGS, "changes");
  function findingCard(own) {
    const [rows, moreRows] = paged(own, state, ROWS, `rows${own[0].commit}`);
    return finding(site, rows, { ...summaryOf(own), more: moreRows });
  }
  const choose = (key, label, values, value, others = {}) => h("label", {}, `${label} `, select(key, label, values.map((one) => [one, one]), value, (chosen) => update({ [key]: chosen, ...others })));
  return [
    h("h1", {}, name),
    h(
      "div",
      { class: "controls" },
      choose("name", capital(site.noun), site.operators, name, { q: null, case: null, setup: null, limit: null }),
      choose("scale", "Scale", ["log", "linear"], view.log ? "log" : "linear"),
      choose("from", "From", labels, labels[from]),
      choose("to", "To", labels, labels[to]),
      isZoomed(site, view) && h("button", { onclick: () => update({ from: null, to: null }) }, "Reset zoom"),
    ),
    series.length === 0 ? [dim(`Nothing of ${name} matches.`), await otherMatches(site, state)] : dim(`${count(series.length, "series")}. ●\u00a0measured, □\u00a0derived from paired comparisons or stale, +\u00a0what was measured there, ○\u00a0on another branch or gone, ✕\u00a0failed, –\u00a0skipped or left out, ?\u00a0not measured. The band is the middle half of the samples. Drag to zoom; the arrow keys read the values.`),
    series.some((one) => one.ended) && dim("A series ends when its benchmark is removed or edited, or the build settings change. To continue it, undo that."),
    h("div", { class: "multiples" }, shown.map((one) => multiple(site, one, view, isChosen(one) || series.length === 1))),
    more,
    gaps(site, series, state),
    findings.map(findingCard),
    moreFindings,
  ];
}
