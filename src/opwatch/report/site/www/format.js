const UNITS = {
  seconds: [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]],
  bytes: [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]],
};
const LIBRARIES = { cudnn: "cuDNN off", onednn: "oneDNN off" };

const digits = (value) => String(Number(value.toPrecision(3)));

export function amount(value, unit) {
  if (value == null || Number.isNaN(value)) return "–";
  if (!Object.hasOwn(UNITS, unit) && Number.isInteger(value)) return `${value} ${unit}`;
  const scales = Object.hasOwn(UNITS, unit) ? UNITS[unit] : [[1, unit]];
  const [size, name] = scales.find(([least]) => Math.abs(value) >= least) ?? scales.at(-1);
  return value === 0 ? "0" : `${digits(value / size)} ${name}`;
}

export function times(ratio, unit = "seconds") {
  const [worse, better] = unit === "seconds" ? ["slower", "faster"] : ["more", "less"];
  const size = Math.max(ratio, 1 / ratio);
  if (size < 1.005) return "no change";
  return `${ratio > 1 ? "▲" : "▼"} ${size.toFixed(size < 10 ? 2 : 1)}× ${ratio > 1 ? worse : better}`;
}

export const interval = ([low, high]) => `ratio ${low.toPrecision(3)} to ${high.toPrecision(3)}`;
export const day = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 10);
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

// Labels a series with what sets it apart from others that do the same work: device, implementation, layout, library.
export function variant(series) {
  const layout = series.layout !== "contiguous" && series.layout;
  return [series.device, series.implementation, layout, LIBRARIES[series.library_off]].filter(Boolean).join(" ");
}

export function measure(series) {
  const metric = { time: null, first_call: "first call" }[series.metric];
  return [series.pass, metric === undefined ? series.metric : metric].filter(Boolean).join(" ");
}

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
