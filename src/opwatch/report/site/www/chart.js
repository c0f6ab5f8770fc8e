import { color, h } from "./dom.js";
import { amount, day } from "./format.js";
import { placeOf } from "./parts.js";
import uPlot from "./vendor/uPlot.esm.js";

// Okabe and Ito's palette, which is safe for red-green colour blindness. When colours repeat, lines are dashed.
const COLOURS = ["#0072b2", "#e69f00", "#cc79a7", "#56b4e9", "#009e73", "#d55e00"];
const HEIGHT = 280;

// Ticks for a log axis, at round numbers of the displayed unit. Uses the finest spacing that gives at most eight.
const logTicks = (unit) => (_, __, low, high) => {
  const [base, sets] = unit === "bytes" ? [2, [[1, 1.25, 1.5, 1.75], [1]]] : [10, [[1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8], [1, 2, 5], [1]]];
  const [first, last] = [low, high].map((end) => Math.floor(Math.log(end) / Math.log(base)));
  const powers = Array.from({ length: last - first + 1 }, (_, step) => base ** (first + step));
  const choices = sets.map((set) => powers.flatMap((power) => set.map((m) => m * power)).filter((tick) => low <= tick && tick <= high));
  return choices.find((ticks) => ticks.length <= 8) ?? choices.at(-1);
};

// Draws the points that are off the main line, each with a thin line to its nearest ancestor that has a value.
function drawBranches(plot, site, lines) {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  lines.forEach(({ values, notes }, number) => {
    if (!plot.series[1 + 3 * number].show) return;
    const point = (at) => [plot.valToPos(at, "x", true), plot.valToPos(values[at], "y", true)];
    Object.assign(ctx, { strokeStyle: COLOURS[number % COLOURS.length], lineWidth: devicePixelRatio });
    ctx.setLineDash([]);
    site.revisions.forEach((revision, at) => {
      if (!placeOf(revision) || !(values[at] > 0)) return;
      let from = revision.parent;
      while (from != null && !(values[from] > 0) && !notes[from]) from = site.revisions[from].parent;
      ctx.beginPath();
      ctx.arc(...point(at), 3 * devicePixelRatio, 0, 2 * Math.PI);
      if (values[from] > 0) {
        ctx.moveTo(...point(from));
        ctx.lineTo(...point(at));
      }
      ctx.stroke();
    });
  });
  ctx.restore();
}

function options(site, lines, { log, from, to, onZoom }, width) {
  const { unit } = lines[0];
  const axis = { stroke: color("dim"), grid: { stroke: color("rule"), width: 1 }, ticks: { show: false } };
  const series = [{ label: "revision", value: (_, at) => (at == null ? "–" : `${site.revisions[at].label} ${day(site.revisions[at].date)} ${placeOf(site.revisions[at])}`) }];
  // uPlot is given only the main line, so the scale must make room for the other points.
  const extent = (plot) => {
    const shown = lines.filter((_, number) => plot.series[1 + 3 * number].show);
    const values = shown.flatMap((line) => line.values.slice(from, to + 1)).filter((value) => value > 0);
    return values.length ? [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))] : [1, 1];
  };
  const bands = [];
  lines.forEach((line, number) => {
    const stroke = COLOURS[number % COLOURS.length];
    const edge = { class: "edge", width: 0, points: { show: false }, spanGaps: true, auto: false };
    bands.push({ series: [series.length + 1, series.length + 2], fill: `${stroke}26` });
    series.push(
      {
        label: line.label,
        stroke,
        width: 1.5,
        dash: [[], [6, 4], [2, 3]][Math.floor(number / COLOURS.length) % 3],
        points: { show: to - from < width / 8, size: 6, fill: stroke },
        value: (_, __, ___, at) => amount(line.values[at], unit),
      },
      { ...edge },
      { ...edge },
    );
  });
  return {
    width,
    height: HEIGHT,
    padding: [10, 32, 0, 0],
    series,
    bands,
    scales: {
      x: { time: false, range: () => [from - 0.3, to + 0.3] },
      y: log ? { distr: 3, range: (plot) => [extent(plot)[0] / 1.25, extent(plot)[1] * 1.25] } : { range: (plot) => [0, extent(plot)[1] * 1.1] },
    },
    // Revisions are evenly spaced, so that two with close dates don't overlap.
    axes: [
      { ...axis, space: 9 * Math.max(...site.revisions.map(({ label }) => label.length)), incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 1e4, 1e5], values: (_, ats) => ats.map((at) => site.revisions[at]?.label ?? "") },
      { ...axis, size: 70, ...(log && { splits: logTicks(unit), filter: (_, ticks) => ticks }), values: (_, values) => values.map((value) => (value == null ? "" : amount(value, unit))) },
    ],
    cursor: { drag: { setScale: false } },
    hooks: {
      draw: [(plot) => drawBranches(plot, site, lines)],
      setSelect: [
        (plot) => {
          const [start, end] = [0, plot.select.width].map((offset) => plot.posToVal(plot.select.left + offset, "x"));
          if (plot.select.width > 8) onZoom(Math.floor(start), Math.ceil(end));
        },
      ],
      setSeries: [(plot, index, { show }) => index % 3 === 1 && show != null && [1, 2].forEach((edge) => plot.setSeries(index + edge, { show }))],
    },
  };
}

export function chart(site, lines, view) {
  const holder = h("div");
  // A line continues across revisions that were not measured, and has a gap where a case failed or was skipped.
  const positive = (line, values) => values.map((value, at) => (placeOf(site.revisions[at]) ? undefined : value > 0 ? value : line.notes[at] ? null : undefined));
  const data = [[...site.revisions.keys()], ...lines.flatMap((line) => [line.values, line.highs, line.lows].map((values) => positive(line, values)))];
  let plot;
  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (!holder.isConnected) {
      plot?.destroy();
      observer.disconnect();
    } else if (plot?.width !== contentRect.width) {
      requestAnimationFrame(() => {
        if (plot) plot.setSize({ width: contentRect.width, height: HEIGHT });
        else plot = new uPlot(options(site, lines, view, contentRect.width), data, holder);
      });
    }
  });
  observer.observe(holder);
  return holder;
}
