import { load, loadSeries } from "../data.js";
import { card, color, dim, h } from "../dom.js";
import { count, groupBy, times } from "../format.js";
import { nothingMatches, paged } from "../parts.js";
import { AXES, changed, link, matcher } from "../state.js";

// See overview.py for how levels are stored.
const [SCALE, NO_VALUE] = [1000, -32768];
const FULL_COLOUR = Math.log(2);
const ROWS = 60;

const kindOf = ({ ratio }) => (Math.abs(Math.log(ratio ?? 1)) < Math.log(1.05) ? "" : ratio > 1 ? "worse" : "better");

function ticks(revisions) {
  const every = Math.ceil(revisions.length / Math.max(2, Math.floor(Math.min(innerWidth, 900) / (40 + 9 * revisions[0].label.length))));
  const tick = ({ label }, at) => at % every === Math.floor(every / 2) && h("span", { style: { left: `${(100 * (at + 0.5)) / revisions.length}%` } }, label);
  return h("div", { class: "ticks", "aria-hidden": "true" }, revisions.map(tick));
}

function leftOut(site, { compared, new: added, absent }) {
  const parts = [absent && `${absent} with no value there, or with values of zero or less`, added && `${added} new`].filter(Boolean);
  return `${count(compared, "series")} compared at ${site.revisions[site.head].label}${parts.length ? `; left out: ${parts.join(", ")}` : ""}`;
}

