// A finding: one commit, with a row for each series that it changed.
import { load, Republished } from "./data.js";
import { card, copyButton, dim, fold, h, joined, number, table } from "./dom.js";
import { flameGraph } from "./flame.js";
import { amount, code, count, day, functionName, interval, shortened, times } from "./format.js";
import { badge, caseName, chartLink, commitUrl, placeOf, reasonText, setupOf } from "./parts.js";
import { current, FILTERS, link } from "./state.js";

const [CHANGES_NAMED, OPERATORS_NAMED, NAME_LENGTH, LEAST_REST] = [6, 12, 100, 1.02];

function sparkline(site, change) {
  const [positions, values] = change.spark;
  const known = values.filter((value) => value != null);
  const scale = known.every((value) => value > 0) ? Math.log : (value) => value;
  const [low, high] = [Math.min, Math.max].map((end) => scale(end(...known)));
  const start = Math.min(positions[0] ?? 0, change.after);
  const x = (at) => 3 + (94 * (at - start)) / Math.max(Math.max(positions.at(-1) ?? 0, change.commit) - start, 1);
  const point = (i) => [x(positions[i]), 21 - (18 * (scale(values[i]) - low)) / (high - low || 1)];
  // The line breaks at a gap, and "h0" makes a lone point visible.
  const path = (name, indexes) => h("path", { class: name, d: indexes.map((i, n) => (values[i] == null ? "" : values[indexes[n - 1]] == null ? `M${point(i)}h0` : `L${point(i)}`)).join("") });
  const all = [...positions.keys()];
  const step = change.verdict === "broken" ? h("path", { class: "step", d: `M${x(change.commit) - 3} 9l6 6m0 -6l-6 6` }) : path("step", all.filter((i) => positions[i] >= change.after && positions[i] <= change.commit));
  return h("a", { href: chartLink(site, change, change.commit), "aria-label": `Chart of ${change.name}`, tabindex: -1 }, h("svg", { width: 100, height: 24, "aria-hidden": "true" }, path("trend", all), step));
}

function sizeOf(change) {
  if (change.verdict === "broken") return "✕ broken";
  return change.ratio ? times(change.ratio, change) : change.verdict === "faster" ? "better" : "worse";
}

// In words: what has become of it, and what remains.
function fateOf(site, change) {
  const label = (at) => site.revisions[at].label;
  const isWorse = change.verdict !== "faster";
  const words = {
    present: change.newest === site.head ? "still present" : isWorse ? "no fix seen" : "no loss seen",
    partly: isWorse ? "partly fixed" : "partly lost",
    undone: change.undone_at != null && `${isWorse ? "fixed" : "lost"} in ${label(change.undone_at)}`,
    gone: "its commit is gone",
    ended: change.operator ? "its series has ended" : "no longer tried there",
  };
  const isThere = change.fate === "present" || change.fate === "partly";
  const isRest = change.fate === "partly" || (change.fate === "undone" && Math.abs(Math.log(change.remaining ?? 1)) > Math.log(LEAST_REST));
  const rest = isRest && change.remaining && `what is left of it: ${times(change.remaining, change)}`;
  const when = isThere && change.newest != null && change.newest !== site.head && `last measured at ${label(change.newest)}`;
  return [words[change.fate], [when, rest].filter(Boolean).join("; ")];
}

const alsoChanged = ({ also_changed: all }) => `${all.slice(0, CHANGES_NAMED).join(", ")}${all.length > CHANGES_NAMED ? `, and ${all.length - CHANGES_NAMED} more` : ""}`;
const rangeOf = (site, change) => (change.after === change.commit ? [change.commit] : [change.after, change.commit]).map((at) => site.revisions[at].label).join(" to ");
const isOneCommit = (site, change) => change.kind === "commit" || (change.kind === "suspected" && !change.also_changed && site.revisions[change.commit].follows && change.after === change.commit - 1);

