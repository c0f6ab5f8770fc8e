"""Takes a case from its declaration to a checked, warmed-up callable, once in each process."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._frameworks import Unsupported, under_test
from .clock import Clock
from .declaration import Declaration
from .digests import fingerprint
from .skips import skip_if_unsupported
from .workload import Workload


class PreparedCase:
    """One case of an operator, set up on a device. This is what a metric measures.

    `call` gives the function for a pass, `framework` is the adapter, `workload` holds the inputs, and `clock`
    waits for the device before it reads the time.
    """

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
                self._calls[direction] = getattr(self.workload, direction)
        return self._calls[direction]

    def warm_up(self, direction: str) -> None:
        """Warm the pass up and choose its batch size, unless that is already done."""
        if self._calibrated != direction:
            call = self.call(direction)
            with skip_if_unsupported(self._operator):
                self.clock.calibrate(call)
            self._calibrated = direction

    def run_batch(self, direction: str) -> None:
        self.clock.run_batch(self.call(direction))

    def _check(self, direction: str) -> None:
        if direction in self._checked:
            return
        marker = self._passed_marker(direction)
        if marker is None or not marker.exists():
            overrides = self._operator.checked_with
            workload = Workload(self._operator, self._case, self.framework, overrides) if overrides else self.workload
            getattr(workload, f"check_{direction}")()
            if marker is not None:
                marker.touch()
        self._checked.add(direction)

    def _passed_marker(self, direction: str) -> Path | None:
        """The file that records that this check has passed on this build, if the host gave a folder for it."""
        folder = os.environ.get("OPWATCH_CHECKED")
        if not folder:
            return None
        key = (
            self._operator.check_version,
            self._operator.versions,
            self._case.label,
            self._device,
            self.framework.threads,
        )
        return Path(folder, fingerprint(key, direction))


_latest: dict[tuple[type[Declaration], str, str], PreparedCase] = {}


def prepare(operator: type[Declaration], label: str, device: str) -> PreparedCase:
    """Prepare a case, or reuse it if it was the last one, because asv reruns `setup` before each sample."""
    key = (operator, label, device)
    if key not in _latest:
        # Free the previous inputs before allocating new ones.
        _latest.clear()
        _latest[key] = PreparedCase(operator, label, device)
    return _latest[key]
