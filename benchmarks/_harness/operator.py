"""Turns a declaration into an ordinary asv class."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from .._frameworks import under_test
from .binding import Line
from .cases import FULL, Case
from .clock import Clock
from .inputs import normal
from .series import TIMEOUTS, methods_of, work_version
from .session import Session, session_for
from .versions import CHECK_METHOD, fingerprint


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
    spends_graph: ClassVar[Sequence[str]] = ()
    since: ClassVar[Mapping[str, int]] = {}
    plans: ClassVar[bool] = False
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
    timeout = TIMEOUTS[FULL]

    cases_by_label: ClassVar[dict[str, Case]]
    versions: ClassVar[dict[str, str]]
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
        cls.versions = {direction: work_version(cls, direction) for direction in ("forward", "backward")}
        for member, method in methods_of(cls).items():
            setattr(cls, member, method)
        if cls.line_for(framework.name) is not None:
            expectations = (cls.reference, cls.gradient_reference, cls.checked_with, cls.keeps_layout)
            cls.check_version = fingerprint(CHECK_METHOD, cls.versions, expectations)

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

    def dispatches(self, direction: str, trace_path: str) -> dict[str, tuple[float, float]]:
        return self._session.framework.dispatches(self._session.call(direction), trace_path)

    def timer(self) -> float:
        return self._session.clock.read()


vars(Operator.setup)["pretty_source"] = ""  # Spares asv from parsing this file for each benchmark.


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[A-Z])(?=[A-Z][a-z])|(?=\dD)", "_", name).lower()