function markdown(site, changes, total = changes.length) {
  const { label, subject } = site.revisions[changes[0].commit];
  const url = commitUrl(site, changes[0].commit);
  const line = (change) => {
    const numbers = change.ratio && change.interval ? ` (${interval(change.interval)})` : "";
    const basis = change.verdict === "broken" ? "as stored" : change.confirmed ? "confirmed" : "suspected from stored values";
    const place = [code(change.name), code(`${change.machine}, ${change.environment}`), code(rangeOf(site, change))].join(", ");
    return `- ${place}: ${sizeOf(change)}${numbers}, ${basis}; ${fateOf(site, change).filter(Boolean).join(", ")}${change.reason ? `. ${code(change.reason)}` : ""}${change.also_changed ? `. The cause may be what also changed: ${code(alsoChanged(change))}` : ""}`;
  };
  const more = total > changes.length ? [`- and ${total - changes.length} more`] : [];
  const commands = changes.map((change) => `    ${change.command.replace(/\n/g, " ")}`);
  return [`### ${code(site.project)} at ${code(label)}: ${code(subject)}`, url && `<${encodeURI(url)}>`, [...changes.map(line), ...more].join("\n"), "To reproduce:", commands.join("\n")].filter(Boolean).join("\n\n") + "\n";
}

// The entry works alone in a new file, after other entries, or at the start of a list.
function accepting(site, change, bench, label) {
  const reason = h("input", { placeholder: "Why it is kept", "aria-label": "Why it is kept" });
  const entry = () => `${JSON.stringify({ history: site.history ?? undefined, commit: site.revisions[change.commit].name, bench, reason: reason.value })},\n`;
  return h("div", { class: "controls" }, reason, copyButton(label, entry), h("span", { class: "dim" }, "Paste it into ", h("code", {}, site.accepted_file), " beside asv.conf.json, and publish again."));
}

function profile(functions) {
  const row = ([added, name, place]) => h("tr", {}, number(`${added < 0 ? "−" : "+"}${amount(Math.abs(added), "seconds")}`), h("td", { class: "name", title: name }, shortened(name, NAME_LENGTH), " ", h("span", { class: "dim" }, place)));
  return functions && table([], functions.map(row));
}

// It is open on the finding's own page, and folded in a list of many.
function flameRow({ flame_graph: graph }) {
  if (graph == null) return null;
  const node = fold("Flame graph", () => {
    const waiting = dim("Loading.");
    load(`flames/${graph}.json`).then(
      (boxes) => waiting.replaceWith(flameGraph(boxes)),
      (error) => waiting.replaceChildren(error instanceof Republished ? "The site was published again." : error.message, " Reload the page."),
    );
    return waiting;
  });
  node.open = Boolean(current().step);
  return h("tr", { class: "under" }, h("td", { colspan: 4 }, node));
}

function actions(site, change) {
  const canAccept = change.verdict !== "faster" && !change.accepted;
  return [
    h("pre", {}, change.command),
    h("div", { class: "controls" }, copyButton("Copy command", () => change.command), copyButton("Copy Markdown", () => markdown(site, [change]))),
    canAccept && accepting(site, change, change.bench, "Copy entry to accept"),
  ];
}

const otherCause = (change) => h("p", { class: "notice" }, `The cause may be what also changed: ${alsoChanged(change)}`);

function changeRow(site, change, first, { saysMoved, saysCause }) {
  const [fate, remaining] = fateOf(site, change);
  const [before, after] = change.values ?? [];
  const { count: moved = 0, of, only } = change.moved ?? {};
  const variants = `${moved} of its ${count(of ?? 0, "case")}${only?.length ? `, all ${only.join(", ")}` : ""}`;
  return h(
    "tr",
    { class: `change ${change.verdict}` },
    number(sizeOf(change), change.interval && h("div", { class: "dim" }, interval(change.interval))),
    number(change.spark && sparkline(site, change)),
    h(
      "td",
      { class: "name" },
      change.operator ? caseName(site, change, change.commit) : ["It does not build ", h("span", { class: "dim" }, setupOf(site, change))],
      h("div", { class: "dim" }, joined([
        before != null && after != null && `${change.values_disagree ? "the stored values, measured apart, do not show this ratio: " : ""}${amount(before, change.unit)} → ${amount(after, change.unit)}`,
        (change.after !== first.after || change.kind === "creep") && `${change.kind === "creep" ? "gradually, " : ""}from ${rangeOf(site, change)}`,
        saysMoved && moved > 1 && h("a", { href: link("operator", { name: change.operator, q: null, at: site.revisions[change.commit].label }) }, variants),
      ], " · ")),
      change.reason && reasonText(change.reason),
      saysCause && change.also_changed && otherCause(change),
      change.accepted && dim(`Accepted: ${change.accepted}`),
      profile(change.profile),
      fold("Reproduce or report", () => actions(site, change)),
    ),
    h("td", { class: "fate" }, change.verdict !== "broken" && badge(change.confirmed ? "confirmed" : "suspected", change.confirmed ? "" : "suspected"), badge(fate, change.tags.includes("open") ? "open" : ""), remaining && h("div", { class: "dim" }, remaining)),
  );
}

