"""Takes a case from its declaration to a checked, warmed-up callable, once in each process."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from ..._clock import Clock
from ..._frameworks import Unsupported, under_test
from ..._gpu.clock import GpuClock
from ..check.case_check import CaseCheck
from ..check.workload import Workload
from ..declare.cases import Case
from ..declare.declaration import Declaration
from .skips import skip_if_inapplicable, skip_if_unsupported


class PreparedCase:
    """One case of an operator, set up on a device. This is what a metric measures.

    `call` gives the function for a pass, `framework` is the adapter, `workload` holds the inputs, and `clock`
    waits for the device before it reads the time.
    """

    # Whether the runner calls `check_after_timing`, as opwatch's worker does.
    is_checked_by_runner = False

    def __init__(self, operator: type[Declaration], label: str | Case, device: str) -> None:
        case = operator.cases_by_label[label] if isinstance(label, str) else label
        if not case.applies_to(device):
            raise Unsupported(f"{case.library_off or 'a large case'} does not run on {device}")
        self._operator = operator
        self._case = case
        self._being_timed: str | None = None
        self._calibrated: tuple[str, Clock] | None = None
        self._warm: set[str] = set()
        self._calls: dict[str, Callable[[], Any]] = {}
        with skip_if_inapplicable(operator, case):
            self.framework = under_test()(device, case.library_off)
            self.framework.require_version(operator.since.get(self.framework.name, 0))
            self.framework.require(case.dtype, case.variation.mode)
            if operator.turns_off_nothing(case):
                raise Unsupported(f"{self.framework.name} does not use cuDNN here, so this would repeat the plain case")
            self.clock = Clock(self.framework.synchronize, is_asynchronous=device != "cpu")
            self.workload = Workload(operator, case, self.framework, {})
        self._check = CaseCheck(self.workload, device)
        # The clock of the pass that was last warmed up.
        self.timing_clock = self.clock

    @property
    def steps(self) -> list["PreparedCase"]:
        """The cases that one call runs in turn."""
        return [self]

    def call(self, direction: str) -> Callable[[], Any]:
        """Check the "forward" or "backward" pass, and return a function that runs it once."""
        if direction not in self._calls:
            if not self._operator.has_pass(direction, self._case):
                raise Unsupported(f"{self._case.dtype} has no gradient")
            with skip_if_inapplicable(self._operator, self._case):
                self._check.before_timing("forward")
                self._check.before_timing(direction)
                call = getattr(self.workload, direction)
                self._calls[direction] = self._on_fresh_data(call) if self.workload.overwritten else call
        return self._calls[direction]

    def check_first_call(self, returned: Any) -> None:
        """Check what `workload.forward` returned, for a metric that has to call it before any check has."""
        with self._check.judging_first_call(returned):
            self.call("forward")

    def warm_up(self, direction: str) -> None:
        """Warm the pass up and choose its batch size, unless that is already done."""
        if not self.is_warm(direction):
            self.call(direction)
            for step in self.steps:
                step._check.require_not_memoised(direction)
        self._warm_up(direction, self.clock)

    def warm_up_on_gpu(self, direction: str) -> None:
        """Like `warm_up`, for timing on the device's own clock."""
        self._warm_up(direction, self.gpu_clock)

    @cached_property
    def gpu_clock(self) -> GpuClock:
        assert self.framework.gpu is not None
        return GpuClock(self.framework.gpu)

    def _warm_up(self, direction: str, clock: Clock) -> None:
        self._being_timed, self.timing_clock = direction, clock
        if self._calibrated != (direction, clock):
            call = self.call(direction)
            with skip_if_unsupported(self._operator):
                clock.calibrate(call)
            self._calibrated = direction, clock
            self._warm.add(direction)
            # asv's own runner never asks for the check after timing, so this is all that it gets.
            if not self.is_checked_by_runner:
                self._check_again(direction)

    def is_warm(self, direction: str) -> bool:
        """Whether the pass has been warmed up in this process."""
        return direction in self._warm

    def run_batch(self, direction: str) -> None:
        self.timing_clock.run_batch(self.call(direction))

    def check_after_timing(self) -> None:
        """Make sure that the pass which was timed is still right."""
        direction, self._being_timed = self._being_timed, None
        if direction is not None:
            self._check_again(direction)

    def _check_again(self, direction: str) -> None:
        for step in self.steps:
            step._check.after_timing(direction, step.timing_clock.seconds_a_call, self.is_checked_by_runner)

    def _on_fresh_data(self, call: Callable[[], Any]) -> Callable[[], Any]:
        return self.clock.after_untimed(self.workload.restorer(), call)


class ChangingShapes(PreparedCase):
    """A case whose one call runs the operator on several shapes in turn, as a server does. Each shape is checked."""

    def __init__(self, operator: type[Declaration], case: Case, device: str) -> None:
        super().__init__(operator, case, device)
        self._steps = [PreparedCase(operator, step, device) for step in case.variation.steps]

    @property
    def steps(self) -> list[PreparedCase]:
        return self._steps

    def call(self, direction: str) -> Callable[[], Any]:
        if direction not in self._calls:
            calls = [step.call(direction) for step in self._steps]
            self._calls[direction] = lambda: [call() for call in calls]
        return self._calls[direction]


_latest: dict[tuple[type[Declaration], Case, str], PreparedCase] = {}


def prepare(operator: type[Declaration], label: str, device: str) -> PreparedCase:
    """Prepare a case, or reuse it if it was the last one, because asv reruns `setup` before each sample."""
    # A case of a sweep may have the label of a declared one, and is then the one that is meant.
    case = operator.variants_by_label.get(label) or operator.cases_by_label[label]
    key = (operator, case, device)
    if key not in _latest:
        # Free the previous inputs before allocating new ones.
        _latest.clear()
        _latest[key] = (ChangingShapes if case.variation.steps else PreparedCase)(operator, case, device)
    return _latest[key]
