"""Takes a case from its declaration to a checked, warmed-up callable, once in each process."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from .._frameworks import Unsupported, under_test
from . import passed_checks
from .checks import WrongAnswer
from .clock import Clock
from .declaration import Declaration
from .digests import fingerprint
from .pass_checks import CHECKS, ForwardCheck, PassCheck
from .passed_checks import PassedCheck
from .skips import skip_if_unsupported
from .workload import Workload

# One more call this long would lengthen every round, so it follows only the build's first round.
_LONG_CALL_SECONDS = 0.01


class PreparedCase:
    """One case of an operator, set up on a device. This is what a metric measures.

    `call` gives the function for a pass, `framework` is the adapter, `workload` holds the inputs, and `clock`
    waits for the device before it reads the time.
    """

    # Whether the runner calls `check_after_timing`, as opwatch's worker does.
    is_checked_by_runner = False

    def __init__(self, operator: type[Declaration], label: str, device: str) -> None:
        case = operator.cases_by_label[label]
        if not case.applies_to(device):
            raise Unsupported(f"{case.library_off} does not run on {device}")
        self._operator = operator
        self._case = case
        self._device = device
        self._passed: dict[str, PassedCheck] = {}
        self._checks: dict[str, PassCheck] = {}
        self._has_run = False
        self._being_timed: str | None = None
        self._calibrated: str | None = None
        self._calls: dict[str, Callable[[], Any]] = {}
        with skip_if_unsupported(self._operator):
            self.framework = under_test()(device, case.library_off)
            self.framework.require_version(operator.since.get(self.framework.name, 0))
            self.clock = Clock(self.framework.synchronize, is_asynchronous=device != "cpu")
            self.workload = Workload(operator, case, self.framework, {})

    def call(self, direction: str) -> Callable[[], Any]:
        """Check the "forward" or "backward" pass, and return a function that runs it once."""
        if direction not in self._calls:
            if not self._operator.has_pass(direction, self._case):
                raise Unsupported(f"{self._case.dtype} has no gradient")
            with skip_if_unsupported(self._operator):
                self._check("forward")
                self._check(direction)
                call = getattr(self.workload, direction)
                self._calls[direction] = self._on_fresh_data(call) if self._operator.in_place else call
        return self._calls[direction]

    def check_first_call(self, returned: Any) -> None:
        """Check what `workload.forward` returned, for a metric that has to call it before any check has."""
        check = ForwardCheck(self.workload)
        result = check.result_of(returned)
        self._has_run = True
        self.call("forward")
        if not self._is_random:
            check.require_right(result, self._passed["forward"])

    def warm_up(self, direction: str) -> None:
        """Warm the pass up and choose its batch size, unless that is already done."""
        self._being_timed = direction
        if self._calibrated != direction:
            call = self.call(direction)
            with skip_if_unsupported(self._operator):
                self.clock.calibrate(call)
            self._calibrated = direction
            # asv's own runner never asks for the check after timing, so this is all that it gets.
            if not self.is_checked_by_runner:
                self._check_again(direction)

    def run_batch(self, direction: str) -> None:
        self.clock.run_batch(self.call(direction))

    def check_after_timing(self) -> None:
        """Make sure that the pass which was timed is still right."""
        direction, self._being_timed = self._being_timed, None
        if direction is not None:
            self._check_again(direction)

    def _check(self, direction: str) -> None:
        if direction in self._passed:
            return
        self._checks[direction] = CHECKS[direction](self.workload)
        passed = passed_checks.load(self._key(direction))
        if passed is None:
            if self._is_random:
                passed = CHECKS[direction](self._without_randomness).before_timing(self._has_run)
                self._checks[direction].without_reference(passed)
            else:
                passed = self._checks[direction].before_timing(self._has_run)
            passed_checks.save(self._key(direction), passed)
        self._passed[direction] = passed

    def _check_again(self, direction: str) -> None:
        passed, check = self._passed[direction], self._checks[direction]
        is_long = self.clock.seconds_a_call > _LONG_CALL_SECONDS
        if is_long and passed.was_checked_after_timing:
            return
        try:
            if self._is_random:
                check.without_reference(passed)
            else:
                check.after_timing(passed)
        except WrongAnswer:
            passed_checks.forget(self._key(direction))
            raise
        if is_long and self.is_checked_by_runner:
            passed_checks.save(self._key(direction), replace(passed, was_checked_after_timing=True))

    def _on_fresh_data(self, call: Callable[[], Any]) -> Callable[[], Any]:
        restore = self.workload.restorer()

        def restore_and_call() -> Any:
            self.clock.run_untimed(restore)
            return call()

        return restore_and_call

    @cached_property
    def _is_random(self) -> bool:
        overrides, values = self._operator.checked_with, self._case.values
        return fingerprint([values.get(name) for name in overrides]) != fingerprint(list(overrides.values()))

    @cached_property
    def _without_randomness(self) -> Workload:
        return Workload(self._operator, self._case, self.framework, self._operator.checked_with)

    def _key(self, direction: str) -> str:
        """Names the record that this check has passed on this build."""
        operator = self._operator
        case = (self._case.label, self._device, self.framework.threads)
        return fingerprint(operator.check_version, operator.versions, case, direction)


_latest: dict[tuple[type[Declaration], str, str], PreparedCase] = {}


def prepare(operator: type[Declaration], label: str, device: str) -> PreparedCase:
    """Prepare a case, or reuse it if it was the last one, because asv reruns `setup` before each sample."""
    key = (operator, label, device)
    if key not in _latest:
        # Free the previous inputs before allocating new ones.
        _latest.clear()
        _latest[key] = PreparedCase(operator, label, device)
    return _latest[key]
