"""A statement, or one function of a script, as an asv benchmark. The code is loaded once in each process."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import Any

from .._clock import Clock
from .._contract.facts import BenchmarkFacts, MetricFacts
from .._contract.own_work import State
from .batches import TimedInBatches
from .cycles import CycleClock
from .devices import wait_for_devices
from .folder import files_for
from .loading import Loaded
from .own_data import OwnData
from .preload import preload
from .work import Work, reporting_failures

# A first call can't be batched or interleaved, so it is noisy.
_FIRST_CALL_FACTS = BenchmarkFacts(MetricFacts("first_call", least_factor=1.3, rounds=5))
# By what the trials found of the code's state: each timing's method, its metric, and whether its state is fresh.
_TIMINGS = {
    None: [("time_call", "time", False)],
    State.FILLED: [("time_call", "time", False), ("time_fresh_call", "first_call", True)],
    State.USED_UP: [("time_call", "time", True), ("time_later_call", "later_call", False)],
}


class _Timing:
    """The loaded call. Both sides may load at once, so nothing is timed until its clock is asked for."""

    def __init__(self, work: Work, on_fresh_state: bool) -> None:
        start = perf_counter()
        self._work, self._on_fresh_state = work, on_fresh_state
        self._loaded = Loaded(work)
        self._data = OwnData(self._loaded.namespace, self._loaded.function)
        self.setup_seconds = perf_counter() - start

    @cached_property
    def clock(self) -> Clock:
        """This also warms the call up, and sets `call`."""
        start, loaded, data = perf_counter(), self._loaded, self._data
        _FirstCalls(self._work).add(loaded.first_call()[1])
        clock = CycleClock(partial(wait_for_devices, loaded.waits), is_asynchronous=bool(loaded.waits))
        if self._on_fresh_state:
            data.forget()
            self.call = clock.after_untimed(loaded.load_again, lambda: loaded.call())
        else:
            self.call = clock.after_untimed(data.restore, loaded.call) if data.keep_changed() else loaded.call
        with reporting_failures():
            if not self._on_fresh_state:
                clock.choose_cycle(self.call, self._work.noted("cycles") or [])
            clock.calibrate(self.call)
        self.setup_seconds += perf_counter() - start
        return clock


class _FirstCalls:
    """Every round of a timing begins with a first call, so the first-call case need not load the code for those."""

    def __init__(self, work: Work) -> None:
        self._file = Path(files_for(work).places.private, "first_calls")
        self._unused = self._file.read_text().split() if self._file.exists() else []

    def add(self, seconds: float) -> None:
        self._file.write_text(" ".join([*self._unused, repr(seconds)]))

    def take(self) -> float | None:
        """Each is taken once."""
        self._file.write_text(" ".join(self._unused[1:]))
        return float(self._unused[0]) if self._unused else None


def call_benchmarks(work: Work) -> dict[str, type]:
    preload(work)
    # A process runs one case, but asv repeats its setup.
    timing: Any = None

    def timing_method(name: str, metric: str, on_fresh_state: bool) -> Callable[..., None]:
        def setup() -> None:
            nonlocal timing
            timing = timing or _Timing(work, on_fresh_state)

        def run(self: TimedInBatches) -> None:
            self.run_batch(timing.call)

        run.__name__ = name
        vars(run).update(opwatch=BenchmarkFacts(MetricFacts(metric)).as_attribute(), setup=setup)
        return run

    class Statement(TimedInBatches):
        version = work.version
        timeout = 4 * work.timeout
        opwatch_folders = (work.folder,)

        @property
        def clock(self) -> Clock:
            return timing.clock

        @property
        def opwatch_setup_seconds(self) -> float:
            return timing.setup_seconds

        def dispatches(self, direction: str | None, trace_path: str) -> dict[str, tuple[float, float]]:
            if work.framework != "torch":
                return {}
            profile = importlib.import_module(".._frameworks.torch", __package__).profile_dispatches
            return dict(profile(sys.modules["torch"], timing.call, wait_for_devices, trace_path))

    for name, metric, on_fresh_state in _TIMINGS[work.noted("state")]:
        setattr(Statement, name, timing_method(name, metric, on_fresh_state))

    class Function(Statement):
        def track_first_call(self) -> float:
            return _FirstCalls(work).take() or Loaded(work).first_call()[1]

        vars(track_first_call).update(opwatch=_FIRST_CALL_FACTS.as_attribute())

    return {"Function": Function} if work.script else {"Statement": Statement}
