// The chart of one series. It draws every stored point, and marks every gap that has a reason.
import { color, h } from "./dom.js";
import { amount, day, rate } from "./format.js";
import { placeOf } from "./parts.js";
import uPlot from "./vendor/uPlot.esm.js";

const NOT_TRIED = ["not measured", "nothing is stored for this revision"];
const FAILURES = ["wrong", "failed", "crashed", "timeout", "out_of_memory", "unbuilt"];
export const isFailure = (note) => FAILURES.includes(note?.[0]);
export const isDerived = (note) => ["paired", "carried over"].includes(note?.[0]);
export const noteText = ([status, reason]) => `${status.replaceAll("_", " ")}: ${reason}`;

const isMeasuredApart = (series, at) => !Number.isNaN(series.measured[at]) && series.measured[at] !== Math.fround(series.values[at]);

export function pointText(site, series, at) {
  const [value, low, high] = [series.values, series.lows, series.highs].map((numbers) => numbers[at]);
  const note = series.noteAt(at) ?? (Number.isNaN(value) && NOT_TRIED);
  const spread = !Number.isNaN(low) && ` (middle half ${amount(low, series.unit)} to ${amount(high, series.unit)})`;
  const measured = isMeasuredApart(series, at) && `measured alone as ${amount(series.measured[at], series.unit)}`;
  return [!Number.isNaN(value) && `${amount(value, series.unit)}${spread || ""}`, rate(series.bytes_moved, value), measured, isDerived(note) ? note[0] : note ? noteText(note) : "measured"].filter(Boolean).join(", ");
}

// Round numbers for a log axis. A narrow range gets evenly spaced ones.
function logTicks(low, high) {
  const step = [5, 2, 1].map((size) => size * 10 ** Math.floor(Math.log10((high - low) / 2.5))).find((size) => (high - low) / size >= 2.5);
  if (high / low < 4) return Array.from({ length: 9 }, (_, n) => (Math.ceil(low / step) + n) * step).filter((tick) => tick <= high);
  const first = Math.floor(Math.log10(low));
  const ticks = (multiples) => Array.from({ length: Math.ceil(Math.log10(high)) - first + 1 }, (_, n) => multiples.map((m) => m * 10 ** (first + n))).flat().filter((tick) => low <= tick && tick <= high);
  const decades = ticks([1]);
  return [ticks([1, 2, 5]), ticks([1, 3])].find((some) => some.length <= 5) ?? decades.filter((_, n) => n % Math.ceil(decades.length / 5) === 0);
}

