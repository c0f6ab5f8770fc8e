"""What a metric is, and how the files in `_metrics/` are found."""

import contextlib
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from ..._contract.facts import MetricFacts
from ..declare.cases import Case
from ..declare.declaration import PASSES, Declaration
from ..identity.digests import fingerprint
from ..suite import SUITE, folders_named
from .prepared import PreparedCase

# A `least_factor` for what happens once in a process: it can't be batched or interleaved, so it is noisy.
ONE_SHOT_FACTOR = 1.3


@dataclass(frozen=True, kw_only=True)
class Metric(MetricFacts):
    """A quantity recorded for operators. It adds an asv method to each operator, for each pass.

    Lower values are better. `MetricFacts`, in `_contract/facts.py`, has its name and the fields that the host reads.
    """

    unit: str
    # `{direction}` stands for the pass. asv stores what a `track_` method returns, and times a `time_` method.
    asv_method: str
    # Receives the case and the pass, and is the body of the asv method.
    measure: Callable[[PreparedCase, str], float | None]
    # Runs before `measure`, with the same arguments, and is never timed.
    setup: Callable[[PreparedCase, str], None] | None = None
    passes: Sequence[str] = PASSES
    devices: Sequence[str] = ("cpu", "cuda")
    # Set in the case's process before its setup. A metric that has any must not share its process.
    variables: Mapping[str, str] = field(default_factory=dict)
    # Receives an operator and its cases that have the pass, and returns those to measure.
    select_cases: Callable[[type[Declaration], list[Case]], Sequence[Case]] = lambda operator, cases: cases
    # The same for its generated cases. They go in an asv method of their own, whose name ends in `_variant`.
    select_variants: Callable[[type[Declaration], list[Case]], Sequence[Case]] = lambda operator, cases: ()
    # Receives the version of the operator's pass and this metric's name. A new result starts a new series.
    series_version: Callable[[str, str], str] = fingerprint

    def __post_init__(self) -> None:
        if not self.asv_method.startswith(("time_", "track_")):
            raise ValueError(f"`asv_method` of the metric '{self.name}' must start with track_ or time_")
        if not self.passes or not set(self.passes) <= set(PASSES):
            raise ValueError(f"`passes` of the metric '{self.name}' must list one or both of {', '.join(PASSES)}")
        if len({self.method_name(direction) for direction in self.passes}) < len(self.passes):
            raise ValueError(f"`asv_method` of the metric '{self.name}' needs {{direction}} to tell its passes apart")

    def method_name(self, direction: str) -> str:
        return self.asv_method.format(direction=direction)


@cache
def all_metrics() -> tuple[Metric, ...]:
    """Every `Metric` in a `_metrics/` folder, be it the catalogue's or the project's.

    This runs when the first operator is declared, so a metric's file must not import a file of operators.
    """
    package = importlib.import_module(f"{SUITE}._metrics")
    # Set here as well, because a project's own `_metrics/__init__.py` would hide the catalogue's.
    package.__path__ = folders_named("_metrics")
    metrics: list[Metric] = []
    for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        # A broken file must not stop the other metrics. Benchmark discovery imports it again and reports it.
        with contextlib.suppress(Exception):
            for value in vars(importlib.import_module(found.name)).values():
                if isinstance(value, Metric) and value not in metrics:
                    metrics.append(value)
    _require_unique("name", [metric.name for metric in metrics])
    _require_unique("asv method", [metric.method_name(direction) for metric in metrics for direction in metric.passes])
    return tuple(metrics)


def _require_unique(kind: str, names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two metrics in _metrics/ have the {kind} '{name}'")
