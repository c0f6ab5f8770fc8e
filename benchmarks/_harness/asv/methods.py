"""Builds the asv methods of an operator: one for each metric and pass."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import Any

from ..._contract.facts import BenchmarkFacts, CaseFacts, Device, Mode, Pass, Tier
from ..._frameworks import under_test
from ..binding import parameter_names
from ..declare.cases import TIMEOUTS, Case
from ..declare.declaration import Declaration
from ..declare.kernels import arguments_of, inputs_of
from ..identity.versions import variant_pass_version
from ..suite import in_catalogue, name_in_suite
from ..variants import grid as sweep
from .metric import Metric, all_metrics
from .prepared import prepare
from .skips import skip_if_unsupported

Method = Callable[..., Any]
_VARIANT_SUFFIX = "_variant"


def asv_methods(operator: type[Declaration]) -> dict[str, Method | None]:
    """The methods by name. One with nothing to measure is None, which also hides an inherited method."""
    return {name: _asv_method(operator, *kind) for name, kind in method_names().items()}


@cache
def method_names() -> dict[str, tuple[Metric, str, str]]:
    """Each with its metric, its pass and its suffix."""
    # Variants have their own methods, because asv drops the stored values of parameters that a method no longer has.
    return {
        metric.method_name(direction) + suffix: (metric, direction, suffix)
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
    name, version = metric.method_name(direction) + suffix, operator.versions[direction]
    method = _timed(metric, direction) if name.startswith("time_") else _tracked(metric, direction)
    method.__name__ = name
    if suffix:
        listed, version = list(cases), variant_pass_version(version)
    if suffix or len(devices) < len(under_test().devices):
        vars(method)["params"] = [[case.label for case in listed], devices]
    vars(method).update(
        opwatch=_facts(operator, metric, direction, list(product(listed, devices)), cases).as_attribute(),
        unit=metric.unit,
        version=metric.series_version(version, metric.name),
        pretty_source=f"{operator.name}, {direction}: see {name_in_suite(operator.__module__)}.{operator.__name__}",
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
    grid = (_case_facts(case, device) if case in cases and case.applies_to(device) else None for case, device in points)
    is_generated = cases[0].variation.is_generated
    former = None if is_generated else operator.former_versions.get(direction)
    return BenchmarkFacts(
        metric,
        tuple(grid),
        operator=operator.name,
        aliases=tuple(operator.aliases or ()),
        implementation=operator.implementation,
        pass_=Pass(direction),
        in_catalogue=in_catalogue(operator.__module__),
        check_version=operator.check_version_for(cases[0]),
        former_version=metric.series_version(former, metric.name) if former else "",
        is_generated=is_generated,
        parameters=tuple(_parameters(operator)) if sweep.is_requested() and not is_generated else (),
        inputs=inputs_of(operator) if metric.name == "time" else (),
        arguments=arguments_of(operator) if sweep.is_requested() else (),
        variables=dict(metric.variables),
    )


def _case_facts(case: Case, device: str) -> CaseFacts:
    return CaseFacts(
        tier=Tier(case.tier),
        device=Device(device),
        work=case.work if case.variation.laid_out == ("x",) else case.label,
        shape=tuple(case.dimensions),
        dtype=case.dtype,
        layout=case.layout,
        library_off=case.library_off,
        mode=Mode(case.variation.mode),
        timeout=TIMEOUTS[case.tier],
        needed_bytes=case.variation.swept_bytes,
        is_large=bool(case.variation.tile),
    )


def _parameters(operator: type[Declaration]) -> list[str]:
    """What a sweep can set: the parameters that the inputs or the implementation take."""
    taken = {*parameter_names(operator.inputs), *parameter_names(operator.implementation_here())[1:]}
    return sorted(taken - {"shape", "dtype", *inputs_of(operator)})
