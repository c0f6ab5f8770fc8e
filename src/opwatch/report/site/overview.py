"""How each operator and family has drifted, comparing like with like.

A group's level moves at each revision by the mean change of the series that have values on both sides of it. So a
series that starts, fails or ends moves nothing. With no such series, the level is the geometric mean's.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads `sparse` on first use, so commands that publish nothing start sooner.

from .facts import AXES
from .series import Points
from .timeline import Timeline

# Levels are stored as whole thousandths of a log ratio.
_SCALE, _NO_VALUE = 1000, -32768


class Slice(NamedTuple):
    """The overview of one metric, under one filter or none."""

    metric: str
    # Each is such as "dtype=float32", or empty. They all select the same series.
    filters: list[str]
    families: list[dict[str, Any]]
    # A row for each family, followed by those of its operators.
    levels: np.ndarray


class _Steps:
    """The matrices have a row for each series, and a column for each revision."""

    def __init__(self, logs: np.ndarray, parents: Sequence[int | None]) -> None:
        self._parents = [parent if parent is not None and parent < at else None for at, parent in enumerate(parents)]
        by_revision = np.ascontiguousarray(logs.T, np.float32)
        has_value = ~np.isnan(by_revision)
        # The value at the nearest ancestor that has one.
        before = np.full_like(by_revision, np.nan)
        for at, parent in enumerate(self._parents):
            if parent is not None:
                before[at] = np.where(has_value[parent], by_revision[parent], before[parent])
        goes_on = has_value.copy()
        for at, parent in reversed(list(enumerate(self._parents))):
            if parent is not None:
                goes_on[parent] |= goes_on[at]
        changes, counted = np.nan_to_num(by_revision - before), goes_on & ~np.isnan(before)
        self.has_value, self.counted = (np.ascontiguousarray(one.T, np.float32) for one in (has_value, counted))
        self._changes = np.ascontiguousarray(changes.T)

    def levels(self, groups: Sequence[Sequence[int]]) -> np.ndarray:
        """NaN where none of a group's series has a value."""
        members = np.concatenate(groups)
        starts = np.cumsum([0, *map(len, groups)])
        matrix = scipy.sparse.csr_array(
            (np.ones(len(members), np.float32), members, starts), (len(groups), len(self.counted))
        )
        levels = (matrix @ self._changes) / np.maximum(matrix @ self.counted, 1)
        for at, parent in enumerate(self._parents):
            if parent is not None:
                levels[:, at] += levels[:, parent]
        return np.where(matrix @ self.has_value > 0, levels, np.nan)


def slices(points: Points, facts: Sequence[Mapping[str, Any]], timeline: Timeline) -> Iterator[Slice]:
    if not facts:
        return
    # Worse is positive. A series that reaches zero has no ratio, and is left out.
    has_ratio = ~(points.values <= 0).any(axis=1, keepdims=True)
    signs = np.array([[-1 if one["higher_is_better"] else 1] for one in facts], np.float32)
    steps = _Steps(signs * np.log(np.where(has_ratio, points.values, np.nan)), timeline.parents)
    selections: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, one in enumerate(facts):
        for choice in ["", *(f"{axis}={one[axis]}" for axis in AXES if axis != "metric" and one[axis])]:
            selections[one["metric"], choice].append(index)
    filters: dict[tuple[str, tuple[int, ...]], list[str]] = defaultdict(list)
    for (metric, choice), indexes in selections.items():
        filters[metric, tuple(indexes)].append(choice)
    for (metric, chosen), choices in filters.items():
        yield Slice(metric, choices, *_summarize(chosen, steps, facts, timeline))


def _summarize(
    chosen: Sequence[int], steps: _Steps, facts: Sequence[Mapping[str, Any]], timeline: Timeline
) -> tuple[list[dict[str, Any]], np.ndarray]:
    by_operator: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index in chosen:
        by_operator[facts[index]["family"], facts[index]["operator"]].append(index)
    keys = sorted(by_operator)
    operator_levels = steps.levels([by_operator[key] for key in keys])
    by_family: dict[str, list[int]] = defaultdict(list)
    for row, (family, _) in enumerate(keys):
        by_family[family].append(row)
    family_levels = _Steps(operator_levels, timeline.parents).levels(list(by_family.values()))
    is_there = steps.has_value[:, timeline.head] > 0
    is_compared = is_there & (steps.counted[:, timeline.head] > 0)

    def summary(name: str, levels: np.ndarray, indexes: list[int]) -> dict[str, Any]:
        newest = timeline.newest(np.flatnonzero(~np.isnan(levels)))
        there, compared = int(is_there[indexes].sum()), int(is_compared[indexes].sum())
        was_compared = steps.counted[indexes].any()
        ratio = float(np.exp(levels[newest])) if newest is not None and was_compared else None
        counts = {"compared": compared, "new": there - compared, "absent": len(indexes) - there}
        return {"name": name, "ratio": ratio, "newest": newest, **counts}

    families, rows = [], []
    for (family, own), levels in zip(by_family.items(), family_levels, strict=True):
        operators = [summary(keys[row][1], operator_levels[row], by_operator[keys[row]]) for row in own]
        indexes = [index for row in own for index in by_operator[keys[row]]]
        families.append({**summary(family, levels, indexes), "operators": operators})
        rows += [levels, *operator_levels[own]]
    scaled = np.round(np.array(rows) * _SCALE).clip(_NO_VALUE + 1, -_NO_VALUE - 1)
    return families, np.nan_to_num(scaled, nan=_NO_VALUE).astype("<i2")
