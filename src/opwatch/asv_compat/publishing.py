"""Runs asv's own publishing on arrays, and keeps the steps that it detects on the way.

asv still decides which machine, environment and branch each result file belongs to, and runs every publisher. But
it is shown one benchmark of each file, and the whole file then goes where it puts that one.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

from asv.benchmarks import Benchmarks
from asv.commands import publish
from asv.graph import Graph
from asv.plugins import regressions
from asv.repo import get_repo

from ..model.case import Case
from ..model.suite import Suite
from .graphs import ArrayGraphSet
from .result_arrays import Layout, ResultArrays, read_result_arrays
from .stand_ins import replaced

# Given a file's machine, environment and commit: the values to show in place of the stored ones.
DerivedValues = Callable[[str, str, str], Iterable[tuple[Case, float]]]


class Plateau(NamedTuple):
    """A run of commits over which asv's step detection finds a series level."""

    first_commit: str
    last_commit: str
    level: float


class DetectedSteps:
    def __init__(self, graphs: Any, commits: Mapping[int, str], branches: Sequence[str]) -> None:
        self._graphs, self._commits, self._branches = graphs, commits, branches

    def plateaus(self, case: Case, graph_params: Mapping[str, str]) -> list[Plateau]:
        """For the case's series on the machine and in the environment that `graph_params` describe.

        They are those of the config's first branch that has the series.
        """
        graphs = [one for one in self._graphs.get_graph_group(case.benchmark.name) if _is_of(one, graph_params)]
        if not graphs:
            return []
        steps = min(graphs, key=lambda graph: self._branches.index(graph.params["branch"])).get_steps()
        if case.benchmark.params:
            steps = steps[case.index] if case.index < len(steps) else []
        return [Plateau(self._commits[start], self._commits[end - 1], level) for start, end, level, *_ in steps]


def _is_of(graph: Graph, stored: Mapping[str, str | None]) -> bool:
    """A graph has None for a parameter that its files lack, and an empty text for one that they hold as null."""
    return "branch" in graph.params and all(
        value is None if key not in stored else value == ("" if stored[key] is None else stored[key])
        for key, value in graph.params.items()
        if key != "branch"
    )


def publish_asv_site(
    conf: Any, range_spec: str | None, suite: Suite, derived: DerivedValues = lambda *file: ()
) -> DetectedSteps:
    """`suite` stands in for benchmarks.json, which may be damaged."""
    benchmarks = Benchmarks(conf, [dict(one.asv_entry) for one in suite.benchmarks])
    layout, repo = Layout(benchmarks), get_repo(conf)
    # asv asks for the commits of every regression, and many regressions share theirs.
    in_range = cache(repo.get_hashes_from_range)
    repo.get_hashes_from_range = lambda range_spec: list(in_range(range_spec))
    files = read_result_arrays(conf.results_dir, layout, None if range_spec is None else set(in_range(range_spec)))
    for file in files:
        layout.put(file, derived(file.params["machine"], file.env_name, file.commit_hash))
    graphs = _SortedFiles(layout)
    with replaced(
        (Benchmarks, "load", lambda conf, regex=None: benchmarks),
        (publish, "get_repo", lambda conf: repo),
        (publish, "GraphSet", lambda: graphs),
        (publish, "iter_results", lambda folder: (_Sample(file, layout) for file in files)),
        (regressions, "iter_results", lambda folder: (_dates_of(file, layout) for file in files)),
    ):
        publish.Publish.run(conf, None, pull=False)
    return DetectedSteps(graphs, graphs.commits, [repo.get_branch_name(branch) for branch in conf.branches])


class _Sample:
    """Stands in for asv's `Results`. It has one benchmark, whose value is the whole file."""

    def __init__(self, file: ResultArrays, layout: Layout) -> None:
        self.commit_hash, self.date, self.params, self.env_vars = (
            file.commit_hash,
            file.date,
            file.params,
            file.env_vars,
        )
        self._file = file
        self._keys = [layout.names[file.has_benchmark.argmax()]] if file.has_benchmark.any() else []

    def get_result_keys(self, benchmarks: Any) -> list[str]:
        return self._keys

    def get_result_value(self, key: str, params: Any) -> Any:
        # asv takes the first item if the benchmark has no parameters.
        return self._file if params else [self._file]

    def get_result_stats(self, key: str, params: Any) -> list[None]:
        return [None]


def _dates_of(file: ResultArrays, layout: Layout) -> SimpleNamespace:
    """As much of asv's `Results` as its feed reads."""
    times = zip(layout.names, file.started_at.tolist(), strict=True)
    keys = [name for name, is_there in zip(layout.names, file.has_benchmark.tolist(), strict=True) if is_there]
    return SimpleNamespace(
        commit_hash=file.commit_hash,
        date=file.date,
        started_at={name: time for name, time in times if not math.isnan(time)},
        get_result_keys=lambda benchmarks: keys,
    )


class _SortedFiles(ArrayGraphSet):
    """Collects the files as asv sorts them, and makes their graphs when asv first looks at the graphs."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.commits: dict[int, str] = {}
        self._layout = layout
        # By the folder of their graphs. None once the graphs are made.
        self._waiting: dict[str, tuple[dict[str, Any], list[tuple[int, ResultArrays]]]] | None = {}

    def get_graph(self, benchmark_name: str, params: dict[str, Any]) -> Any:
        if self._waiting is None:
            return super().get_graph(benchmark_name, params)
        _, files = self._waiting.setdefault(Graph.get_file_path(params, ""), (params, []))

        def add_data_point(revision: int, file: ResultArrays, weight: Any) -> None:
            self.commits[revision] = file.commit_hash
            files.append((revision, file))

        return SimpleNamespace(add_data_point=add_data_point)

    def __iter__(self) -> Iterator[tuple[str, Graph]]:
        waiting, self._waiting = self._waiting or {}, None
        for params, files in waiting.values():
            self.add_graphs(self._layout, params, files)
        return super().__iter__()
