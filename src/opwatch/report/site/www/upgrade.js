// What moving from one revision to another does to each case: how much, at which step, and whether a later one mends it.
import { isFailure } from "./chart.js";
import { groupBy } from "./format.js";
import { loadRevision, pairedRatio } from "./paired.js";

// Two builds of the same code can differ by several percent, so less than this counts only as a confirmed step.
const [LEAST_RATIO, LEAST_CONFIRMED] = [1.1, 1.02];
// In a history this long, a real change of stored values shows as a step. Without one, it must be as large as this.
const [LONG_HISTORY, LEAST_JUMP] = [10, 1.5];
const OPPOSITE = { slower: "faster", faster: "slower" };

// Each series with itself. If a case was tried in one setup at the base and in another at the head, those two.
function pairUp(all, sides) {
  const wasTried = (one, side) => !Number.isNaN(sides[side].values[one.series]) || sides[side].noteAt(one.series);
  return [...groupBy(all, (one) => `${one.name} ${one.ended}`).values()].flatMap((own) => {
    const [onlyBase, onlyHead] = [0, 1].map((side) => own.filter((one) => wasTried(one, side) && !wasTried(one, 1 - side)));
    const across = onlyBase.flatMap((base) => {
      const at = Math.max(onlyHead.findIndex((head) => head.machine === base.machine), 0);
      return [[base, onlyHead.splice(at, 1)[0] ?? base]];
    });
    return [...own.filter((one) => wasTried(one, 0) && wasTried(one, 1)).map((one) => [one, one]), ...across, ...onlyHead.map((one) => [one, one])];
  });
}

function ancestry(site, at) {
  const found = new Set();
  for (; at != null; at = site.revisions[at].parent) found.add(at);
  return found;
}

// By series: the steps on the way. One that the head lacks is undone, and so has the opposite effect.
function stepsBetween(site, steps, ends) {
  const [ofBase, ofHead] = ends.map((at) => ancestry(site, at));
  const only = (own, others, start) => steps.filter(({ after, commit }) => own.has(commit) && !others.has(commit) && (after === start || !others.has(after) || !own.has(start)));
  const undone = only(ofBase, ofHead, ends[1]).map((step) => ({ ...step, verdict: OPPOSITE[step.verdict], ratio: step.ratio && 1 / step.ratio, isUndone: true }));
  return groupBy([...undone, ...only(ofHead, ofBase, ends[0])], (step) => step.series);
}

function judge(site, pair, sides, stepsOnTheWay = []) {
  const [base, head] = pair.map((one, side) => sides[side].values[one.series]);
  const notes = pair.map((one, side) => sides[side].noteAt(one.series));
  const row = { pair, base, head, notes, size: 0, steps: [] };
  if (Number.isNaN(base) || Number.isNaN(head)) {
    return { ...row, kind: isFailure(notes[1]) && !isFailure(notes[0]) ? "broken" : !Number.isNaN(head) && isFailure(notes[0]) ? "mended" : "partial" };
  }
  const paired = pair[0] === pair[1] && pairedRatio(...sides, pair[1].series);
  const ratio = paired ? Math.exp(paired.log) : base > 0 && head > 0 ? head / base : null;
  const size = ratio ? Math.abs(Math.log(ratio)) : base === head ? 0 : Infinity;
  const direction = (ratio ? ratio > 1 : head > base) !== pair[1].higher_is_better ? "slower" : "faster";
  const steps = pair[0] === pair[1] ? stepsOnTheWay.filter((step) => step.verdict === direction) : [];
  const confirmed = stepsOnTheWay.filter((step) => step.confirmed);
  const isConfirmed = confirmed.length > 0 && confirmed.every((step) => steps.includes(step));
  const least = Math.log(isConfirmed ? LEAST_CONFIRMED : Math.max(LEAST_RATIO, pair[1].factor));
  // Without a confirmed step, the whole interval must be well clear of no change.
  const isClear = paired ? size - paired.error > (isConfirmed ? 0 : least / 2) : steps.length > 0 || site.revisions.length < LONG_HISTORY || size > Math.log(LEAST_JUMP);
  const interval = paired && [-1, 1].map((sign) => Math.exp(paired.log + sign * paired.error));
  // The two values on a row must give its ratio. The later revision keeps its own.
  const values = !paired ? {} : sides[0].at < sides[1].at ? { base: head / ratio } : { head: base * ratio };
  return { ...row, ...values, ratio, interval, size, steps: steps.toSorted((a, b) => a.commit - b.commit), kind: size <= least ? "same" : isClear ? direction : "unclear" };
}

export async function loadUpgrade(site, { all, steps: listed }, ends) {
  const sides = await Promise.all(ends.map(loadRevision));
  const steps = stepsBetween(site, listed, ends);
  const rows = pairUp(all, sides).map((pair) => judge(site, pair, sides, steps.get(pair[1].series)));
  const hasLater = ends[1] !== site.head && ancestry(site, site.head).has(ends[1]) && ancestry(site, ends[1]).has(ends[0]);
  const laterSteps = stepsBetween(site, listed, [ends[1], site.head]);

  // What a case that is slower or broken at the head is like at a later revision, still against the base.
  async function later(row, at) {
    const there = judge(site, row.pair, [sides[0], await loadRevision(at)]);
    const share = row.ratio && there.ratio ? Math.log(there.ratio) / Math.log(row.ratio) : Number(there.kind === "slower");
    const hasValue = !Number.isNaN(there.head);
    return { ...there, at, hasValue, isMended: hasValue && (row.kind === "broken" || (there.kind !== "slower" && share <= 0.5)) };
  }

  // The first later revision that mends it, if any, and the newest one.
  async function outlook(row) {
    if (!hasLater || !["slower", "broken"].includes(row.kind) || row.pair[0] !== row.pair[1]) return null;
    const fixes = (laterSteps.get(row.pair[1].series) ?? []).filter((step) => step.verdict === "faster").map((step) => step.commit);
    const undoings = (steps.get(row.pair[1].series) ?? []).map((step) => step.undone_at).filter((at) => at > ends[1]);
    const found = await Promise.all([...[...fixes, ...undoings].sort((a, b) => a - b), site.head].map((at) => later(row, at)));
    return { fix: found.find((one) => one.isMended), isExact: found.slice(0, -1).some((one) => one.isMended), newest: found.at(-1) };
  }

  return { rows: rows.sort((a, b) => b.size - a.size || 0), sides, outlook };
}
