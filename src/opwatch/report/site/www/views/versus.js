import { card, dim, h, number, table } from "../dom.js";
import { amount, groupBy, times, variant } from "../format.js";
import { paged } from "../parts.js";
import { load, matcher } from "../state.js";

export default async function versus(site, state) {
  const matches = matcher(state);
  const latest = (await load("versus.json")).filter((one) => matches(one, one.site));
  const groups = [...groupBy(latest, (one) => [one.operator, one.pass, one.work, one.machine].join("\n")).values()];
  const [shown, more] = paged(groups.filter((group) => group.length > 1), state, 40);
  const manyMachines = new Set(latest.map((one) => one.machine)).size > 1;

  function comparison(group) {
    const sorted = group.toSorted((a, b) => a.value - b.value);
    const manySetups = new Set(group.map((one) => `${one.site} ${variant(one)}`)).size < group.length;
    const row = (one, place) =>
      h(
        "tr",
        {},
        h("td", {}, `${one.site} ${one.revision} `, h("span", { class: "dim" }, variant(one), manySetups && ` ${one.environment}`)),
        number(amount(one.value, "seconds")),
        number(place === 0 ? "fastest" : times(one.value / sorted[0].value)),
        h("td", { class: "wide" }, h("div", { class: "bar", style: { width: `${(100 * one.value) / sorted.at(-1).value}%` } })),
      );
    const [{ operator, pass, work, machine }] = group;
    return card([`${operator} ${pass} `, h("span", { class: "dim" }, work, manyMachines && ` · ${machine}`)], table([], sorted.map(row)));
  }

  return [
    dim("The newest stored time of each variant that does the same work on the same machine. For a paired comparison with intervals, run ", h("code", {}, "opwatch versus OPERATOR"), "."),
    h("div", { class: "pair" }, shown.map(comparison)),
    more,
    shown.length === 0 && card("Nothing to put side by side", dim("Widen the filters, or track another framework:"), h("pre", {}, "opwatch track --framework numpy")),
  ];
}