export default async function overview(site, state) {
  const slices = await load("overview.json");
  const metric = state.metric || (Object.hasOwn(slices, "time") ? "time" : Object.keys(slices)[0]);
  const own = Object.hasOwn(slices, metric) ? slices[metric] : {};
  const filters = Object.keys(AXES).filter((axis) => axis !== "metric" && state[axis]).map((axis) => `${axis}=${state[axis]}`);
  if (!["", ...filters].every((filter) => Object.hasOwn(own, filter))) return nothingMatches();
  const [applied = "", ...ignored] = filters.filter((filter) => own[filter] !== own[""]);
  const [families, buffer] = await Promise.all(["json", "bin"].map((kind) => load(`overview/${own[applied]}.${kind}`)));
  const [levels, width] = [new Int16Array(buffer), site.revisions.length];
  const units = { unit: metric === "time" ? "seconds" : "mixed" };
  const [worse, better, neutral] = ["worse", "better", "rule"].map((name) => color(name).match(/\d+/g).map(Number));
  const status = h("p", { class: "status", "aria-live": "polite" });
  const summary = (one) => (one.ratio ? `${times(one.ratio, units)}${one.newest === site.head ? "" : ` at ${site.revisions[one.newest].label}`}` : "nothing to compare");

  // Each cell is a link. The pointer or the arrow keys choose which.
  function cells(one, row, address) {
    const logs = Array.from(levels.subarray(row * width, (row + 1) * width), (level) => (level === NO_VALUE ? NaN : level / SCALE));
    const canvas = h("canvas", { width, height: 1 });
    const pen = canvas.getContext("2d", { willReadFrequently: true });
    const image = pen.createImageData(width, 1);
    logs.forEach((value, at) => {
      const [strength, full] = [Math.min(1, Math.abs(value) / FULL_COLOUR), value > 0 ? worse : better];
      if (!Number.isNaN(value)) image.data.set([...neutral.map((channel, n) => channel + strength * (full[n] - channel)), 255], 4 * at);
    });
    pen.putImageData(image, 0, 0);
    let chosen = one.newest ?? site.head;
    const marker = h("span", { class: "marker", style: { width: `${100 / width}%` } });
    function choose(at) {
      chosen = Math.max(0, Math.min(width - 1, at));
      const { label } = site.revisions[chosen];
      marker.style.left = `${(100 * chosen) / width}%`;
      status.textContent = `${one.name} at ${label}: ${Number.isNaN(logs[chosen]) ? "no value; open it to see why" : times(Math.exp(logs[chosen]), units)}`;
      node.href = address(label);
    }
    const point = (event) => choose(Math.floor(((event.clientX - canvas.getBoundingClientRect().left) / canvas.clientWidth) * width));
    function onkeydown(event) {
      const next = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: width }[event.key];
      if (next == null || event.altKey) return;
      event.preventDefault();
      choose(next);
    }
    const node = h("a", { class: "cells", href: address(site.revisions[chosen].label), "aria-label": `${one.name} by revision`, onpointermove: point, onpointerdown: point, onfocus: () => choose(chosen), onkeydown }, canvas, marker);
    return node;
  }

  function operatorRow({ one, row }) {
    const address = (at) => link("operator", { name: one.name, q: null, at });
    const partial = one.absent + one.new > 0 && h("span", { class: "dim", title: leftOut(site, one) }, ` · ${one.compared} of ${one.compared + one.absent + one.new}`);
    return h("div", { class: "heat item" }, h("a", { href: address(), title: one.name }, one.name.replace(`${one.family}.`, "")), cells(one, row, address), h("span", { class: kindOf(one) }, summary(one), partial));
  }

  // It opens the same two revisions that its colour is about.
  function familyCells({ family, row }) {
    const first = levels.subarray(row * width, (row + 1) * width).findIndex((level) => level !== NO_VALUE);
    return cells(family, row, (head) => link("compare", { base: site.revisions[first]?.label, head, family: family.name, metric }));
  }

  const matches = matcher(site, { q: state.q });
  const wanted = state.q && new Set((await loadSeries()).all.filter((one) => matches(one, one.family)).map((one) => one.operator));
  const worstFirst = (items, own) => items.sort((a, b) => (own(b).ratio ?? 0) - (own(a).ratio ?? 0));
  let row = 0;
  const headings = families.map((family) => {
    const heading = { family, row: row++ };
    const members = family.operators.map((one) => ({ heading, one: { ...one, family: family.name }, row: row++ }));
    return Object.assign(heading, { members: worstFirst(members.filter(({ one }) => !wanted || wanted.has(one.name)), ({ one }) => one) });
  });
  const matching = worstFirst(headings.filter(({ members }) => members.length > 0), ({ family }) => family);
  const chosen = matching.filter(({ family }) => family.name === state.family);
  const [shown, more] = paged((chosen.length ? chosen : matching).flatMap(({ members }) => members), state, ROWS);
  const tickRow = () => h("div", { class: "heat" }, h("span"), ticks(site.revisions), h("span"));
  function familyRow(heading) {
    const { family } = heading;
    const worse = family.operators.filter((one) => kindOf(one) === "worse").length;
    const name = h("a", { href: changed({ family: family.name, limit: null }) }, family.name);
    return h("div", { class: "heat family" }, name, familyCells(heading), h("span", { class: kindOf(family) }, summary(family), h("span", { class: "dim" }, ` · ${worse} of ${family.operators.length} worse`)));
  }
  const familyCard = ([heading, members]) =>
    card(
      [heading.family.name, h("span", { class: "dim" }, ` ${count(heading.family.operators.length, site.noun)}, overall ${summary(heading.family)}`)],
      dim(leftOut(site, heading.family)),
      tickRow(),
      heading.family.operators.length > 1 && h("div", { class: "heat" }, h("strong", {}, "overall"), familyCells(heading), h("span")),
      members.map(operatorRow),
    );
  return [
    h("h1", {}, `How ${metric.replaceAll("_", " ")} has changed`),
    dim(`Since each ${site.noun}'s first measurement, from the values on its charts. A series that starts, fails or ends moves nothing. Orange is worse and blue is better, strongest at 2×. A blank cell has no value. Choose a cell to open it.`),
    ignored.length > 0 && h("p", { class: "notice" }, `This view takes one filter besides the metric. It shows ${applied}, and does not apply ${ignored.join(" or ")}.`),
    chosen.length > 0 ? h("p", {}, h("a", { href: changed({ family: null, limit: null }) }, "All families")) : matching.length > 1 && card([site.framework ? "Families " : "Modules ", h("span", { class: "dim" }, "the worst first")], tickRow(), matching.map(familyRow)),
    [...groupBy(shown, ({ heading }) => heading)].map(familyCard),
    shown.length === 0 && nothingMatches(),
    more,
    status,
  ];
}
