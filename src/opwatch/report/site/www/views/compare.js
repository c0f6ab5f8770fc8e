// Two revisions, as notes for someone who moves from one to the other.
import { noteText } from "../chart.js";
import { loadSeries } from "../data.js";
import { card, copyButton, dim, fold, h, joined, number, select, table } from "../dom.js";
import { amount, code, count, functionName, groupBy, interval, shortened, times } from "../format.js";
import { badge, caseName, detailsOf, nothingMatches, paged, reasonText } from "../parts.js";
import { operatorsIn } from "../recording.js";
import { changed, link, matcher, revisionIn, update } from "../state.js";
import { loadUpgrade } from "../upgrade.js";

const ROWS = 30;
const ROWS_IN_NOTES = { broken: 200, slower: 200, unclear: 0, faster: 30, mended: 30 };
// So little may be a cost of every call, such as that of starting a backward pass, and not the operator's own.
const SMALL_SECONDS = 3e-5;
const SECTIONS = { broken: "Broken", slower: "Slower, or worse", unclear: "Too noisy to tell", faster: "Faster, or better", mended: "Runs again", partial: "No value at one revision, or at either", same: "About the same" };
const TILES = { broken: "broken", slower: "slower or worse", unclear: "too noisy", faster: "faster" };
const setupName = (series) => `${series.machine} ${series.environment}`;
const byOperator = (rows) => [...groupBy(rows, ({ pair }) => pair[1].operator).values()];
// A long section has a row for each operator's largest change.
const groupsOf = (rows) => (rows.length > ROWS && byOperator(rows).length > 1 ? byOperator(rows) : rows.map((row) => [row]));

function differences(rows, sides) {
  const setups = new Map(rows.map(({ pair }) => [pair.map(setupName).join("\n"), pair]));
  return [...setups.values()].flatMap((pair) => {
    const [base, head] = pair.map((one, side) => sides[side].environments[setupName(one)]);
    const keys = base && head ? Object.keys({ ...base, ...head }).filter((key) => (base[key] ?? "") !== (head[key] ?? "")) : [];
    return keys.map((key) => [`${key.replace(/^env-/, "")}${setups.size > 1 ? ` (${setupName(pair[1])})` : ""}`, ...[base, head].map((side) => String(side[key] ?? "") || "–")]);
  });
}

const changeText = ({ kind, ratio, pair }) => (kind === "broken" ? "✕ broken" : ratio ? times(ratio, pair[1]) : { slower: "worse", faster: "better", same: "no change" }[kind] ?? "–");
const isChange = ({ kind }) => kind === "slower" || kind === "faster";
const stepText = (site, step) => `${step.isUndone ? "undoes" : step.confirmed ? "came with" : "suspected up to"} ${site.revisions[step.commit].label}`;

function outlookText(site, outlook) {
  if (!outlook) return "";
  const { fix, isExact, newest } = outlook;
  const label = (one) => site.revisions[one.at].label;
  const now = newest.hasValue ? `${changeText(newest)} at ${label(newest)}` : `no value at ${label(newest)}`;
  if (!fix) return `not mended: ${now}`;
  return `mended ${isExact ? "in" : "by"} ${label(fix)}${newest.isMended ? "" : `, but ${now}`}`;
}

function releaseNotes(site, labels, { sections, differing, scope }) {
  function line([row, ...others]) {
    const evidence = row.interval ? ` (${interval(row.interval)})` : row.ratio ? " (from stored values)" : "";
    const values = code([row.base, row.head].map((value) => amount(value, row.pair[1].unit)).join(" to "));
    const more = [...(isChange(row) ? row.steps : []).map((step) => stepText(site, step)), outlookText(site, row.outlook), others.length > 0 && `${count(others.length, "more case")} of it too`];
    return `- ${code([row.pair[1].operator, row.pair[1].measure, detailsOf(site, row.pair[1])].join(" "))}: ${[`${changeText(row)}${evidence}, ${values}`, ...more].filter(Boolean).join("; ")}`;
  }
  function section({ kind, groups }) {
    const shown = groups.slice(0, ROWS_IN_NOTES[kind]);
    const rest = groups.length > shown.length && `- ${shown.length ? "and " : ""}${groups.length - shown.length} ${shown.length ? "more" : "not listed"}`;
    return [`#### ${SECTIONS[kind]}`, "", ...shown.map(line), ...(rest ? [rest] : []), ""].join("\n");
  }
  const other = differing.length ? ["<details><summary>What else differed</summary>\n", ...differing.map(([key, base, head]) => `- ${code(key)}: ${code(base)} to ${code(head)}`), "\n</details>"] : [];
  return [`### ${code(site.project)}: ${labels.map(code).join(" to ")}\n`, ...scope.map((text) => `${code(text)}\n`), ...sections.filter(({ kind }) => kind in ROWS_IN_NOTES).map(section), ...other].join("\n");
}

