"""Detects the steps of many series. asv's solver takes milliseconds for each, so a large site spares it plain ones."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from asv import step_detect

from ..stats.plain_steps import plain_steps
from .parallel import map_on_all_cores

# asv's form: the first revision, one past the last, the level, the least value and the mean deviation.
AsvPlateau = tuple[int, int, float, float, float]

# asv's solver gets through this many points in a few seconds, so up to here it gets them all.
SOLVER_ONLY_POINTS = 50_000
_POINTS_FOR_ONE_PROCESS = 2_000


class Curve(NamedTuple):
    """NaN stands for a missing value or weight."""

    revisions: np.ndarray
    values: np.ndarray
    weights: np.ndarray


def detect_all(series: Sequence[Curve]) -> list[list[AsvPlateau]]:
    points = sum(len(one.values) for one in series)
    detect = partial(_detect, tries_shortcut=points > SOLVER_ONLY_POINTS)
    return map_on_all_cores(detect, series, is_worth_it=points > _POINTS_FOR_ONE_PROCESS)


def _detect(series: Curve, tries_shortcut: bool) -> list[AsvPlateau]:
    steps = by_shortcut(series) if tries_shortcut else None
    return by_solver(series) if steps is None else steps


def by_solver(series: Curve) -> list[AsvPlateau]:
    # An infinite value would stop the solver.
    values = np.where(np.isfinite(series.values), series.values, np.nan)
    return [
        (int(series.revisions[start]), int(series.revisions[end - 1]) + 1, level, least, deviation)
        for start, end, level, least, deviation in step_detect.detect_steps(values.tolist(), series.weights.tolist())
    ]


def by_shortcut(series: Curve) -> list[AsvPlateau] | None:
    """None if only the solver can tell."""
    has_value, has_weight = np.isfinite(series.values), ~np.isnan(series.weights)
    revisions, values = series.revisions[has_value], series.values[has_value]
    try:
        with np.errstate(all="raise", under="ignore"):
            # As in asv, weights are relative to their median, which also stands in for a missing one.
            typical = np.median(series.weights[has_weight]) if has_weight.any() else 1
            weights = np.where(has_weight, series.weights / typical, 1)[has_value]
            pieces = plain_steps(values, weights) if (weights > 0).all() else None
    except FloatingPointError:
        return None
    if pieces is None:
        return None
    return [
        (
            int(revisions[start]),
            int(revisions[end - 1]) + 1,
            level,
            float(values[start:end].min()),
            sum_ / (end - start),
        )
        for start, end, level, sum_ in pieces
    ]
