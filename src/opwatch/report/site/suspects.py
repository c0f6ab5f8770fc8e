"""Changes that only the stored values show: a step, a slow creep, or a jump at the newest revision.

Each finder proposes a ratio and how noisy it is. `Estimate.change` judges them, as it does a paired comparison.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...asv_compat.publishing import Plateau
from ...model.undoing import LEAST_RATIO
from ...model.verdict import Estimate, Verdict
from .changes import Change
from .series import Series
from .timeline import Timeline

_LEAST_CREEP, _LEAST_JUMP = 1.2, 1.5
# In typical differences between neighbouring points.
_LEAST_NOISE_MULTIPLE = 6
_POINTS_IN_A_LEVEL = 5
# The largest log distance of a quartile from its value that is taken into account.
_MAX_SPREAD = 3


def suspected_steps(series: Series, plateaus: Sequence[Plateau], timeline: Timeline) -> Iterator[Change]:
    """The steps between asv's plateaus that are larger than their points' spread."""
    for before, since in pairwise(plateaus):
        last, new = timeline.by_commit.get(before.last_commit), timeline.by_commit.get(since.first_commit)
        if new is None or not series.has_value(new):
            continue
        # asv's graphs also hold the tags of other branches, and the values of other builds.
        old = next(filter(series.has_value, timeline.ancestors(new)), None)
        if old is None:
            continue
        levels = (before.level, since.level) if old == last else _values_at(series, old, new)
        if min(*levels, *_values_at(series, old, new)) <= 0:
            # Such values have no ratio.
            if not math.isclose(*levels, rel_tol=LEAST_RATIO - 1):
                yield replace(_suspect(series, old, new, levels), ratio=None)
            continue
        (old_low, old_high), (new_low, new_high) = _log_spread(series, old), _log_spread(series, new)
        found = _estimate(levels[1] / levels[0], new_low - old_high, new_high - old_low)
        if found.change(series.case.factor(LEAST_RATIO)):
            yield replace(_suspect(series, old, new, levels), interval=(found.low, found.high))


def suspected_drifts(series: Series, known: Sequence[Change], timeline: Timeline) -> Iterator[Change]:
    """What has no plateau on both sides. It is looked for on the main line, between the `known` changes."""
    positions = np.flatnonzero((series.values > 0) & (timeline.lines == 0))
    logs = np.log(series.values[positions])
    if len(logs) < 3 or np.ptp(logs) < math.log(_LEAST_CREEP):
        return
    # The newest value must not hide its own jump. A steady creep is in every difference, and is no noise.
    differences = np.diff(logs[:-1])
    noise = _LEAST_NOISE_MULTIPLE * float(np.median(np.abs(differences - np.median(differences))))
    ends = [at for one in known if one.verdict != Verdict.BROKEN for at in (one.after, one.commit)]
    bounds = [0, *ends, len(series.values)]
    for first, last in list(pairwise(bounds))[::2]:
        own = positions[(positions >= first) & (positions <= last)]
        if len(own) > 2 and own[-1] == positions[-1] and (jump := _newest_jump(series, own, noise)):
            yield jump
            own = own[:-1]
        if len(own) > 2 and (creep := _creep(series, own, noise)):
            yield creep


def in_light_of(paired: Estimate | None, suspect: Change) -> Change | None:
    """The suspect with the paired ratio between its ends, or None if that does not bear it out."""
    if paired is None or suspect.ratio is None:
        return suspect
    if paired.low <= 1 <= paired.high:
        # One comparison that stayed undecided may still hide a step.
        return None if suspect.is_gradual or not paired.low <= suspect.ratio <= paired.high else suspect
    least = suspect.series.case.factor(_LEAST_CREEP if suspect.is_gradual else LEAST_RATIO)
    if not paired.change(least) or (paired.ratio > 1) != (suspect.ratio > 1):
        return None
    return replace(suspect, ratio=paired.ratio, interval=(paired.low, paired.high))


def _newest_jump(series: Series, positions: np.ndarray, noise: float) -> Change | None:
    earlier, newest = series.values[positions[-1 - _POINTS_IN_A_LEVEL : -1]], float(series.values[positions[-1]])
    # It must stand clear of them all.
    nearest = float(np.clip(newest, earlier.min(), earlier.max()))
    if not _estimate(newest / nearest, -noise, noise).change(_LEAST_JUMP):
        return None
    return _suspect(series, positions[-2], positions[-1])


def _creep(series: Series, positions: np.ndarray, noise: float) -> Change | None:
    values, count = series.values[positions], min(_POINTS_IN_A_LEVEL, len(positions) // 3)
    ratio = float(np.median(values[-count:]) / np.median(values[:count]))
    if not _estimate(ratio, -noise, noise).change(series.case.factor(_LEAST_CREEP)):
        return None
    steps = np.diff(np.log(values)) / math.log(ratio)
    at = int(steps.argmax())
    # One step may be nearly all of it, unless it is a spike that the next point takes back.
    if 0.75 < steps[at] < 1.5 and steps[at : at + 2].sum() > 0.75 and steps[max(at - 1, 0) : at + 1].sum() > 0.75:
        return _suspect(series, positions[at], positions[at + 1])
    if steps.sum() < 0.5:
        return None
    return replace(_suspect(series, positions[0], positions[-1]), is_gradual=True)


def _estimate(ratio: float, below: float, above: float) -> Estimate:
    """`below` and `above` are the log distances of its interval's ends."""
    with np.errstate(over="ignore"):
        low, high = (ratio * np.exp([below, above])).tolist()
    return Estimate(ratio, low, high)


def _suspect(series: Series, after: int, commit: int, levels: tuple[float, float] | None = None) -> Change:
    old, new = levels or _values_at(series, after, commit)
    verdict = Verdict.SLOWER if (new > old) != series.case.benchmark.higher_is_better else Verdict.FASTER
    return Change(series, int(after), int(commit), None, verdict, new / old if old else None, None, levels=(old, new))


def _values_at(series: Series, old: int, new: int) -> tuple[float, float]:
    return float(series.values[old]), float(series.values[new])


def _log_spread(series: Series, position: int) -> list[float]:
    """The log ratios of a point's two quartiles to its value, or 0 if it has none."""
    quartiles = np.maximum([series.lows[position], series.highs[position]], 1e-300)
    return list(np.nan_to_num(np.log(quartiles / series.values[position])).clip(-_MAX_SPREAD, _MAX_SPREAD))
