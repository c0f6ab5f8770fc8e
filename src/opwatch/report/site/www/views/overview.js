import { card, color, dim, h } from "../dom.js";
import { count, groupBy, times } from "../format.js";
import { nothingMatches, placeOf } from "../parts.js";
import { link, load, matcher } from "../state.js";

const FULL_COLOUR = Math.log(2);

// For each revision, the mean over these series of log(value / the series' first value).
function drift(indexes, values, width) {
  const sums = new Float64Array(width);
  const counts = new Uint32Array(width);
  for (const index of indexes) {
    const row = values.subarray(index * width, (index + 1) * width);
    const first = row.find((value) => value > 0);
    row.forEach((value, position) => {
      if (value > 0) {
        sums[position] += Math.log(value / first);
        counts[position] += 1;
      }
    });
  }
  return Array.from(sums, (sum, position) => sum / counts[position]);
}

function ticks(revisions) {
  const every = Math.ceil(revisions.length / Math.max(2, Math.floor(Math.min(innerWidth, 1280) / 130)));
  const tick = ({ label }, position) =>
    position % every === Math.floor(every / 2) && h("span", { style: { left: `${(100 * (position + 0.5)) / revisions.length}%` } }, label);
  return h("div", { class: "ticks" }, revisions.map(tick));
}

export default async function overview(site, state) {
  const [series, values] = await Promise.all([load("series.json"), load("values.bin")]);
  const width = site.revisions.length;
  const matches = matcher({ ...state, metric: state.metric || "time" });
  const chosen = [...series.keys()].filter((index) => matches(series[index]));
  if (chosen.length === 0) return nothingMatches();
  const unit = series[chosen[0]].unit;
  const [worse, better, neutral] = ["worse", "better", "rule"].map(color);
  const status = h("p", { class: "status" });
  const newest = (logs) => logs.findLast((value, at) => !Number.isNaN(value) && !placeOf(site.revisions[at])) ?? logs.findLast((value) => !Number.isNaN(value)) ?? 0;

  function row(name, logs) {
    const canvas = h("canvas", { width, height: 1, role: "img", "aria-label": `${name}: ${times(Math.exp(newest(logs)), unit)}` });
    const pen = canvas.getContext("2d");
    logs.forEach((value, position) => {
      if (Number.isNaN(value)) return;
      for (const [fill, alpha] of [[neutral, 0.5], [value > 0 ? worse : better, Math.min(1, Math.abs(value) / FULL_COLOUR)]]) {
        Object.assign(pen, { fillStyle: fill, globalAlpha: alpha });
        pen.fillRect(position, 0, 1, 1);
      }
    });
    canvas.addEventListener("pointermove", (event) => {
      const position = Math.max(0, Math.min(width - 1, Math.floor((event.offsetX / canvas.clientWidth) * width)));
      const value = Number.isNaN(logs[position]) ? "no value" : times(Math.exp(logs[position]), unit);
      status.textContent = `${name} at ${site.revisions[position].label}: ${value}`;
    });
    return [h("a", { href: link("operator", { name, q: null }) }, name), canvas];
  }

  function family([name, indexes]) {
    const operators = [...groupBy(indexes, (index) => series[index].operator)].map(([operator, own]) => [operator, drift(own, values, width)]);
    const mean = operators.reduce((sum, [, logs]) => sum + newest(logs), 0) / operators.length;
    const summary = h("span", { class: "dim" }, ` ${count(operators.length, "operator")}, overall ${times(Math.exp(mean), unit)}`);
    return card([name, summary], h("div", { class: "heat" }, h("span"), ticks(site.revisions), operators.map((one) => row(...one))));
  }

  return [
    dim("Each operator's change since its first measurement, as the geometric mean of its cases. Orange is worse and blue is better; the colour is strongest at 2× or more. A blank cell has no value."),
    [...groupBy(chosen, (index) => series[index].family)].map(family),
    status,
  ];
}
