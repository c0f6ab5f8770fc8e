"""When a case is checked: thoroughly once for each build, and briefly after each round of timing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..declare.inputs import TIMED
from ..identity.digests import fingerprint
from .calls import BackwardCheck, ForwardCheck, PassCheck
from .memoisation import require_not_memoised
from .records import PassedCheck
from .tolerances import WrongAnswer
from .workload import Workload

_CHECKS: dict[str, type[PassCheck]] = {"forward": ForwardCheck, "backward": BackwardCheck}
# One more call this long would lengthen every round, so it follows only the build's first round.
_LONG_CALL_SECONDS = 0.01


class CaseCheck:
    """The check of both passes of a workload. Each method raises `WrongAnswer` if its pass fails."""

    def __init__(self, workload: Workload, device: str) -> None:
        self._workload = workload
        self._device = device
        self._checks: dict[str, PassCheck] = {}
        self._passed: dict[str, PassedCheck] = {}
        self._has_run = False

    def before_timing(self, direction: str) -> None:
        """Check the pass, unless it has passed on this build."""
        if direction in self._passed:
            return
        check = self._checks[direction] = _CHECKS[direction](self._workload)
        passed = PassedCheck.load(self._key(direction))
        if passed is None:
            if self._is_random:
                passed = _CHECKS[direction](self._without_randomness).before_timing(self._has_run)
                check.without_reference(passed)
            else:
                passed = check.before_timing(self._has_run)
            passed.save(self._key(direction))
        self._passed[direction] = passed

    @contextmanager
    def judging_first_call(self, returned: Any) -> Iterator[None]:
        """Check what the forward pass returned before any check had run. The block must run `before_timing`."""
        check = ForwardCheck(self._workload)
        answer = check.answer_of(returned, TIMED)
        self._has_run = True
        yield
        if not self._is_random:
            check.require_like(answer, self._passed["forward"].timed)

    def require_not_memoised(self, direction: str) -> None:
        """Once for each build. On a GPU, a lookup by values needs a copy to the host, which is timed."""
        key = f"{self._key(direction)}-not-memoised"
        if self._device == "cpu" and PassedCheck.load(key) is None:
            require_not_memoised(self._workload, direction)
            self._passed[direction].save(key)

    def after_timing(self, direction: str, seconds_a_call: float, is_round_over: bool) -> None:
        """Make sure that the pass is still right. Unless `is_round_over`, it has only been warmed up."""
        passed, check = self._passed[direction], self._checks[direction]
        is_long = seconds_a_call > _LONG_CALL_SECONDS
        if is_long and passed.was_checked_after_timing:
            return
        try:
            if self._is_random:
                check.without_reference(passed)
            else:
                check.after_timing(passed)
        except WrongAnswer:
            PassedCheck.forget(self._key(direction))
            raise
        if is_long and is_round_over:
            replace(passed, was_checked_after_timing=True).save(self._key(direction))

    @cached_property
    def _is_random(self) -> bool:
        overrides, values = self._workload.operator.checked_with, self._workload.case.values
        return fingerprint([values.get(name) for name in overrides]) != fingerprint(list(overrides.values()))

    @cached_property
    def _without_randomness(self) -> Workload:
        workload = self._workload
        return Workload(workload.operator, workload.case, workload.framework, workload.operator.checked_with)

    def _key(self, direction: str) -> str:
        """Names the record that this check has passed on this build."""
        operator, case = self._workload.operator, self._workload.case
        place = (case.label, self._device, self._workload.framework.threads)
        return fingerprint(operator.check_version_for(case), operator.versions, place, direction)
