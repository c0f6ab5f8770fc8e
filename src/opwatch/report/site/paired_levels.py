"""The paired evidence between any two revisions. A page gets it by subtracting two revisions' sums of log ratios.

Each point hangs on the nearest earlier point that it was compared with. Points that hang together are a tree, and two
points of one tree have a paired ratio. The errors of the ratios on the way between them add up as variances.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...model.verdict import Estimate
from ...results.table import ResultTable, Testbed
from .changes import Change
from .series import Series
from .timeline import Timeline

# Three rows: positions among the series, log ratios, and half the width of their intervals.
_Ratios = np.ndarray
_LOG, _VARIANCE, _TREE, _BRANCH = range(4)


class PairedLevels:
    def __init__(
        self, table: ResultTable, series: Sequence[Series], paired: Iterable[Change], timeline: Timeline
    ) -> None:
        # By the later revision, and then by the earlier. A later entry for a series replaces an earlier one.
        by_ends: dict[int, dict[int, list[_Ratios]]] = defaultdict(lambda: defaultdict(list))
        for base, head, ratios in (*_of_steps(paired), *_of_links(table, series, timeline)):
            if base != head:
                ratios[1] *= 1 if base < head else -1
                by_ends[max(base, head)][min(base, head)].append(ratios)
        self.has_pairs = bool(by_ends)
        revisions = len(table.revisions) * self.has_pairs
        # By revision and series. A tree, and a branch of one that does not fork, are named after their first revision.
        self.levels = np.zeros((revisions, len(series), 4), "<f4")
        self.levels[:, :, _TREE:] = np.arange(revisions)[:, None, None]
        # The ratios that no one branch holds: by the later revision, the earlier one, and the series.
        self.others: dict[int, dict[int, dict[int, list[float]]]] = defaultdict(dict)
        self._is_continued = np.zeros((revisions, len(series)), bool)
        for head in sorted(by_ends):
            for base in sorted(by_ends[head], reverse=True):
                self._add(base, head, np.hstack(by_ends[head][base][::-1]))

    def between(self, base: int, head: int, series: int) -> Estimate | None:
        """`base` is the earlier revision. paired.js does the same for the pages."""
        if found := self.others[head].get(base, {}).get(series):
            log, error = found
        elif self.has_pairs and self.levels[base, series, _TREE] == self.levels[head, series, _TREE]:
            one, other = self.levels[[base, head], series].tolist()
            variance = other[_VARIANCE] + one[_VARIANCE] * (-1 if one[_BRANCH] == other[_BRANCH] else 1)
            log, error = other[_LOG] - one[_LOG], math.sqrt(max(variance, 0))
        else:
            return None
        return Estimate(math.exp(log), math.exp(log - error), math.exp(log + error))

    def _add(self, base: int, head: int, ratios: _Ratios) -> None:
        rows, first = np.unique(ratios[0].astype(int), return_index=True)
        logs, errors = ratios[1:, first]
        is_free = self.levels[head, rows, _TREE] == head
        if (is_other := ~is_free | self._is_continued[base, rows]).any():
            others = np.column_stack([logs, errors])[is_other].round(6).tolist()
            self.others[head][base] = dict(zip(rows[is_other].tolist(), others, strict=True))
        rows, levels = rows[is_free], self.levels[base, rows[is_free]]
        levels[:, _LOG] += logs[is_free]
        levels[:, _VARIANCE] += errors[is_free] ** 2
        levels[self._is_continued[base, rows], _BRANCH] = head
        self.levels[head, rows], self._is_continued[base, rows] = levels, True


def _as_ratios(rows: np.ndarray, ratio: np.ndarray, low: np.ndarray, high: np.ndarray) -> _Ratios:
    return np.array([rows, np.log(ratio), np.log(high / low) / 2])


def _of_steps(paired: Iterable[Change]) -> Iterator[tuple[int, int, _Ratios]]:
    """Earlier releases kept their ratios only here."""
    by_ends = defaultdict(list)
    for one in paired:
        if one.ratio and one.interval:
            by_ends[one.after, one.commit].append((one.series.index, one.ratio, *one.interval))
    return ((*ends, _as_ratios(*np.array(rows).T)) for ends, rows in by_ends.items())


def _of_links(table: ResultTable, series: Sequence[Series], timeline: Timeline) -> Iterator[tuple[int, int, _Ratios]]:
    rows_by_column: dict[Testbed, np.ndarray] = defaultdict(lambda: np.full(len(table.cases), -1))
    for one in series:
        rows_by_column[one.testbed][one.column] = one.index
    for run in table.runs:
        for base, links in run.links:
            rows = rows_by_column[run.testbed][links["column"]]
            if base in timeline.by_commit and (rows >= 0).any():
                own = links[rows >= 0]
                ratios = _as_ratios(rows[rows >= 0], own["ratio"], own["low"], own["high"])
                yield timeline.by_commit[base], timeline.by_commit[run.commit], ratios
