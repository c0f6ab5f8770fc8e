"""Takes a case from its declaration to a checked, warmed-up callable, once in each process."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._frameworks import Unsupported, under_test
from .clock import Clock
from .declaration import Declaration
from .skips import skipping_only_what_is_missing
from .trial import Trial
from .versions import fingerprint

# Below this, a peak is mostly the interpreter's own objects.
_LEAST_BYTES = 64 << 10


class Session:
    def __init__(self, operator: type[Declaration], label: str, device: str) -> None:
        case = operator.cases_by_label[label]
        if not case.applies_to(device):
            raise Unsupported(f"{case.library_off} does not run on {device}")
        self._operator = operator
        self._case = case
        self._device = device
        self._checked: set[str] = set()
        self._calibrated: str | None = None
        self._calls: dict[str, Callable[[], Any]] = {}
        with skipping_only_what_is_missing():
            self.framework = under_test()(device, case.library_off)
            self.framework.require_major_version(operator.since.get(self.framework.name, 0))
            self.clock = Clock(self.framework.synchronize, is_asynchronous=device != "cpu")
            self.trial = Trial(operator, case, self.framework, {})

    def call(self, direction: str) -> Callable[[], Any]:
        if direction not in self._calls:
            if not self._operator.has_pass(direction, self._case):
                raise Unsupported(f"{self._case.dtype} has no gradient")
            with skipping_only_what_is_missing():
                self._check("forward")
                self._check(direction)
                self._calls[direction] = getattr(self.trial, direction)
        return self._calls[direction]

    def warm_up(self, direction: str) -> None:
        if self._calibrated != direction:
            call = self.call(direction)
            with skipping_only_what_is_missing():
                self.clock.calibrate(call)
            self._calibrated = direction

    def peak_bytes(self, direction: str) -> int:
        """The most that one call holds at a time beyond its inputs, once caches are filled."""
        call = self.call(direction)
        with skipping_only_what_is_missing():
            call()
            call()
            return max(self.framework.peak_bytes(call), _LEAST_BYTES)

    def first_call_seconds(self) -> float:
        """The check would warm the operator up, so it comes second. It still withholds a wrong one's timing."""
        with skipping_only_what_is_missing(), self.framework.without_disk_caches():
            start = self.clock.read()
            self.trial.forward()
            seconds = self.clock.read() - start
        self.call("forward")
        return seconds

    def _check(self, direction: str) -> None:
        if direction in self._checked:
            return
        receipt = self._receipt(direction)
        if receipt is None or not receipt.exists():
            overrides = self._operator.checked_with
            trial = Trial(self._operator, self._case, self.framework, overrides) if overrides else self.trial
            getattr(trial, f"check_{direction}")()
            if receipt is not None:
                receipt.touch()
        self._checked.add(direction)

    def _receipt(self, direction: str) -> Path | None:
        """The host gives each build a folder in which passed checks are remembered."""
        folder = os.environ.get("OPWATCH_CHECKED")
        if not folder:
            return None
        key = (self._operator.check_version, self._case.label, self._device, self.framework.threads)
        return Path(folder, fingerprint(key, direction))


_latest: dict[tuple[type[Declaration], str, str], Session] = {}


def session_for(operator: type[Declaration], label: str, device: str) -> Session:
    """asv reruns `setup` before each sample. Keeping the latest case makes that free."""
    key = (operator, label, device)
    if key not in _latest:
        _latest.clear()
        _latest[key] = Session(operator, label, device)
    return _latest[key]
