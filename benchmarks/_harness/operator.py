"""Turns a declaration into an ordinary asv class."""

import re
from typing import ClassVar

from .._frameworks import under_test
from .cases import FULL
from .clock import Clock
from .declaration import Declaration
from .series import TIMEOUTS, methods_of, work_version
from .session import Session, session_for
from .versions import CHECK_METHOD, fingerprint


class Operator(Declaration):
    """The base of every operator."""

    # asv's attributes. One of its "calls" is a whole batch here; see clock.py.
    param_names = ("case", "device")
    params: ClassVar[list[list[str]]]
    number = 1
    rounds = 3
    repeat = (3, 15, 0.05)
    warmup_time = 0.0
    timeout = TIMEOUTS[FULL]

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
        variants = [v for case in cls.cases for v in case.variants(cls.libraries)]
        cls.cases_by_label = {case.label: case for case in variants}
        if len(cls.cases_by_label) < len(variants):
            raise TypeError(f"{cls.__name__} lists a case twice")
        cls.params = [list(cls.cases_by_label), list(framework.devices)]
        sampling = (cls.number, cls.timer, cls.setup)
        cls.versions = {direction: work_version(cls, direction, sampling) for direction in ("forward", "backward")}
        for member, method in methods_of(cls).items():
            setattr(cls, member, method)
        if cls.line_for(framework) is not None:
            expectations = (cls.reference, cls.gradient_reference, cls.checked_with, cls.keeps_layout)
            cls.check_version = fingerprint(CHECK_METHOD, cls.versions, expectations)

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
