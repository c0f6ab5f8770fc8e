"""Turns a declaration into an ordinary asv class."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, ClassVar

from .._frameworks import under_test
from .binding import Line
from .cases import FULL, SMOKE, STANDARD, Case
from .clock import Clock
from .inputs import normal
from .session import Session, session_for
from .versions import CHECK_METHOD, TIMING_METHOD, fingerprint

# Seconds for one step of a case, its check included.
_TIMEOUTS = {SMOKE: 30.0, STANDARD: 120.0, FULL: 3600.0}


class Operator:
    """The base of every declaration. docs/operators.md describes these attributes."""

    name: ClassVar[str]
    implementation: ClassVar[str | None] = None
    cases: ClassVar[Sequence[Case]] = ()
    inputs: ClassVar[Any] = lambda shape: {"x": normal(shape)}
    reference: ClassVar[Any] = None
    gradient_reference: ClassVar[Any] = None

    torch: ClassVar[Any] = None
    chainer: ClassVar[Any] = None
    xp: ClassVar[Any] = None  # NumPy and CuPy, unless `numpy` or `cupy` says otherwise.

    differentiable: ClassVar[bool] = True
    keeps_layout: ClassVar[bool] = False
    libraries: ClassVar[Sequence[str]] = ()
    checked_with: ClassVar[Mapping[str, Any]] = {}
    imports: ClassVar[Sequence[str]] = ()
    memory_factor: ClassVar[int] = 16
    workspace: ClassVar[Any] = lambda: 0

    # asv's attributes. One of its "calls" is a whole batch here; see clock.py.
    param_names = ("case", "device")
    params: ClassVar[list[list[str]]]
    number = 1
    rounds = 3
    repeat = (3, 15, 0.05)
    warmup_time = 0.0
    timeout = _TIMEOUTS[FULL]

    cases_by_label: ClassVar[dict[str, Case]]
    check_version: ClassVar[str]
    _session: Session

    def __init_subclass__(cls) -> None:
        for member, value in vars(cls).items():
            if isinstance(value, staticmethod):
                setattr(cls, member, value.__func__)
        if cls.__name__.startswith("_"):
            return
        if not cls.cases or cls.reference is None:
            raise TypeError(f"{cls.__name__} needs `cases` and a `reference`")
        if "name" not in vars(cls):
            cls.name = _snake_case(cls.__name__)
        framework = under_test()
        variants = [v for case in cls.cases for v in case.variants(framework.name, cls.libraries)]
        cls.cases_by_label = {case.label: case for case in variants}
        if len(cls.cases_by_label) < len(variants):
            raise TypeError(f"{cls.__name__} lists a case twice")
        cls.params = [list(cls.cases_by_label), list(framework.devices)]
        runs = cls.line_for(framework.name) is not None
        for direction in ("forward", "backward"):
            exists = runs and any(cls.has_pass(direction, case) for case in variants)
            setattr(cls, f"time_{direction}", _time_method(cls, direction) if exists else None)
        if runs:
            expectations = (cls.reference, cls.gradient_reference, cls.checked_with, cls.keeps_layout)
            cls.check_version = fingerprint(CHECK_METHOD, _version(cls, "backward"), expectations)

    @classmethod
    def line_for(cls, framework: str) -> Line | None:
        return getattr(cls, framework, cls.xp)

    @classmethod
    def backward_line_for(cls, framework: str) -> Line | None:
        return getattr(cls, f"{framework}_backward", None)

    @classmethod
    def has_pass(cls, direction: str, case: Case) -> bool:
        framework = under_test()
        can = framework.differentiates or cls.backward_line_for(framework.name) is not None
        return direction == "forward" or (can and cls.differentiable and case.dtype.startswith("float"))

    @classmethod
    def before_fork(cls) -> None:
        """Our workers call this in the parent process, so that each child need not import these."""
        under_test().import_extras(cls.imports)

    def setup(self, case: str, device: str) -> None:
        self._session = session_for(type(self), case, device)

    @property
    def clock(self) -> Clock | None:
        """Lets our workers give both sides of a comparison one batch size."""
        return self._session.clock if hasattr(self, "_session") else None

    def timer(self) -> float:
        return self._session.clock.read()


def _time_method(cls: type[Operator], direction: str) -> Callable[..., None]:
    def method(self: Operator, case: str, device: str) -> None:
        self._session.clock.run_batch(self._session.call(direction))

    def setup(case: str, device: str) -> None:
        session_for(cls, case, device).warm_up(direction)

    # These spare asv from parsing this file again for each benchmark.
    vars(setup)["pretty_source"] = vars(Operator.setup)["pretty_source"] = ""
    method.__name__ = f"time_{direction}"
    # asv copies `opwatch` into benchmarks.json, which is how the host learns about each case.
    vars(method).update(
        setup=setup,
        version=_version(cls, direction),
        pretty_source=f"{cls.name}, {direction}: see {cls.__module__.partition('.')[2]}.{cls.__name__}",
        opwatch={
            "operator": cls.name,
            "implementation": cls.implementation,
            "pass": direction,
            "metric": "time",
            "cases": [
                _describe(case, device) if case.applies_to(device) and cls.has_pass(direction, case) else None
                for case, device in product(cls.cases_by_label.values(), cls.params[1])
            ],
        },
    )
    return method


def _describe(case: Case, device: str) -> dict[str, Any]:
    return {
        "tier": case.tier,
        "device": device,
        "dtype": case.dtype,
        "layout": case.layout,
        "library_off": case.library_off,
        "timeout": _TIMEOUTS[case.tier],
    }


def _version(cls: type[Operator], direction: str) -> str:
    framework = under_test()
    method = (TIMING_METHOD, framework.method, cls.number, cls.timer, cls.setup)
    work = [cls.inputs, cls.line_for(framework.name), cls.differentiable]
    if direction == "backward":
        work.append(cls.backward_line_for(framework.name))
    return fingerprint(direction, method, work)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[A-Z])(?=[A-Z][a-z])|(?=\dD)", "_", name).lower()
