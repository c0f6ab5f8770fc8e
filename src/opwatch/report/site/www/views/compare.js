import { card, dim, h, number, select, table } from "../dom.js";
import { amount, times } from "../format.js";
import { caseName, nothingMatches, paged, placeOf } from "../parts.js";
import { load, matcher, update } from "../state.js";

const COLOURED_FROM = Math.log(1.1);

function environmentDifferences(base, head, labels) {
  const setups = Object.keys(base).filter((setup) => Object.hasOwn(head, setup));
  const rows = setups.flatMap((setup) =>
    Object.keys({ ...base[setup], ...head[setup] })
      .filter((key) => base[setup][key] !== head[setup][key])
      .map((key) => h("tr", {}, [setups.length > 1 ? `${key} (${setup})` : key, base[setup][key], head[setup][key]].map((text) => h("td", {}, text ?? "–")))),
  );
  const nothing = setups.length ? "No difference." : "These revisions were not measured on the same machine and environment.";
  return card("Environments", rows.length ? table(["", ...labels], rows) : dim(nothing));
}

export default async function compare(site, state) {
  const labels = site.revisions.map(({ label }) => label);
  const find = (name, otherwise) => (labels.includes(name) ? labels.indexOf(name) : Math.max(0, otherwise));
  const newest = site.revisions.findLastIndex((revision) => !placeOf(revision));
  const last = newest < 0 ? labels.length - 1 : newest;
  const ends = [find(state.base, site.revisions[last].parent ?? last - 1), find(state.head, last)];
  const [series, values, ...details] = await Promise.all([load("series.json"), load("values.bin"), ...ends.map((at) => load(`revisions/${at}.json`))]);
  const matches = matcher(state);
  const cases = series
    .map((one, index) => {
      const [base, head] = ends.map((at) => values[index * labels.length + at]);
      const notes = details.map((detail) => detail.notes[index]);
      const broke = base > 0 && notes[1] && notes[1][0] !== "stale";
      return { one, base, head, notes, broke, size: broke ? 1e9 : Math.abs(Math.log(head / base)) || (base === head ? 0 : -1) };
    })
    .filter(({ one, base, head, notes }) => matches(one) && (base >= 0 || head >= 0 || notes.some(Boolean)))
    .sort((a, b) => b.size - a.size);
  const [shown, more] = paged(cases, state, 100);

  function row({ one, base, head, notes, broke, size }) {
    const kind = broke ? "broken" : size < COLOURED_FROM ? "" : head > base ? "slower" : "faster";
    const reasons = notes.map((note, side) => note && dim(`${labels[ends[side]]}: ${note.join(": ")}`));
    const change = broke ? "✕ broken" : size < 0 ? "–" : times(head / base, one.unit);
    return h("tr", { class: kind }, number(change), number(amount(base, one.unit)), number(amount(head, one.unit)), h("td", { class: "name" }, caseName(site, one), reasons));
  }

  const options = site.revisions.map(({ label, subject }) => [label, subject.includes(label) ? label : `${label} ${subject.slice(0, 40)}`]);
  const choose = (key, side) => h("label", {}, `${key} `, select(key, key, options, labels[ends[side]], (value) => update({ [key]: value })));
  const names = ends.map((at) => labels[at]);
  return [
    h("div", { class: "controls" }, choose("base", 0), choose("head", 1)),
    environmentDifferences(details[0].environments, details[1].environments, names),
    card("Cases", dim("These are stored values. The Changes view shows which differences a paired comparison confirmed."), cases.length ? table(["change", ...names, "case"], shown.map(row)) : nothingMatches(), more),
  ];
}
