"""Turns a declaration into an ordinary asv class."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from ..._clock import Clock
from ..._frameworks import under_test
from ..._gpu.clock import profile_kernels
from ..check.tolerances import TOLERANCES
from ..declare.aliases import aliases_of
from ..declare.cases import FULL, TIMEOUTS
from ..declare.declaration import PASSES, Declaration, checked_parts, timed_parts
from ..declare.library import is_left_out, join_operator, keep_to_own_frameworks
from ..identity.versions import check_version, former_pass_version, pass_version, variant_check_version
from ..suite import in_catalogue, wants_one_benchmark
from ..variant_rules import GENERAL
from ..variants import grid
from ..variants.generator import rules_of, variants_of
from ..variants.large import large_cases_of
from .methods import asv_methods, hide_source, method_names
from .postponed import postpone
from .prepared import PreparedCase, prepare

if TYPE_CHECKING:
    from ..._contract.messages import GpuEffort

# What `_complete` may set and a case may need, besides the methods.
_DERIVED = (
    *("cases_by_label", "variants_by_label", "params"),
    *("versions", "former_versions", "check_version", "variant_check_version"),
)


class Operator(Declaration):
    """The base of every operator. A subclass gets asv methods, unless its name starts with an underscore."""

    variants = GENERAL

    # asv's attributes. What asv counts as one call is a whole batch here; see _clock.py.
    param_names = ("case", "device")
    params: ClassVar[list[list[str]]]
    number = 1
    rounds = 3
    repeat = (3, 15, 0.05)
    warmup_time = 0.0
    timeout = TIMEOUTS[FULL]

    _prepared: PreparedCase

    def __init_subclass__(cls) -> None:
        for member, value in vars(cls).items():
            if isinstance(value, staticmethod):
                setattr(cls, member, value.__func__)
        if cls.__name__.startswith("_"):
            return
        if not cls.cases or cls.reference is None:
            raise TypeError(f"{cls.__name__} needs `cases` and a `reference`")
        for listing, names, example in (
            ("in_place", cls.in_place, "x"),
            ("output_dtypes", cls.declared_dtypes(), "float64"),
        ):
            if not isinstance(names, list | tuple):
                raise TypeError(f"`{listing}` of {cls.__name__} must be a list of names, such as [{example!r}]")
        cls.inherits_in = frozenset()
        join_operator(cls, label=_snake_case(cls.__name__))
        keep_to_own_frameworks(cls)
        if "name" not in vars(cls):
            cls.name = _snake_case(cls.__name__)
        if is_left_out(cls.__module__):
            return
        if in_catalogue(cls.__module__) and wants_one_benchmark():
            postpone(cls, [*_DERIVED, *method_names()], _complete)
        else:
            _complete(cls)

    @classmethod
    def before_fork(cls) -> None:
        """Import companion packages. The worker calls this before it forks, so that they are imported only once."""
        under_test().import_extras(cls.imports)

    def checking_after_timing(self) -> Callable[[], None]:
        """The worker calls this before `setup`, and the result once the case's last sample is taken."""
        PreparedCase.is_checked_by_runner = True
        return lambda: self._prepared.check_after_timing()

    def setup(self, case: str, device: str) -> None:
        self._prepared = prepare(type(self), case, device)

    @property
    def clock(self) -> Clock | None:
        """The current case's clock, through which the worker gives both sides of a comparison one batch size."""
        return self._prepared.timing_clock if hasattr(self, "_prepared") else None

    def drop_gradients(self) -> None:
        """Free the gradients that the last backward pass has left on the inputs."""
        for step in self._prepared.steps:
            for _, leaf in step.workload.leaves:
                step.framework.drop_gradient(leaf)

    def dispatches(self, direction: str, trace_path: str) -> dict[str, tuple[float, float]]:
        """Profile a pass of the current case with the framework's own profiler."""
        return self._prepared.framework.dispatches(self._prepared.call(direction), trace_path)

    @property
    def opwatch_gpu(self) -> str | None:
        """The address of the current case's GPU, by which the host watches it."""
        gpu = self._prepared.framework.gpu if hasattr(self, "_prepared") else None
        return gpu.address if gpu else None

    def kernels(self, direction: str) -> dict[str, tuple[float, float]]:
        assert self._prepared.framework.gpu is not None
        return profile_kernels(self._prepared.framework.gpu, self._prepared.call(direction))

    def bytes_moved(self, direction: str) -> int | None:
        from .effort import bytes_moved

        try:
            return bytes_moved(self._prepared, direction)
        except (AttributeError, TypeError, ValueError):
            return None  # It takes or returns something that is no array.

    def gpu_effort(self, direction: str) -> "GpuEffort":
        # Imported late, since it brings all of the contract's messages.
        from .effort import effort_and_peaks

        return effort_and_peaks(self._prepared, direction)

    def timer(self) -> float:
        return self._prepared.timing_clock.read()


hide_source(Operator.setup)


def _complete(operator: type[Operator]) -> None:
    """Derive its cases, versions and asv methods. Nearly all the time of importing a declaration goes here."""
    framework = under_test()
    if grid.request().is_forward_only:
        operator.differentiable = False
    listed = [one for case in operator.cases for one in case.as_listed(operator.libraries)]
    operator.cases_by_label = {case.label: case for case in listed}
    if len(operator.cases_by_label) < len(listed):
        labels = [case.label for case in listed]
        raise TypeError(f"{operator.__name__} lists a case twice: {max(labels, key=labels.count)}")
    if operator.implementation_for(framework) is not None and not grid.is_requested():
        operator.cases_by_label |= {case.label: case for case in large_cases_of(operator)}
    operator.params = [list(operator.cases_by_label), list(framework.devices)]
    # The names of these two methods are part of every version.
    sampling = (operator.number, operator.timer, operator.setup)
    operator.versions = {one: pass_version(one, sampling, timed_parts(operator, one)) for one in PASSES}
    with_former = () if in_catalogue(operator.__module__) else PASSES
    operator.former_versions = {
        one: former_pass_version(one, sampling, timed_parts(operator, one)) for one in with_former
    }
    operator.variants_by_label = {}
    if operator.implementation_for(framework) is not None:
        operator.variants_by_label = {case.label: case for case in variants_of(operator)}
        operator.check_version = check_version(TOLERANCES, checked_parts(operator))
        operator.variant_check_version = variant_check_version(operator.check_version, rules_of(operator).sums)
        operator.aliases = aliases_of(operator)
    for member, method in asv_methods(operator).items():
        setattr(operator, member, method)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[A-Z])(?=[A-Z][a-z])|(?=\dD)", "_", name).lower()
