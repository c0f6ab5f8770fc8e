"""Derives each series' level line from what was measured and from the paired ratios. Nothing of this is stored.

Ratios join the points of a series into groups. Each group starts from one stored value, and goes outwards from there.
A point keeps its own value if the interval of the ratio allows it. Otherwise it gets its neighbour's, times the ratio.
All series are worked out at once, since a large history has millions of points.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

# One paired ratio. `base` and `head` are positions among the revisions, and `column` is the series.
LINK = np.dtype(
    [
        *((name, np.int64) for name in ("base", "head", "column")),
        *((name, float) for name in ("ratio", "low", "high", "base_value")),
        *((name, bool) for name in ("is_decided", "is_carried")),
    ]
)
# The interval of a count's ratio has no width, and the count must stay exact.
_ROUNDING = 1e-12


class Levels(NamedTuple):
    """Each has a row for each revision, and a column for each series."""

    values: np.ndarray
    # Whether the point runs the same code as its base, and so has the same value.
    is_carried: np.ndarray
    # For a group that has no stored value: its number. Its level is then that of its comparisons. Otherwise -1.
    loose_group: np.ndarray


def derive_levels(stored: np.ndarray, links: np.ndarray, higher_is_better: np.ndarray) -> Levels:
    """`stored` has the oldest revision first, and NaN where there is no value."""
    levels = Levels(stored.copy(), np.zeros(stored.shape, bool), np.full(stored.shape, -1, np.int32))
    if not len(links):
        return levels
    tree = _Tree(links, stored.shape)
    revision, column = tree.places
    own = stored[revision, column]
    has_own = ~np.isnan(own)
    is_loose = np.bincount(tree.group, has_own)[tree.group] == 0
    candidates = own.copy()
    candidates[tree.base] = np.where(is_loose[tree.base], tree.links["base_value"], own[tree.base])
    # A group that goes on from points outside it stays at their level. Moving it would make a step where they meet.
    oldest = _firsts(tree.group, np.flatnonzero(has_own))
    is_first_value = np.cumsum(~np.isnan(stored), axis=0, dtype=np.int32)[revision[oldest], column[oldest]] == 1
    is_held = np.isin(tree.group, tree.group[oldest[~is_first_value]])
    # Any other starts from its median point. Noise only makes things worse, so of two it takes the better.
    everywhere = np.arange(len(own))
    relative = tree.spread(_firsts(tree.group, everywhere), np.ones(len(own)), np.full(len(own), np.nan))
    worse = candidates / relative * np.where(higher_is_better[column], -1, 1)
    medians = _medians(tree.group, np.flatnonzero(~np.isnan(candidates) & ~is_held), worse)
    values = tree.spread(np.concatenate([oldest[~is_first_value], medians]), candidates, tree.shared(own))
    levels.values[revision, column] = values
    levels.loose_group[revision[is_loose], column[is_loose]] = tree.group[is_loose]
    carried = tree.head[tree.links["is_carried"]]
    levels.is_carried[revision[carried], column[carried]] = True
    return levels


class _Tree:
    """The points that have ratios, each series' in order, and just enough of the ratios to join them."""

    def __init__(self, links: np.ndarray, shape: tuple[int, ...]) -> None:
        from scipy.sparse import csgraph

        count = shape[0]
        points, ends = np.unique(
            [links["column"] * count + links[end] for end in ("base", "head")], return_inverse=True
        )
        self.places = points % count, points // count
        self._size, (base, head) = len(points), ends.reshape(2, -1)
        # Identical code is trusted first, then a decided ratio, and then the one between the nearest revisions.
        doubt = abs(head - base) + count * (2 - links["is_carried"].astype(int) - links["is_decided"])
        first, second = np.minimum(base, head), np.maximum(base, head)
        order = np.argsort(doubt, kind="stable")
        keys, best = np.unique((first * self._size + second)[order], return_index=True)
        best = order[best]
        rows, columns = csgraph.minimum_spanning_tree(self._graph(first[best], second[best], doubt[best])).nonzero()
        chosen = best[
            keys.searchsorted(np.minimum(rows, columns).astype(np.int64) * self._size + np.maximum(rows, columns))
        ]
        self.links, self.base, self.head = links[chosen], base[chosen], head[chosen]
        self.group = self._groups(np.arange(len(chosen)))

    def shared(self, own: np.ndarray) -> np.ndarray:
        """For points that run the same code: the oldest value among them."""
        same_code = self._groups(np.flatnonzero(self.links["is_carried"]))
        oldest = _firsts(same_code, np.flatnonzero(~np.isnan(own)))
        by_group = np.full(self._size, np.nan)
        by_group[same_code[oldest]] = own[oldest]
        return by_group[same_code]

    def spread(self, starts: np.ndarray, start_values: np.ndarray, own: np.ndarray) -> np.ndarray:
        values = np.full(self._size, np.nan)
        values[starts] = start_values[starts]
        for known, new, links in self._outwards(starts):
            powers = np.where(self.head[links] == new, 1, -1)
            value, one, other = (values[known] * self.links[key][links] ** powers for key in ("ratio", "low", "high"))
            slack = _ROUNDING * abs(value)
            is_allowed = (np.minimum(one, other) - slack <= own[new]) & (own[new] <= np.maximum(one, other) + slack)
            values[new] = np.where(is_allowed, own[new], value)
        return values

    def _outwards(self, starts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each distance from the starts: the points before, the points reached, and the links between them."""
        numbers = np.tile(np.arange(1, len(self.links) + 1), 2)
        graph = self._graph(np.append(self.base, self.head), np.append(self.head, self.base), numbers)
        is_reached, front = np.zeros(self._size, bool), starts
        while len(front):
            is_reached[front] = True
            around = graph[front].tocoo()
            is_new = ~is_reached[around.col]
            known, front = front[around.row[is_new]], around.col[is_new]
            yield known, front, around.data[is_new] - 1

    def _groups(self, links: np.ndarray) -> np.ndarray:
        from scipy.sparse import csgraph

        graph = self._graph(self.base[links], self.head[links], np.ones(len(links)))
        return csgraph.connected_components(graph, directed=False)[1]

    def _graph(self, rows: np.ndarray, columns: np.ndarray, numbers: np.ndarray) -> Any:
        from scipy.sparse import csr_matrix

        return csr_matrix((numbers, (rows, columns)), (self._size, self._size))


def _firsts(group: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The first of these points in each group."""
    return points[np.unique(group[points], return_index=True)[1]]


def _medians(group: np.ndarray, points: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Of these points, the one with the lower median key in each group."""
    ordered = points[np.lexsort((keys[points], group[points]))]
    _, starts, counts = np.unique(group[ordered], return_index=True, return_counts=True)
    return ordered[starts + (counts - 1) // 2]
