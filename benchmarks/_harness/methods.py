"""Builds the asv methods of an operator: one for each metric and pass."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from .._frameworks import under_test
from . import grid as sweep
from .binding import bind, parameter_names
from .cases import Case
from .declaration import Declaration
from .digests import fingerprint
from .facts import BenchmarkFacts, CaseFacts, benchmark_facts, case_facts
from .metric import Metric, all_metrics
from .prepared import prepare
from .skips import skip_if_unsupported
from .suite import family_of
from .versions import VARIANT_METHOD, check_version_for

Method = Callable[..., Any]
_VARIANT_SUFFIX = "_variant"


def asv_methods(operator: type[Declaration]) -> dict[str, Method | None]:
    """The methods by name. One with nothing to measure is None, which also hides an inherited method."""
    # Variants have their own methods, because asv drops the stored values of parameters that a method no longer has.
    return {
        metric.method_name(direction) + suffix: _asv_method(operator, metric, direction, suffix)
        for metric in all_metrics()
        for direction in metric.passes
        for suffix in ("", _VARIANT_SUFFIX)
    }


def hide_source(function: Callable[..., Any]) -> None:
    """Keep asv from reading the function's source, for which it would parse the file once for each benchmark."""
    vars(function)["pretty_source"] = ""


def _asv_method(operator: type[Declaration], metric: Metric, direction: str, suffix: str) -> Method | None:
    listed = list((operator.variants_by_label if suffix else operator.cases_by_label).values())
    devices = [device for device in under_test().devices if device in metric.devices]
    if not listed or not devices or operator.implementation_for(under_test()) is None:
        return None
    with_pass = [case for case in listed if operator.has_pass(direction, case)]
    cases = (metric.select_variants if suffix else metric.select_cases)(operator, with_pass)
    if not any(case.applies_to(device) for case in cases for device in devices):
        return None
    name, work_version = metric.method_name(direction) + suffix, operator.versions[direction]
    method = _timed(metric, direction) if name.startswith("time_") else _tracked(metric, direction)
    method.__name__ = name
    if suffix:
        listed, work_version = list(cases), fingerprint(work_version, VARIANT_METHOD)
    if suffix or len(devices) < len(under_test().devices):
        vars(method)["params"] = [[case.label for case in listed], devices]
    vars(method).update(
        opwatch=_facts(operator, metric, direction, list(product(listed, devices)), cases),
        unit=metric.unit,
        version=metric.series_version(work_version, metric.name),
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


def _facts(
    operator: type[Declaration],
    metric: Metric,
    direction: str,
    points: Sequence[tuple[Case, str]],
    cases: Sequence[Case],
) -> BenchmarkFacts:
    """`points` are the method's grid of cases and devices, and `cases` those of them that it measures."""
    grid: list[CaseFacts | None] = [
        case_facts(case, device) if case in cases and case.applies_to(device) else None for case, device in points
    ]
    facts = benchmark_facts(metric, module=operator.__module__, operator=operator.name, direction=direction, cases=grid)
    facts["implementation"] = operator.implementation
    facts["aliases"] = list(operator.aliases or ())
    facts["check_version"] = check_version_for(operator, cases[0])
    if metric.variables:
        facts["variables"] = dict(metric.variables)
    if cases[0].is_generated:
        facts["is_generated"] = True
        return facts
    if sweep.is_requested():
        facts["parameters"] = _parameters(operator)
    if former := operator.former_versions.get(direction):
        facts["former_version"] = metric.series_version(former, metric.name)
    return facts


def _parameters(operator: type[Declaration]) -> list[str]:
    """What a sweep can set: the parameters that the inputs or the implementation take."""
    declared = next(iter(operator.cases_by_label.values())).values
    taken = {*parameter_names(operator.inputs), *parameter_names(operator.implementation_here())[1:]}
    return sorted(taken - {"shape", "dtype", *bind(operator.inputs, declared)()})
