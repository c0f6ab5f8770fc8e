// Two revisions, as release notes. There are too many pairs to compute ahead, so this view divides their values.
import { isFailure, noteText } from "../chart.js";
import { loadPoints, loadSeries } from "../data.js";
import { card, copyButton, dim, h, number, select, table } from "../dom.js";
import { amount, code, count, groupBy, times } from "../format.js";
import { badge, caseName, detailsOf, nothingMatches, paged } from "../parts.js";
import { matcher, revisionIn, update } from "../state.js";

// Stored values are noisy, so a smaller difference counts only if a paired comparison has confirmed it.
const LEAST_RATIO = 1.1;
const [ROWS, ROWS_IN_NOTES] = [30, 30];
const SECTIONS = { broken: "Broken", slower: "Slower, or worse", faster: "Faster, or better", mended: "Runs again", partial: "No value at one revision, or at either", same: "About the same" };
const setupName = (series) => `${series.machine} ${series.environment}`;

// Each series with itself. If a case was tried in one setup at the base and in another at the head, those two.
function pairUp(all, sides) {
  const wasTried = (one, side) => !Number.isNaN(sides[side].values[one.series]) || sides[side].noteAt(one.series);
  return [...groupBy(all, (one) => `${one.name} ${one.ended}`).values()].flatMap((own) => {
    const [onlyBase, onlyHead] = [0, 1].map((side) => own.filter((one) => wasTried(one, side) && !wasTried(one, 1 - side)));
    const across = onlyBase.flatMap((base) => {
      const at = Math.max(onlyHead.findIndex((head) => head.machine === base.machine), 0);
      return [[base, onlyHead.splice(at, 1)[0] ?? base]];
    });
    return [...own.filter((one) => wasTried(one, 0) && wasTried(one, 1)).map((one) => [one, one]), ...across, ...onlyHead.map((one) => [one, one])];
  });
}

function judge(pair, sides, confirmed) {
  const [base, head] = pair.map((one, side) => sides[side].values[one.series]);
  const notes = pair.map((one, side) => sides[side].noteAt(one.series));
  const row = { pair, base, head, notes, ratio: base > 0 && head > 0 ? head / base : null, size: 0 };
  if (Number.isNaN(base) || Number.isNaN(head)) {
    return { ...row, kind: isFailure(notes[1]) && !isFailure(notes[0]) ? "broken" : !Number.isNaN(head) && isFailure(notes[0]) ? "mended" : "partial" };
  }
  const size = row.ratio ? Math.abs(Math.log(row.ratio)) : base === head ? 0 : Infinity;
  const direction = head > base !== pair[1].higher_is_better ? "slower" : "faster";
  const isConfirmed = size > 0 && pair[0] === pair[1] && confirmed.has(`${pair[1].series} ${direction}`);
  return { ...row, size, isConfirmed, kind: size > Math.log(isConfirmed ? 1.02 : Math.max(LEAST_RATIO, pair[1].factor)) ? direction : "same" };
}

function differences(rows, sides) {
  const setups = new Map(rows.map(({ pair }) => [pair.map(setupName).join("\n"), pair]));
  return [...setups.values()].flatMap((pair) => {
    const [base, head] = pair.map((one, side) => sides[side].environments[setupName(one)]);
    const keys = base && head ? Object.keys({ ...base, ...head }).filter((key) => (base[key] ?? "") !== (head[key] ?? "")) : [];
    return keys.map((key) => [`${key.replace(/^env-/, "")}${setups.size > 1 ? ` (${setupName(pair[1])})` : ""}`, ...[base, head].map((side) => String(side[key] ?? "") || "–")]);
  });
}

const changeText = ({ kind, ratio, pair }) => (kind === "broken" ? "✕ broken" : ratio ? times(ratio, pair[1]) : { slower: "worse", faster: "better", same: "no change" }[kind] ?? "–");