// Such as "AMD EPYC, 1 thread". Another machine can give other ratios.
function measuredOn(rows, side) {
  const setups = [...new Set(rows.map(({ pair }) => setupName(pair[1])))].map((name) => side.environments[name]).filter(Boolean);
  const texts = setups.map((one) => [one.cpu || one.machine, one["env-threads"] && count(Number(one["env-threads"]), "thread")].filter(Boolean).join(", with "));
  return texts.length > 0 && `Measured on ${[...new Set(texts)].join("; ")}.`;
}

function recordingChooser(site) {
  const problem = h("span", { class: "worse", role: "alert" });
  async function onchange({ target }) {
    try {
      const { operators, unknown, hasBackward } = await operatorsIn(site, target.files[0]);
      update({ operators: operators.join(" "), unknown: unknown.join(" "), pass: !hasBackward && site.axes.pass.length > 1 ? "forward" : null });
    } catch (error) {
      problem.textContent = error.message;
    }
  }
  return site.framework && [h("label", {}, "Your model's file from ", h("code", {}, "opwatch record"), " ", h("input", { id: "recording", type: "file", accept: ".py", onchange })), problem];
}

function narrowing(site, { operators, unknown, family, pass }) {
  const names = (list) => list.replaceAll(" ", ", ");
  const which = [family && `the family ${family}`, operators && `${count(operators.split(" ").length, site.noun)} of your model${pass ? `, ${pass}` : ""}, at the shapes that were measured here`];
  const all = h("a", { href: changed({ operators: null, unknown: null, family: null, ...(operators && { pass: null }) }) }, "Show all");
  const text = h("p", {}, `Only ${which.filter(Boolean).join(", and ")}. `, unknown && `Nothing is known here of ${names(unknown)}. `, all);
  return (family || operators) && h("div", { class: "notice narrowing" }, text, operators && fold("Which ones", () => names(operators)));
}

