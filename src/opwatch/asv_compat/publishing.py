"""Runs `asv publish`, and keeps the steps that it detects on the way."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from asv.benchmarks import Benchmarks
from asv.commands.publish import Publish
from asv.publishing import OutputPublisher

from ..model.case import Case
from ..model.suite import Suite


class Plateau(NamedTuple):
    """A run of commits over which asv's step detection finds a series level."""

    first_commit: str
    last_commit: str
    level: float


class DetectedSteps:
    def __init__(self, graphs: Any, revision_numbers: Mapping[str, int]) -> None:
        self._graphs = graphs
        self._commits = {number: commit for commit, number in revision_numbers.items()}

    def plateaus(self, case: Case, graph_params: Mapping[str, str]) -> list[Plateau]:
        """For the case's series on the machine and in the environment that `graph_params` describe."""
        for graph in self._graphs.get_graph_group(case.benchmark.name):
            if all(graph_params.get(key) == value for key, value in graph.params.items() if key != "branch"):
                steps = graph.get_steps()
                if case.benchmark.params:
                    steps = steps[case.index] if case.index < len(steps) else []
                return [Plateau(self._commits[start], self._commits[end - 1], level) for start, end, level, *_ in steps]
        return []


def publish_asv_site(conf: Any, range_spec: str | None, suite: Suite) -> DetectedSteps:
    """`suite` stands in for benchmarks.json, which may be damaged."""
    detected: list[DetectedSteps] = []

    # Defined inside the function, because asv runs every subclass that exists, even in other projects.
    class Dashboard(OutputPublisher):
        name = "opwatch"
        button_label = "opwatch"
        description = "The opwatch dashboard"

        @classmethod
        def publish(cls, conf: Any, repo: Any, benchmarks: Any, graphs: Any, revisions: dict[str, int]) -> None:
            detected.append(DetectedSteps(graphs, revisions))

    stock_load = vars(Benchmarks)["load"]
    Benchmarks.load = lambda conf: Benchmarks(conf, [dict(one.asv_entry) for one in suite.benchmarks])
    try:
        Publish.run(conf, range_spec, pull=False)
    finally:
        Benchmarks.load = stock_load
    return detected[0]
