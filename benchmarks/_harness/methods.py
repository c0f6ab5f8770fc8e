"""Builds the asv methods of an operator: one for each metric and pass."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from .._frameworks import under_test
from .cases import Case
from .declaration import Declaration
from .facts import BenchmarkFacts, CaseFacts, benchmark_facts, case_facts
from .metric import Metric, all_metrics
from .prepared import prepare
from .skips import skip_if_unsupported
from .suite import family_of

Method = Callable[..., Any]


def asv_methods(operator: type[Declaration]) -> dict[str, Method | None]:
    """The methods by name. One with nothing to measure is None, which also hides an inherited method."""
    return {
        metric.method_name(direction): _asv_method(operator, metric, direction)
        for metric in all_metrics()
        for direction in metric.passes
    }


def hide_source(function: Callable[..., Any]) -> None:
    """Keep asv from reading the function's source, for which it would parse the file once for each benchmark."""
    vars(function)["pretty_source"] = ""


def _asv_method(operator: type[Declaration], metric: Metric, direction: str) -> Method | None:
    if operator.implementation_for(under_test()) is None:
        return None
    with_pass = [case for case in operator.cases_by_label.values() if operator.has_pass(direction, case)]
    cases = metric.select_cases(operator, with_pass)
    if not cases:
        return None
    name = metric.method_name(direction)
    method = _timed(metric, direction) if name.startswith("time_") else _tracked(metric, direction)
    method.__name__ = name
    vars(method).update(
        opwatch=_facts(operator, metric, direction, cases),
        unit=metric.unit,
        version=metric.series_version(operator.versions[direction], metric.name),
        pretty_source=f"{operator.name}, {direction}: see {family_of(operator.__module__)}.{operator.__name__}",
        setup=_setup(operator, metric, direction),
    )
    return method


def _timed(metric: Metric, direction: str) -> Method:
    def method(self: Any, case: str, device: str) -> None:
        metric.measure(self._prepared, direction)

    return method


def _tracked(metric: Metric, direction: str) -> Method:
    def method(self: Any, case: str, device: str) -> float | None:
        with skip_if_unsupported(type(self)):
            value = metric.measure(self._prepared, direction)
        # Runs the check if `measure` has not, so that no value is stored for a wrong answer.
        self._prepared.call(direction)
        return value

    return method


def _setup(operator: type[Declaration], metric: Metric, direction: str) -> Method | None:
    if (metric_setup := metric.setup) is None:
        return None

    def setup(case: str, device: str) -> None:
        with skip_if_unsupported(operator):
            metric_setup(prepare(operator, case, device), direction)

    hide_source(setup)
    return setup


def _facts(operator: type[Declaration], metric: Metric, direction: str, cases: Sequence[Case]) -> BenchmarkFacts:
    grid: list[CaseFacts | None] = [
        case_facts(case, device) if case in cases and case.applies_to(device) else None
        for case, device in product(operator.cases_by_label.values(), under_test().devices)
    ]
    facts = benchmark_facts(metric, module=operator.__module__, operator=operator.name, direction=direction, cases=grid)
    facts["implementation"] = operator.implementation
    facts["aliases"] = list(operator.aliases or ())
    facts["check_version"] = operator.check_version
    if former := operator.former_versions.get(direction):
        facts["former_version"] = metric.series_version(former, metric.name)
    return facts