function releaseNotes(site, labels, sections, differing) {
  const line = (row) => `- ${code([row.pair[1].operator, row.pair[1].measure, detailsOf(site, row.pair[1])].join(" "))}: ${changeText(row)}, ${code([row.base, row.head].map((value) => amount(value, row.pair[1].unit)).join(" to "))}${row.isConfirmed ? ", with a confirmed step" : ""}`;
  const section = ([kind, rows]) => [`#### ${SECTIONS[kind]}`, "", ...rows.slice(0, ROWS_IN_NOTES).map(line), rows.length > ROWS_IN_NOTES ? `- and ${rows.length - ROWS_IN_NOTES} more\n` : ""].join("\n");
  const other = differing.length ? ["#### What else differed\n", ...differing.map(([key, base, head]) => `- ${code(key)}: ${code(base)} to ${code(head)}`)] : [];
  return [`### ${code(site.project)}: ${labels.map(code).join(" to ")}\n\nFrom stored values.\n`, ...sections.filter(([kind]) => !["same", "partial"].includes(kind)).map(section), ...other].join("\n");
}

export default async function compare(site, state) {
  const head = revisionIn(site, state, "head", site.head);
  const ends = [revisionIn(site, state, "base", site.revisions[head].parent ?? Math.max(head - 1, 0)), head];
  const [{ all, confirmed }, ...sides] = await Promise.all([loadSeries(), ...ends.map((at) => loadPoints(`revisions/${at}`))]);
  const labels = ends.map((at) => site.revisions[at].label);
  const ancestry = (at) => {
    const found = new Set();
    for (; at != null; at = site.revisions[at].parent) found.add(at);
    return found;
  };
  const [beforeBase, beforeHead] = ends.map(ancestry);
  const between = confirmed.filter(([, after, commit]) => beforeHead.has(commit) && !beforeBase.has(commit) && (after === ends[0] || !beforeBase.has(after)));
  const confirmedBetween = new Set(between.map(([series, , , verdict]) => `${series} ${verdict}`));
  const matches = matcher(site, state);
  const rows = pairUp(all.filter((one) => matches(one)), sides).map((pair) => judge(pair, sides, confirmedBetween));
  const byKind = groupBy(rows.sort((a, b) => b.size - a.size || 0), (row) => row.kind);
  const sections = Object.keys(SECTIONS).filter((kind) => byKind.has(kind)).map((kind) => [kind, byKind.get(kind)]);
  const differing = differences(rows, sides);

  function caseRow(row) {
    const [base, own] = row.pair;
    const notes = row.notes.map((note, side) => (note || Number.isNaN([row.base, row.head][side])) && note?.[0] !== "paired" && dim(`${labels[side]}: ${note ? noteText(note) : "not measured"}`));
    const across = base !== own && h("p", { class: "notice" }, `Not like for like: ${setupName(base)}, and then ${setupName(own)}`);
    const name = h("td", { class: "name" }, caseName(site, own, head), " ", row.isConfirmed && row.kind !== "same" && badge("a step is confirmed"), across, notes);
    return h("tr", { class: `item ${row.kind}` }, number(changeText(row)), number(amount(row.base, own.unit)), number(amount(row.head, own.unit)), name);
  }

  function section([kind, own]) {
    const [shown, more] = paged(own, state, ROWS, kind);
    const operators = new Set(own.map(({ pair }) => pair[1].operator)).size;
    return card([SECTIONS[kind], h("span", { class: "dim" }, ` ${count(own.length, "case")} of ${count(operators, site.noun)}`)], table(["change", ...labels, ""], shown.map(caseRow)), more);
  }

  const options = site.revisions.map(({ label, subject }) => [label, subject.includes(label) ? label : `${label} ${subject.slice(0, 40)}`]);
  const choose = (key, side) => h("label", {}, `${key} `, select(key, key, options, labels[side], (value) => update({ base: labels[0], head: labels[1], [key]: value })));
  const differenceRow = (cells) => h("tr", {}, cells.map((text, at) => h("td", { class: at ? "" : "name" }, text)));
  return [
    h("h1", {}, `From ${labels[0]} to ${labels[1]}`),
    h("div", { class: "controls" }, choose("base", 0), choose("head", 1), copyButton("Copy as release notes", () => releaseNotes(site, labels, sections, differing))),
    dim("These are the values on each chart's line. A case counts as changed from 10%, or from 2% if a paired comparison has confirmed a change between the two."),
    rows.length > 0 && card("What else differed", differing.length ? table(["", ...labels], differing.map(differenceRow)) : dim("Nothing that was recorded of the machine or the environment.")),
    sections.map(section),
    rows.length === 0 && nothingMatches(),
  ];
}
