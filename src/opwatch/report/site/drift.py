"""Large changes that step detection leaves out: a slow creep, and a jump at the newest revision."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ...model.verdict import Verdict
from .changes import Change
from .series import Series
from .timeline import Timeline

_LEAST_DRIFT, _LEAST_JUMP = math.log(1.2), math.log(1.5)
# In typical differences between neighbouring points.
_LEAST_NOISE_MULTIPLE = 6
_POINTS_IN_A_LEVEL = 5


def unexplained_changes(series: Series, known: Sequence[Change], timeline: Timeline) -> Iterator[Change]:
    """Suspects on the main line, in the stretches between the `known` changes of that line."""
    positions = np.flatnonzero((series.values > 0) & (timeline.lines == 0))
    logs = np.log(series.values[positions])
    if len(logs) < 3 or np.ptp(logs) < _LEAST_DRIFT:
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
        if len(own) > 2 and (drift := _drift(series, own, noise)):
            yield drift


def _newest_jump(series: Series, positions: np.ndarray, noise: float) -> Change | None:
    earlier, newest = series.values[positions[-1 - _POINTS_IN_A_LEVEL : -1]], float(series.values[positions[-1]])
    # It must stand clear of them all.
    nearest = float(np.clip(newest, earlier.min(), earlier.max()))
    if abs(math.log(newest / nearest)) <= max(_LEAST_JUMP, noise):
        return None
    return _suspect(series, positions[-2], positions[-1], float(earlier[-1]), newest)


def _drift(series: Series, positions: np.ndarray, noise: float) -> Change | None:
    values, count = series.values[positions], min(_POINTS_IN_A_LEVEL, len(positions) // 3)
    size = math.log(np.median(values[-count:]) / np.median(values[:count]))
    if abs(size) <= max(_LEAST_DRIFT, noise, math.log(series.case.factor(1))):
        return None
    steps = np.diff(np.log(values)) / size
    at = int(steps.argmax())
    # One step may be nearly all of it, unless it is a spike that the next point takes back.
    if 0.75 < steps[at] < 1.5 and steps[at : at + 2].sum() > 0.75 and steps[max(at - 1, 0) : at + 1].sum() > 0.75:
        return _suspect(series, positions[at], positions[at + 1], float(values[at]), float(values[at + 1]))
    if math.log(values[-1] / values[0]) / size < 0.5:
        return None
    return _suspect(series, positions[0], positions[-1], float(values[0]), float(values[-1]), is_gradual=True)


def _suspect(series: Series, after: int, commit: int, old: float, new: float, is_gradual: bool = False) -> Change:
    verdict = Verdict.SLOWER if (new > old) != series.case.benchmark.higher_is_better else Verdict.FASTER
    return Change(
        series, int(after), int(commit), None, verdict, new / old, None, levels=(old, new), is_gradual=is_gradual
    )
