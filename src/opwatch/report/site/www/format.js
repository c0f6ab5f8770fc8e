const UNITS = {
  seconds: [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]],
  bytes: [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]],
};

const digits = (value) => String(Number(value.toPrecision(3)));

export function amount(value, unit) {
  if (value == null || Number.isNaN(value)) return "–";
  // "unit" is what asv calls the unit of a benchmark that names none.
  if (!Object.hasOwn(UNITS, unit)) return `${Number.isInteger(value) ? value : Number(value.toPrecision(5))}${unit === "unit" ? "" : ` ${unit}`}`;
  const [size, name] = UNITS[unit].find(([least]) => Math.abs(value) >= least * 0.9995) ?? UNITS[unit].at(-1);
  return value === 0 ? "0" : `${digits(value / size)} ${name}`;
}

export function times(ratio, { unit = "seconds", higher_is_better = false } = {}) {
  const words = higher_is_better ? ["higher (better)", "lower (worse)"] : ({ seconds: ["slower", "faster"], bytes: ["more memory", "less memory"], mixed: ["worse", "better"] }[unit] ?? ["higher", "lower"]);
  const size = Math.max(ratio, 1 / ratio);
  if (size < 1.005) return "no change";
  return `${ratio > 1 ? "▲" : "▼"}\u00a0${size.toFixed(size < 9.995 ? 2 : size < 99.95 ? 1 : 0)}× ${words[ratio > 1 ? 0 : 1]}`;
}

export const interval = ([low, high]) => `ratio ${digits(low)} to ${digits(high)}`;
export const day = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 10);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 || noun.endsWith("s") ? "" : "s"}`;
export const shortened = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
// The wrapper around a C++ lambda has a long name that says nothing.
export const functionName = (name, length) => shortened(name === "(kernel)" ? "the operating system" : name.replace(/^.*<lambda in (.+)>$/, "a lambda in $1"), length);
export const rate = (bytes, seconds) => bytes && seconds > 0 && `${digits(bytes / seconds / 1e9)} GB/s`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);

// A Markdown code span, in which nothing becomes a link, a mention or HTML.
export function code(text) {
  const line = String(text).replace(/\s+/g, " ");
  const fence = "`".repeat(Math.max(0, ...(line.match(/`+/g) ?? []).map((run) => run.length)) + 1);
  return `${fence} ${line} ${fence}`;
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
