import { noteText } from "../chart.js";
import { loadSideBySide } from "../data.js";
import { card, dim, h, number, table } from "../dom.js";
import { amount, count, times } from "../format.js";
import { chartOf, hasLanding, paged, reasonText } from "../parts.js";
import { cleared, link, matcher } from "../state.js";

const TABLES = 40;

export default async function versus(site, state) {
  const matches = matcher(site, state);
  const tables = await loadSideBySide();
  const [shown, more] = paged(tables.filter((rows) => rows.some((one) => matches(one, one.site))), state, TABLES);
  const [manyMachines, manyThreads] = ["machine", "threads"].map((key) => new Set(tables.map(([first]) => first[key])).size > 1);
  // A site of an earlier release has only the parts.
  const how = (one) => one.how ?? [one.layout, one.implementation, one.library_off && `${one.library_off} off`, one.device].filter(Boolean).join(" ");

  function comparison(rows) {
    const manySetups = new Set(rows.map((one) => `${one.site} ${how(one)}`)).size < rows.length;
    const timed = rows.filter((one) => one.ratio).length;
    function row(one, place) {
      const text = `${one.site} ${one.revision}`;
      const isHere = one.site === site.history;
      const chart = link("operator", { ...cleared(), ...chartOf(site, one), ...(!isHere && { setup: `${one.machine} ${one.environment}` }) });
      const href = one.value && (isHere ? chart : hasLanding(site) && `../${encodeURIComponent(one.site)}/index.html${chart}`);
      const name = h("td", { class: "name" }, href ? h("a", { href }, text) : text, " ", h("span", { class: "dim" }, how(one), manySetups && ` ${one.environment}`));
      if (!one.value) return h("tr", {}, name, h("td", { class: "dim", colspan: 3 }, one.note ? reasonText(noteText(one.note)) : "no value"));
      if (!one.ratio) return h("tr", {}, name, number(amount(one.value, "seconds")), h("td", { class: "dim", colspan: 2 }, `not ranked, since it is ${one.note ? "stale" : "from an older revision"}`));
      const rank = place > 0 ? times(one.ratio) : timed === 1 ? (rows[1].value ? "the only current one" : "the only one that ran") : timed < rows.length ? "fastest of those ranked" : "fastest";
      return h("tr", {}, name, number(amount(one.value, "seconds")), number(rank), h("td", { class: "wide" }, h("div", { class: "bar", style: { width: `${100 * one.share}%` } })));
    }
    const [{ operator, pass, work, machine, threads }] = rows;
    const node = card([`${operator} ${pass} `, h("span", { class: "dim" }, work, manyMachines && ` · ${machine}`, manyThreads && threads && ` · ${count(Number(threads), "thread")}`)], table([], rows.map(row)));
    node.classList.add("item");
    return node;
  }

  return [
    h("h1", {}, "The same work, side by side"),
    dim("The newest stored result of each way to do it on one machine, with the same threads. A filter keeps each table that has a matching row. For a paired comparison with intervals, run ", h("code", {}, "opwatch versus OPERATOR"), "."),
    h("div", { class: "pair" }, shown.map(comparison)),
    more,
    shown.length === 0 && card("Nothing to put side by side", dim("Widen the filters, or track another framework:"), h("pre", {}, "opwatch track --framework numpy")),
  ];
}