// One line for a change, in a list across revisions. Its size is what is left of it.
export function briefRow(site, change) {
  const { label } = site.revisions[change.commit];
  const name = change.operator ? caseName(site, change, change.commit) : "It does not build";
  const where = change.profile && h("div", { class: "dim function" }, `in ${functionName(change.profile[0][1], 90)}`);
  const since = h("a", { href: link("changes", { step: label, q: change.operator }) }, `since ${label}`);
  return h("tr", { class: `brief ${change.verdict}` }, number(sizeOf({ ...change, ratio: change.fate === "partly" ? change.remaining : change.ratio })), h("td", { class: "name" }, name, where), number(since, " ", change.fate === "partly" && badge("partly fixed"), !change.confirmed && badge("suspected", "suspected")));
}

export function summaryOf(rows) {
  const counts = {};
  for (const row of rows) for (const tag of row.tags) counts[tag] = (counts[tag] ?? 0) + 1;
  const names = [...new Set(rows.map((row) => row.operator).filter(Boolean))];
  return { counts, operators: { count: names.length, names: names.slice(0, OPERATORS_NAMED) } };
}

// `counts` are by tag, for all of the finding's rows that pass the filters. `rows` are those to show.
export function finding(site, rows, { counts, operators, more, show, saysMoved = false } = {}) {
  const [first] = rows;
  const revision = site.revisions[first.commit];
  const subject = first.kind === "creep" ? "a gradual change over several commits" : isOneCommit(site, first) && !revision.subject.endsWith(revision.label) && revision.subject;
  const own = link("changes", { step: revision.label, show: first.accepted ? "all" : null });
  const title = [h("a", { href: own }, isOneCommit(site, first) ? revision.label : rangeOf(site, first)), " ", h("span", { class: "dim" }, [subject, day(revision.date), placeOf(revision)].filter(Boolean).join(" · "))];
  const words = { broken: "broken", slower: "worse", faster: "better", accepted: "accepted" };
  const tally = counts && Object.entries(words).flatMap(([tag, word]) => (counts[tag] ? [`${counts[tag].toLocaleString("en")} ${word}`] : [])).join(", ");
  const named = operators?.names.map((name) => h("a", { href: link("operator", { name, q: null, at: revision.label }) }, name));
  const functions = !first.also_changed && site.functions[first.commit];
  const url = commitUrl(site, first.commit);
  const isOneCause = rows.every((change) => String(change.also_changed) === String(first.also_changed));
  const node = card(
    title,
    h("p", { class: "dim" }, joined([
      tally && `${tally}${operators.count ? ` in ${count(operators.count, site.noun)}` : ""}`,
      url && h("a", { href: url }, "commit"),
      first.after !== first.commit && h("a", { href: link("compare", { base: site.revisions[first.after].label, head: revision.label }) }, "compare the two revisions"),
    ], " · ")),
    operators?.count > Math.max(rows.length, 1) && dim(joined(named, ", "), operators.count > named.length && ` and ${operators.count - named.length} more`),
    table([], rows.flatMap((change) => [changeRow(site, change, first, { saysMoved, saysCause: !isOneCause }), flameRow(change)]).filter(Boolean)),
    isOneCause && first.also_changed && otherCause(first),
    functions && fold("Functions that the commit changed", () => h("ul", {}, functions.map((name) => h("li", {}, name)))),
    counts && h("div", { class: "controls foot" },
      more ?? (counts.all > rows.length && h("a", { href: link("changes", { step: revision.label, show }) }, `All ${count(counts.all, "change")}`)),
      copyButton("Copy Markdown", () => markdown(site, rows, counts.all)),
    ),
    // That entry would also accept what a filter hides.
    (counts?.slower || counts?.broken) && !["show", "name", ...FILTERS].some((key) => current()[key]) ? fold("Accept them all", () => accepting(site, first, undefined, "Copy entry to accept all")) : null,
  );
  node.classList.add("item");
  return node;
}
