"""The asv methods of an operator: one for each pass and metric."""

from collections.abc import Callable
from itertools import product
from typing import Any

from .._frameworks import under_test
from .cases import FULL, SMOKE, STANDARD, Case
from .declaration import Declaration
from .session import session_for
from .versions import TIMING_METHOD, fingerprint

# Seconds for one step of a case, its check included.
TIMEOUTS = {SMOKE: 30.0, STANDARD: 120.0, FULL: 3600.0}
# What happens once in a process can't be batched or interleaved, and scatters too much for a tighter factor.
ONE_SHOT_FACTOR = 1.3

Method = Callable[..., Any]


def methods_of(cls: type[Declaration]) -> dict[str, Method | None]:
    """None for each that this framework lacks, which also hides one that is inherited."""
    methods: dict[str, Method | None] = {}
    for direction in ("forward", "backward"):
        cases = [case for case in cls.cases_by_label.values() if cls.has_pass(direction, case)]
        methods[f"time_{direction}"] = _described(_timing(cls, direction), cls, direction, "time", cases)
        methods[f"track_{direction}_memory"] = _described(_memory(direction), cls, direction, "memory", cases)
    standard = [case for case in cls.cases_by_label.values() if case.tier == STANDARD and cls.plans]
    first = [case for case in standard if case.work == standard[0].work and case.layout == "contiguous"]
    methods["track_first_call"] = _described(_first_call(), cls, "forward", "first_call", first)
    for name, method in methods.items():
        if method is not None:
            method.__name__ = name
    return methods


def _timing(cls: type[Declaration], direction: str) -> Method:
    def method(self: Any, case: str, device: str) -> None:
        self._session.clock.run_batch(self._session.call(direction))

    def setup(case: str, device: str) -> None:
        session_for(cls, case, device).warm_up(direction)

    vars(setup)["pretty_source"] = ""  # Spares asv from parsing this file for each benchmark.
    vars(method)["setup"] = setup
    return method


def _memory(direction: str) -> Method:
    def method(self: Any, case: str, device: str) -> int:
        return self._session.peak_bytes(direction)

    vars(method)["unit"] = "bytes"
    return method


def _first_call() -> Method:
    def method(self: Any, case: str, device: str) -> float:
        return self._session.first_call_seconds()

    vars(method)["unit"] = "seconds"
    return method


def _described(method: Method, cls: type[Declaration], direction: str, metric: str, cases: list[Case]) -> Method | None:
    if not cases or cls.line_for(under_test()) is None:
        return None
    grid = product(cls.cases_by_label.values(), under_test().devices)
    facts = {
        "operator": cls.name,
        "implementation": cls.implementation,
        "pass": direction,
        "metric": metric,
        **({"least_factor": ONE_SHOT_FACTOR, "rounds": 5} if metric == "first_call" else {}),
        "cases": [_facts(case, device) if case in cases and case.applies_to(device) else None for case, device in grid],
    }
    version = cls.versions[direction]
    # asv copies `opwatch` into benchmarks.json, which is how the host learns about each case.
    vars(method).update(
        opwatch=facts,
        version=version if metric == "time" else fingerprint(version, metric),
        pretty_source=f"{cls.name}, {direction}: see {cls.__module__.partition('.')[2]}.{cls.__name__}",
    )
    return method


def _facts(case: Case, device: str) -> dict[str, Any]:
    return {
        "tier": case.tier,
        "device": device,
        "work": case.work,
        "dtype": case.dtype,
        "layout": case.layout,
        "library_off": case.library_off,
        "timeout": TIMEOUTS[case.tier],
    }


def work_version(cls: type[Declaration], direction: str, sampling: tuple[Any, ...]) -> str:
    framework = under_test()
    method = (TIMING_METHOD, framework.method, *sampling)
    work = [cls.inputs, cls.line_for(framework), cls.differentiable, framework.name in cls.spends_graph]
    if direction == "backward":
        work.append(cls.backward_line_for(framework))
    return fingerprint(direction, method, work)
