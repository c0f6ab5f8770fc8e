import { chart } from "../chart.js";
import { card, dim, h, number, select, table } from "../dom.js";
import { amount, count, groupBy, measure, variant } from "../format.js";
import { changeRow, nothingMatches, placeOf, stepTitle } from "../parts.js";
import { load, matcher, update } from "../state.js";

const ORDER = ["forward", "backward", "forward memory", "backward memory"];
const rank = (name) => (ORDER.includes(name) ? ORDER.indexOf(name) : ORDER.length);

function profile(functions) {
  const row = (one) =>
    h(
      "tr",
      {},
      number(`${one.added_seconds < 0 ? "−" : "+"}${amount(Math.abs(one.added_seconds), "seconds")}`),
      h("td", { class: "name" }, one.name, h("span", { class: "dim" }, one.file && ` ${one.file}:${one.line}`, one.touched && ", in the diff")),
    );
  return functions?.length > 0 && table([], functions.map(row));
}

function withoutValue(site, series) {
  const notes = series.flatMap((one) => Object.entries(one.notes).map(([at, note]) => ({ at: Number(at), note, one })));
  const row = (group) => {
    const labels = [...new Set(group.map(({ at }) => at))].sort((a, b) => a - b).map((at) => site.revisions[at].label);
    const where = labels.length > 3 ? `${count(labels.length, "revision")}, ${labels[0]} to ${labels.at(-1)}` : labels.join(", ");
    const [status, reason] = group[0].note;
    const cases = new Set(group.map(({ one }) => one.name));
    const which = cases.size > 1 ? count(cases.size, "case") : [...cases][0];
    return h("tr", {}, number(status), number(where), h("td", { class: "name" }, reason, dim(which)));
  };
  return notes.length > 0 && card("Skips, failures and stale results", table([], [...groupBy(notes, ({ note }) => String(note)).values()].map(row)));
}

export default async function operator(site, state) {
  if (site.operators.length === 0) return nothingMatches();
  const searched = site.operators.find((name) => state.q && name.includes(state.q.toLowerCase()));
  const name = site.operators.includes(state.name) ? state.name : (searched ?? site.changes[0]?.operator ?? site.operators[0]);
  const page = await load(`operators/${site.operators.indexOf(name)}.json`);
  const matches = matcher(state);
  const series = page.series.filter((one) => matches(one));
  const labels = site.revisions.map(({ label }) => label);
  const [from, to] = [Math.max(labels.indexOf(state.from), 0), labels.includes(state.to) ? labels.indexOf(state.to) : labels.length - 1].sort((a, b) => a - b);
  const view = { log: state.scale !== "linear", from, to, onZoom: (start, end) => update({ from: labels[start], to: labels[end] }) };
  const differs = (key) => new Set(series.map((one) => one[key])).size > 1;
  const setups = ["machine", "environment"].filter(differs);
  const labelled = (one) => ({ ...one, label: [one.work ?? one.name, variant(one), ...setups.map((key) => one[key])].join(" ") });
  const charts = [...groupBy(series.filter((one) => one.values.some((value) => value > 0)), measure)].sort(([a], [b]) => rank(a) - rank(b));
  const changes = page.changes.filter((change) => matches(change));
  const ended = [...new Set(series.filter((one) => one.ended).map((one) => one.name.split("(")[0]))];
  const choose = (key, label, values, value) => h("label", {}, `${label} `, select(key, label, values.map((one) => [one, one]), value, (chosen) => update({ [key]: chosen })));
  return [
    h(
      "div",
      { class: "controls" },
      choose("name", "Operator", site.operators, name),
      choose("scale", "Scale", ["log", "linear"], view.log ? "log" : "linear"),
      choose("from", "From", labels, labels[from]),
      choose("to", "To", labels, labels[to]),
      to - from < labels.length - 1
        ? h("button", { onclick: () => update({ from: null, to: null }) }, "Reset zoom")
        : h("span", { class: "dim" }, "Drag to zoom. Each shaded band covers the middle half of the samples."),
    ),
    series.length === 0 && nothingMatches(),
    ended.length > 0 && card("Ended series", dim(`No longer declared: ${ended.join(", ")}. To continue a series, declare its benchmark again under that name.`)),
    site.revisions.some(placeOf) && dim("Hollow points are on another branch, or their commit is gone. Each is joined only to its own ancestor."),
    h("div", { class: "pair" }, charts.map(([title, own]) => card(title, chart(site, own.map(labelled), view)))),
    withoutValue(site, series),
    [...groupBy(changes, (change) => `${change.after} ${change.commit}`).values()].map((own) =>
      card(stepTitle(site, own[0]), table([], own.map((change) => changeRow(site, change, profile(change.profile))))),
    ),
  ];
}