export default async function compare(site, state) {
  const head = revisionIn(site, state, "head", site.head);
  const ends = [revisionIn(site, state, "base", site.revisions[head].parent ?? Math.max(head - 1, 0)), head];
  const labels = ends.map((at) => site.revisions[at].label);
  const [series, matches, wanted] = [await loadSeries(), matcher(site, state), state.operators?.split(" ")];
  const all = series.all.filter((one) => matches(one) && (!wanted || wanted.includes(one.operator)) && (!state.family || one.family === state.family));
  const { rows, sides, outlook } = await loadUpgrade(site, { ...series, all }, ends);
  const byKind = groupBy(rows, (row) => row.kind);
  const sections = Object.keys(SECTIONS).filter((kind) => byKind.has(kind)).map((kind) => {
    const groups = groupsOf(byKind.get(kind));
    const [shown, more] = paged(groups, state, ROWS, kind);
    return { kind, groups, shown, more };
  });
  await Promise.all(sections.flatMap(({ kind, groups, shown }) => groups.slice(0, Math.max(shown.length, ROWS_IN_NOTES[kind] ?? 0))).map(async ([row]) => (row.outlook = await outlook(row))));
  const [differing, machines] = [differences(rows, sides), measuredOn(rows, sides[1])];
  const scope = [machines, all.length < series.all.length && `Only ${all.length} of ${count(series.all.length, "case")}${state.operators ? ", those of one model's operators" : ""}.`].filter(Boolean);

  function caseRow([row, ...others]) {
    const [base, own] = row.pair;
    const notes = row.notes.map((note, side) => (note || Number.isNaN([row.base, row.head][side])) && note?.[0] !== "paired" && reasonText(`${labels[side]}: ${note ? noteText(note) : "not measured"}`, "dim"));
    const across = base !== own && h("p", { class: "notice" }, `Not like for like: ${setupName(base)}, and then ${setupName(own)}`);
    const stepLink = (step) => [h("a", { href: link("changes", { step: site.revisions[step.commit].label, q: own.operator }) }, stepText(site, step)), step.function && ` in ${functionName(step.function, 90)}`];
    const remarks = joined([
      ...(isChange(row) ? row.steps.map(stepLink) : []),
      row.kind === "slower" && own.unit === "seconds" && row.head - row.base < SMALL_SECONDS && `only ${amount(row.head - row.base, own.unit)} a call`,
      others.length > 0 && h("a", { href: changed({ q: own.operator }) }, count(others.length, "more case")),
    ], " · ");
    const later = row.outlook && badge(outlookText(site, row.outlook), row.outlook.newest.isMended ? "" : "open");
    const name = h("td", { class: "name" }, caseName(site, own, head), " ", later, remarks.length > 0 && h("div", { class: "dim" }, remarks), across, notes);
    const evidence = row.ratio && h("div", { class: "dim" }, row.interval ? interval(row.interval) : "stored values only");
    return h("tr", { class: `item ${row.kind}` }, number(changeText(row), evidence), number(amount(row.base, own.unit)), number(amount(row.head, own.unit)), name);
  }

  const tally = (own) => `${count(own.length, "case")} of ${count(byOperator(own).length, site.noun)}`;
  function section({ kind, shown, more }) {
    const node = card([SECTIONS[kind], h("span", { class: "dim" }, ` ${tally(byKind.get(kind))}`)], table(["change", ...labels, ""], shown.map(caseRow)), more);
    node.id = `section-${kind}`;
    return node;
  }

  const compared = rows.filter((row) => row.kind !== "partial");
  function tile([kind, words]) {
    const own = byKind.get(kind) ?? [];
    const onclick = () => document.getElementById(`section-${kind}`)?.scrollIntoView();
    return (own.length > 0 || kind === "slower") && h("button", { class: `tile ${kind === "faster" || kind === "unclear" ? kind : "open"}${own.length ? "" : " none"}`, onclick }, h("strong", {}, own.length.toLocaleString("en")), ` ${words}`, h("span", { class: "dim" }, `of ${count(compared.length, "case")}`));
  }

  const options = site.revisions.map(({ label, subject }) => [label, subject.includes(label) ? label : `${label} ${shortened(subject, 40)}`]);
  const choose = (key, side) => h("label", {}, `${["From", "To"][side]} `, select(key, key, options, labels[side], (value) => update({ base: labels[0], head: labels[1], [key]: value })));
  const differenceRow = (cells) => h("tr", {}, cells.map((text, at) => h("td", { class: at ? "" : "name" }, text)));
  return [
    h("h1", {}, `From ${labels[0]} to ${labels[1]}`),
    h("div", { class: "controls" }, choose("base", 0), choose("head", 1), copyButton("Copy as release notes", () => releaseNotes(site, labels, { sections, differing, scope })), recordingChooser(site)),
    narrowing(site, state),
    compared.length > 0 && h("div", { class: "tiles" }, Object.entries(TILES).map(tile)),
    machines && dim(machines),
    sections.map(section),
    rows.length > 0 && card("What else differed", differing.length ? table(["", ...labels], differing.map(differenceRow)) : dim("Nothing that was recorded of the machine or the environment.")),
    rows.length > 0 && dim("A ratio is the product of the paired comparisons on the way, wherever those join the two revisions. A case counts as changed from 10%, or from 2% if a step is confirmed and none goes the other way."),
    rows.length === 0 && (all.length ? dim("Nothing of this was measured at either revision.") : nothingMatches()),
  ];
}
