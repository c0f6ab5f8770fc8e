"""asv's graphs, backed by arrays. Publishers, those of other plugins too, can use them like asv's own."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from asv.graph import Graph, GraphSet, make_summary_graph, resample_data
from pydantic_core import to_json

from .result_arrays import Layout, ResultArrays
from .step_detection import AsvPlateau, Curve, detect_all

# A summary bridges a gap that is no longer than this share of its series.
_LONGEST_BRIDGE = 0.1


class ArrayGraph(Graph):
    """The arrays have a row for each revision, in order, and a column for each series. NaN stands for None."""

    def __init__(
        self,
        name: str,
        params: dict[str, Any],
        revisions: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        is_scalar: bool,
    ) -> None:
        super().__init__(name, params)
        # The properties below make these only for a publisher that asks.
        del self.data_points, self.data_weights
        self.n_series, self.scalar_series = values.shape[1], is_scalar
        self._steps: list[list[AsvPlateau]] | None = None
        self._all = revisions, values, weights
        shown = _without_empty_ends(values)
        self.revisions, self.values, self.weights = revisions[shown], values[shown], weights[shown]

    @cached_property
    def data_points(self) -> dict[int, list[Any]]:
        return self._by_revision(self._all[1])

    @cached_property
    def data_weights(self) -> dict[int, list[Any]]:
        return self._by_revision(self._all[2])

    def _by_revision(self, numbers: np.ndarray) -> dict[int, list[Any]]:
        return {revision: [row] for revision, row in zip(self._all[0].tolist(), _as_lists(numbers), strict=True)}

    def series(self) -> list[Curve]:
        return [Curve(self.revisions, *pair) for pair in zip(self.values.T, self.weights.T, strict=True)]

    def get_steps(self) -> list[Any]:
        # asv's version looks at every series on each call, and is called for each series.
        if self._steps is None:
            self._steps = detect_all(self.series())
        return self._steps[0] if self.scalar_series else self._steps

    def save(self, html_dir: str) -> None:
        if not _has_only_arrays(self):
            super().save(html_dir)
            return
        rows = _as_lists(self.values[:, 0] if self.scalar_series else self.values)
        path = Path(html_dir, f"{self.path}.json")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(to_json(list(zip(self.revisions.tolist(), rows, strict=True)), inf_nan_mode="constants"))


class ArrayGraphSet(GraphSet):
    def add_graphs(self, layout: Layout, params: dict[str, Any], files: Sequence[tuple[int, ResultArrays]]) -> None:
        """Add a graph for each benchmark in the files of one machine, environment and branch, with their revisions."""
        revisions, rows = np.unique([revision for revision, _ in files], return_inverse=True)
        values = _means(rows, [file.values for _, file in files])
        weights = _means(rows, [file.weights for _, file in files])
        has_benchmark = np.zeros((len(revisions), len(layout.names)), bool)
        for row, (_, file) in zip(rows, files, strict=True):
            has_benchmark[row] |= file.has_benchmark
        for number in np.flatnonzero(has_benchmark.any(axis=0)).tolist():
            name, is_there = layout.names[number], has_benchmark[:, number]
            block = slice(None) if is_there.all() else is_there, slice(*layout.starts[number : number + 2])
            is_scalar = not layout.params[number]
            graph = ArrayGraph(name, dict(params), revisions[is_there], values[block], weights[block], is_scalar)
            self._graphs[graph.path] = graph
            self._groups.setdefault(name, []).append(graph)

    def detect_steps(self, pool: Any = None, dots: Callable[[], None] | None = None) -> None:
        graphs = [graph for _, graph in self if isinstance(graph, ArrayGraph) and graph._steps is None]
        steps = iter(detect_all([series for graph in graphs for series in graph.series()]))
        for graph in graphs:
            graph._steps = [next(steps) for _ in range(graph.n_series)]

    def get_summary_graphs(self, dots: Callable[[], None] | None = None) -> Iterator[Graph]:
        for graphs in self._groups.values():
            yield _summary(graphs) if all(map(_has_only_arrays, graphs)) else make_summary_graph(graphs)


def _has_only_arrays(graph: Graph) -> bool:
    """Once a publisher has had a graph's dictionaries, it may have changed them."""
    return "data_points" not in vars(graph)


def _as_lists(numbers: np.ndarray) -> list[Any]:
    is_missing = np.isnan(numbers)
    if is_missing.any():
        numbers = numbers.astype(object)
        numbers[is_missing] = None
    return numbers.tolist()


def _without_empty_ends(values: np.ndarray) -> slice:
    filled = np.flatnonzero(~np.isnan(values).all(axis=1))
    # After a lone revision with values, asv keeps one that has none.
    return slice(filled[0], max(filled[-1], filled[0] + 1) + 1) if len(filled) else slice(0)


def _means(rows: np.ndarray, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Puts each array in its row. Files that asv can't tell apart share a row, which gets their mean."""
    sharing: dict[int, list[np.ndarray]] = {}
    for row, array in zip(rows.tolist(), arrays, strict=True):
        sharing.setdefault(row, []).append(array)
    means = np.empty((len(sharing), len(arrays[0])))
    with np.errstate(all="ignore"):
        for row, some in sharing.items():
            means[row] = some[0] if len(some) == 1 else np.nansum(some, axis=0) / (~np.isnan(some)).sum(axis=0)
    return means


def _summary(graphs: Sequence[ArrayGraph]) -> ArrayGraph:
    """The geometric mean of all of a benchmark's series, with the sign of their sum."""
    revisions = np.unique(np.concatenate([graph.revisions for graph in graphs]))
    blocks = [np.full((len(revisions), graph.n_series), np.nan) for graph in graphs]
    for block, graph in zip(blocks, graphs, strict=True):
        block[revisions.searchsorted(graph.revisions)] = graph.values
    values = np.hstack(blocks)
    with np.errstate(all="ignore"):
        bridged = _bridged(values)
        means = np.nanprod(abs(bridged) ** (1 / (~np.isnan(bridged)).sum(axis=1, keepdims=True)), axis=1)
        means[~(np.nansum(bridged, axis=1) >= 0)] *= -1
    means[np.isnan(values).all(axis=1)] = np.nan
    points = np.array(resample_data(list(zip(revisions.tolist(), means.tolist(), strict=True))), float).reshape(-1, 2)
    no_weights = np.full((len(points), 1), np.nan)
    name = graphs[0].benchmark_name
    return ArrayGraph(name, {"summary": ""}, points[:, 0].astype(int), points[:, 1:], no_weights, is_scalar=True)


def _bridged(values: np.ndarray) -> np.ndarray:
    """With a straight line across each short gap, so that a missing series does not move the mean."""
    is_there, count = ~np.isnan(values), len(values)
    if is_there.all():
        return values
    rows = np.arange(count)[:, None]
    before = np.maximum.accumulate(np.where(is_there, rows, -1))
    after = np.minimum.accumulate(np.where(is_there, rows, count)[::-1])[::-1]
    is_short = after - before - 1 <= np.ceil(_LONGEST_BRIDGE * is_there.sum(axis=0))
    row, column = gaps = np.nonzero(~is_there & (before >= 0) & (after < count) & is_short)
    first, last = before[gaps], after[gaps]
    bridged = values.copy()
    bridged[gaps] = (values[last, column] * (row - first) + values[first, column] * (last - row)) / (last - first)
    return bridged