function drawMarks(plot, site, series, { from, to, at: marked }, colours) {
  const { ctx, bbox } = plot;
  const size = devicePixelRatio * (bbox.width / devicePixelRatio / (to - from + 1) > 8 ? 3 : 1.5);
  const x = (at) => plot.valToPos(at, "x", true);
  const point = (at) => [x(at), plot.valToPos(series.values[at], "y", true)];
  const stroke = (colour, draw) => (ctx.beginPath(), draw(), Object.assign(ctx, { strokeStyle: colour, fillStyle: colour }), ctx.stroke());
  const line = (start, end) => (ctx.moveTo(...start), ctx.lineTo(...end));
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.lineWidth = devicePixelRatio;
  if (marked != null) stroke(colours.worse, () => line([x(marked), bbox.top], [x(marked), bbox.top + bbox.height]));
  for (let at = from; at <= to; at++) {
    const [revision, note] = [site.revisions[at], series.noteAt(at)];
    if (Number.isNaN(series.values[at])) {
      const [reach, y] = [3 * devicePixelRatio, bbox.top + bbox.height - 5 * devicePixelRatio];
      if (isFailure(note)) stroke(colours.worse, () => [1, -1].forEach((tilt) => line([x(at) - reach, y - tilt * reach], [x(at) + reach, y + tilt * reach])));
      else if (note) stroke(colours.dim, () => line([x(at) - reach, y], [x(at) + reach, y]));
      else Object.assign(ctx, { fillStyle: colours.dim, font: `${4 * size}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" }).fillText("?", x(at), y - devicePixelRatio);
      continue;
    }
    if (placeOf(revision)) {
      let parent = revision.parent;
      while (parent != null && Number.isNaN(series.values[parent]) && !series.noteAt(parent)) parent = site.revisions[parent].parent;
      if (parent != null && !Number.isNaN(series.values[parent])) stroke(colours.dim, () => line(point(parent), point(at)));
    }
    const [left, top] = point(at);
    if (isMeasuredApart(series, at)) {
      const y = plot.valToPos(series.measured[at], "y", true);
      stroke(colours.dim, () => (line([left - size, y], [left + size, y]), line([left, y - size], [left, y + size])));
    }
    stroke(colours.better, () => (note ? ctx.rect(left - size, top - size, 2 * size, 2 * size) : ctx.arc(left, top, size, 0, 2 * Math.PI)));
    if (!note && !placeOf(revision)) ctx.fill();
  }
  ctx.restore();
}

function options(site, series, view, size, onCursor) {
  const { from, to, onZoom } = view;
  const colours = Object.fromEntries(["dim", "rule", "better", "worse", "band"].map((name) => [name, color(name)]));
  const shown = [series.values, series.measured].flatMap((numbers) => [...numbers.subarray(from, to + 1)]).filter((value) => !Number.isNaN(value));
  const [low, high] = shown.length ? [Math.min(...shown), Math.max(...shown)] : [1, 1];
  const isLog = view.log && low > 0;
  const room = (high - Math.min(low, 0)) / 10 || 1;
  const prefix = series.unit === "bytes" && isLog ? 1024 ** Math.floor(Math.log2(high) / 10) : 1;
  const margin = 1.15 * (high / low) ** 0.08;
  const axis = { stroke: colours.dim, font: "12px system-ui, sans-serif", grid: { stroke: colours.rule, width: 1 }, ticks: { show: false } };
  const edge = { width: 0, points: { show: false }, auto: false };
  return {
    ...size,
    padding: [8, 28, 0, 0],
    legend: { show: false },
    series: [{}, { stroke: colours.better, width: 1.5, points: { show: false } }, edge, { ...edge }],
    bands: [{ series: [2, 3], fill: colours.band }],
    scales: {
      x: { time: false, range: () => [from - 0.3 - (to - from) / 100, to + 0.3 + (to - from) / 100] },
      y: isLog ? { distr: 3, range: () => [low / margin, high * margin] } : { range: () => [Math.min(0, low) - room / 2, high + room] },
    },
    // Revisions are evenly spaced, so that two with close dates don't overlap.
    axes: [
      { ...axis, size: 28, grid: { show: false }, space: 16 + 7 * site.revisions[to].label.length, incrs: [1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 1e5], values: (_, ats) => ats.map((at) => site.revisions[at]?.label ?? "") },
      { ...axis, size: 66, ...(shown.length === 0 && { grid: { show: false } }), ...(isLog && { splits: (_, __, least, most) => logTicks(least / prefix, most / prefix).map((tick) => tick * prefix), filter: (_, ticks) => ticks }), values: (_, values) => values.map((value) => (value == null || shown.length === 0 ? "" : amount(value, ["seconds", "bytes"].includes(series.unit) ? series.unit : "unit"))) },
    ],
    cursor: { y: false, points: { show: false }, drag: { setScale: false } },
    hooks: {
      ready: [selectByTouch],
      draw: [(plot) => drawMarks(plot, site, series, view, colours)],
      setCursor: [(plot) => plot.cursor.left >= 0 && onCursor(Math.max(from, Math.min(to, Math.round(plot.posToVal(plot.cursor.left, "x")))))],
      setSelect: [
        (plot) => {
          const [start, end] = [0, plot.select.width].map((offset) => plot.posToVal(plot.select.left + offset, "x"));
          // Only the revisions inside the selection are kept.
          const [first, last] = [Math.max(from, Math.ceil(start)), Math.min(to, Math.floor(end))];
          if (plot.select.width > 8 && first <= last) onZoom(first, last);
          plot.setSelect({ width: 0, height: 0 }, false);
        },
      ],
    },
  };
}

// uPlot listens only to a mouse. A finger that moves sideways selects too, and one that moves up or down scrolls.
function selectByTouch(plot) {
  let start;
  const left = (event) => Math.max(0, Math.min(plot.over.clientWidth, event.clientX - plot.over.getBoundingClientRect().left));
  const show = (event, isDone) => plot.setSelect({ left: Math.min(start, left(event)), width: Math.abs(left(event) - start), top: 0, height: plot.over.clientHeight }, isDone);
  const actions = {
    pointerdown: (event) => (start = left(event)),
    pointermove: (event) => show(event, false),
    pointerup: (event) => show(event, true),
    pointercancel: () => plot.setSelect({ width: 0, height: 0 }, false),
  };
  for (const [name, act] of Object.entries(actions)) plot.over.addEventListener(name, (event) => event.pointerType === "touch" && act(event));
}

export function chart(site, series, view, height) {
  const { from, to } = view;
  let plot;
  let at = Math.max(from, Math.min(to, view.at ?? series.newest ?? to));
  const readout = h("p", { class: "dim readout" });
  // As a slider, it tells a screen reader the revision that the arrow keys are on.
  const holder = h("div", { class: "chart", style: { height: `${height}px` }, tabindex: 0, role: "slider", "aria-label": `Revisions of ${series.name}`, "aria-valuemin": from, "aria-valuemax": to, onkeydown });
  function read(position) {
    const revision = site.revisions[(at = position)];
    readout.textContent = `${[revision.label, day(revision.date), placeOf(revision)].filter(Boolean).join(", ")}: ${pointText(site, series, at)}`;
    readout.title = readout.textContent;
    holder.setAttribute("aria-valuenow", at);
    holder.setAttribute("aria-valuetext", readout.textContent);
  }
  function onkeydown(event) {
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: from, End: to, PageUp: at + 10, PageDown: at - 10 }[event.key];
    if (next == null || event.altKey) return;
    event.preventDefault();
    const position = Math.max(from, Math.min(to, next));
    plot?.setCursor({ left: plot.valToPos(position, "x"), top: 0 });
    read(position);
  }
  read(at);
  if (series.values.subarray(from, to + 1).every(Number.isNaN)) {
    const wasTried = site.revisions.slice(from, to + 1).some((_, offset) => series.noteAt(from + offset));
    holder.append(h("span", { class: "dim empty" }, wasTried ? "No value here" : "Not measured here"));
  }
  // The line and the band go on across a revision that was not tried, and stop at one that failed or was skipped.
  const onLine = (numbers) => Array.from(numbers, (number, position) => {
    const wasNotTried = Number.isNaN(series.values[position]) && !series.noteAt(position);
    return placeOf(site.revisions[position]) || wasNotTried ? undefined : Number.isNaN(number) ? null : number;
  });
  const data = [[...site.revisions.keys()], ...[series.values, series.highs, series.lows].map(onLine)];
  const observer = new ResizeObserver(([{ contentRect: { width } }]) => {
    if (!holder.isConnected) {
      plot?.destroy();
      observer.disconnect();
    } else if (plot?.width !== width) {
      requestAnimationFrame(() => (plot ? plot.setSize({ width, height }) : (plot = new uPlot(options(site, series, view, { width, height }, read), data, holder))));
    }
  });
  // A chart is drawn when it comes near the screen.
  const nearness = new IntersectionObserver((entries) => entries.some((one) => one.isIntersecting) && (observer.observe(holder), nearness.disconnect()), { rootMargin: "200px" });
  nearness.observe(holder);
  return [holder, readout];
}
