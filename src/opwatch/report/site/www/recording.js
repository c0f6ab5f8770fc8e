// Reads a file of `opwatch record`, and finds the site's operators that stand for its calls. The file stays in the browser.

const MOST_BYTES = 5e6;
const [MATMUL, LOSS] = [["matmul", "linear"], ["softmax_cross_entropy", "negative_log_likelihood"]];
// The names that a dispatcher gives to what the catalogue and its aliases call otherwise.
const OPERATORS = {
  addmm: MATMUL, mm: MATMUL, mul: ["multiply"], div: ["divide"], truedivide: ["divide"], sub: ["subtract"], rsub: ["subtract"], neg: ["negative"], abs: ["absolute"],
  tocopy: ["cast", "copy"], contiguous: ["copy"], clamp: ["clip"], clampmin: ["clip"], hardtanh: ["clipped_relu"], threshold: ["relu"], gt: ["greater"], lt: ["less"], ne: ["not_equal"],
  nllloss: LOSS, nllloss2d: LOSS, embeddingdense: ["embedding"], constantpadnd: ["constant_pad"], index: ["take"], indexput: ["scatter"], bernoulli: ["dropout"], safesoftmax: ["softmax"],
  rnnlayer: ["n_step_lstm"], lstm: ["lstm_gates"], addreduce: ["sum"], multiplyreduce: ["prod"], maximumreduce: ["max"], minimumreduce: ["min"], unique2: ["unique"],
  splitwithsizes: ["split"], unsafesplit: ["split"],
  acos: ["arccos"], asin: ["arcsin"], atan: ["arctan"], acosh: ["arccosh"], asinh: ["arcsinh"], atanh: ["arctanh"],
};
// These only make a view or an empty array. Nobody would miss a series for them.
const NO_WORK = /^_*(unsafe_)?(view|t|expand|squeeze|unsqueeze|select|slice|alias|detach|as_strided|empty\w*|new_empty\w*|local_scalar_dense|lift_fresh)_?$/;
const plain = (name) => name.toLowerCase().replace(/[^a-z0-9]/g, "");

// PyTorch has one operator for every convolution, and its arguments say which.
function convolution(line) {
  const rank = line.match(/Array\(\(([^)]*)\)/)?.[1].split(",").length - 2;
  const [, dilation = "1", isTransposed, groups = "1"] = line.match(/\[([\d, ]+)\], (?:(True)|False), \[[\d, ]*\], (\d+)/) ?? [];
  if (isTransposed || rank !== 2) return [`${isTransposed ? "de" : ""}convolution_${rank > 2 ? "nd" : `${rank}d`}`];
  if (groups !== "1") return ["depthwise_convolution_2d", "grouped_convolution_2d"];
  return [/[2-9]|\d\d/.test(dilation) ? "dilated_convolution_2d" : "convolution_2d"];
}

// As `short_name` in the catalogue's recording.py, such as convolution, linalg.solve or LinearFunction.
function shortName(name) {
  const parts = name.split(".");
  return parts[0] === "chainer" ? parts.at(-1) : ["numpy", "cupy"].includes(parts[0]) ? parts.slice(1).join(".") : parts[1] ?? name;
}

function namesFor(name, line) {
  if (/^convolution(_backward)?$/.test(name)) return convolution(line);
  const bare = name
    .replace(/^(linalg|fft|random|ndarray)\.|^_*((native|mkldnn|cudnn|foreach|linalg|special)_)?/, "")
    .replace(/(_with_indices)?(_backward(_data)?|_forward|_legit\w*|Function|(Var)?Constant|_)?$/, "")
    .replace(/^scaled_dot_product\w*/, "attention")
    .replace(/^((upsample|reflection|replication)_[a-z]+)\dd$/, "$1");
  return [name, bare, ...(Object.hasOwn(OPERATORS, plain(bare)) ? OPERATORS[plain(bare)] : [])];
}

// Returns the site's operators that the calls have, and the names of the calls that have none, and whether any is backward. Throws for another file.
export async function operatorsIn(site, file) {
  if (file.size > MOST_BYTES) throw new Error(`${file.name} is larger than the limit of ${MOST_BYTES / 1e6} MB.`);
  const text = await file.text();
  const framework = text.match(/cases_for\(\s*__name__,\s*["'](\w+)["']/)?.[1];
  if (!framework) throw new Error(`${file.name} is not a file that “opwatch record” wrote.`);
  if (framework !== site.framework) throw new Error(`${file.name} was recorded on ${framework}, and this site is about ${site.framework}.`);
  const known = site.operators.map((operator) => [operator, [operator, ...(site.aliases[operator] ?? [])].map(plain)]);
  const [found, unknown] = [new Set(), new Set()];
  // A formatter may have spread a call over several lines.
  for (const call of text.replace(/^\s*#.*/gm, "").replace(/\s+/g, " ").split(/\bCall\(\s*["']/).slice(1)) {
    const name = shortName(call.split(/["']/)[0]);
    const wanted = namesFor(name, call).map(plain);
    // An operator's own name wins over another's alias: `convolution_2d` is also what Chainer calls a grouped one.
    const own = wanted.flatMap((one) => (known.some(([, [first]]) => first === one) ? known.filter(([operator, names]) => names[0] === one || (operator.includes(".") && names.includes(one))) : known.filter(([, names]) => names.includes(one))));
    own.forEach(([operator]) => found.add(operator));
    if (own.length === 0 && !NO_WORK.test(name)) unknown.add(name);
  }
  if (found.size === 0) throw new Error(`This site has none of the operators in ${file.name}: ${[...unknown].join(", ") || "it has no calls"}.`);
  return { operators: [...found].sort(), unknown: [...unknown].sort(), hasBackward: /^[^#\n]*direction\s*=\s*["']backward/m.test(text) };
}
