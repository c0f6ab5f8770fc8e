// The paired ratio of a series between any two revisions. See paired_levels.py for what is stored.
import { load, loadPoints, loadSeries } from "./data.js";

const [LOG, VARIANCE, TREE, BRANCH] = [0, 1, 2, 3];

export async function loadRevision(at) {
  const { hasPairs } = await loadSeries();
  const [points, levels] = await Promise.all([loadPoints(`revisions/${at}`), hasPairs && load(`paired/${at}.bin`)]);
  return { ...points, at, levels: levels && new Float32Array(levels) };
}

// The log of the head over the base, and half the width of its interval. Null if no comparisons join the two.
export function pairedRatio(base, head, series) {
  if (base.at > head.at) {
    const found = pairedRatio(head, base, series);
    return found && { ...found, log: -found.log };
  }
  const direct = head.other_ratios[base.at]?.[series];
  if (direct) return { log: direct[0], error: direct[1] };
  if (!head.levels || base.at === head.at) return null;
  const [one, other] = [base, head].map(({ levels }) => levels.subarray(4 * series, 4 * series + 4));
  if (one[TREE] !== other[TREE]) return null;
  // Between two branches, the way through their root is never shorter than the true one.
  const variance = one[BRANCH] === other[BRANCH] ? other[VARIANCE] - one[VARIANCE] : other[VARIANCE] + one[VARIANCE];
  return { log: other[LOG] - one[LOG], error: Math.sqrt(Math.max(variance, 0)) };
}
