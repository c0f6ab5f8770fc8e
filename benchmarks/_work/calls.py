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
from .._contract.facts import BenchmarkFacts, CaseFacts, Device, MetricFacts
from .._contract.own_work import State
from .._gpu.clock import GpuClock
from .batches import TimedInBatches
from .cycles import CycleClock
from .devices import wait_for_devices
from .folder import files_for
from .gpus import UsedGpu
from .loading import Loaded
from .own_data import OwnData
from .preload import preload
from .work import Work, reporting_failures

# A first call can't be batched or interleaved, so it is noisy.
_FIRST_CALL = MetricFacts("first_call", least_factor=1.3, rounds=5)
_GPU_TIME, _GPUS_IN_TRIALS = "gpu_time", "gpus"
# By what the trials found of the code's state: each timing's method, its metric, and whether its state is fresh.
_TIMINGS = {
    None: [("time_call", "time", False)],
    State.FILLED: [("time_call", "time", False), ("time_fresh_call", "first_call", True)],
    State.USED_UP: [("time_call", "time", True), ("time_later_call", "later_call", False)],
}


def note_gpu(work: Work) -> None:
    """For each trial: whether the code has used a GPU, and whether that one's clock can time it."""
    used = UsedGpu.so_far()
    work.note(_GPUS_IN_TRIALS, [*(work.noted(_GPUS_IN_TRIALS) or []), (bool(used.address), bool(used.only_device))])


class _Timing:
    """The loaded call. On a CPU, both sides may load at once, so nothing is timed until its clock is asked for."""

    def __init__(self, work: Work, on_fresh_state: bool, device: Device, times_device: bool) -> None:
        start = perf_counter()
        self._work, self._on_fresh_state = work, on_fresh_state
        self._loaded = Loaded(work)
        self._data = OwnData(self._loaded.namespace, self._loaded.function)
        self.used_gpu = UsedGpu()
        self._has_been_called = False
        if device == Device.CUDA:
            # The call itself may be what starts CUDA.
            self._make_first_call()
            self.used_gpu = UsedGpu.so_far()
        self._timed_gpu = self.used_gpu.for_timing() if times_device else None
        self.setup_seconds = perf_counter() - start

    def _make_first_call(self) -> None:
        if not self._has_been_called:
            _FirstCalls(self._work).add(self._loaded.first_call()[1])
        self._has_been_called = True

    @cached_property
    def clock(self) -> Clock:
        """This also warms the call up, and sets `call`."""
        start, loaded, data = perf_counter(), self._loaded, self._data
        self._make_first_call()
        clock = CycleClock(partial(wait_for_devices, loaded.waits), is_asynchronous=bool(loaded.waits))
        if self._on_fresh_state:
            data.forget()
            self.call = clock.after_untimed(loaded.load_again, lambda: loaded.call())
        else:
            self.call = clock.after_untimed(data.restore, loaded.call) if data.keep_changed() else loaded.call
        with reporting_failures():
            if not self._on_fresh_state:
                clock.choose_cycle(self.call, self._work.noted("cycles") or [])
            chosen = GpuClock(self._timed_gpu, clock.cycle) if self._timed_gpu else clock
            chosen.calibrate(self.call)
        self.setup_seconds += perf_counter() - start
        return chosen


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
    trials, timings = work.noted(_GPUS_IN_TRIALS) or [], _TIMINGS[work.noted("state")]
    device = Device.CUDA if any(is_used for is_used, _ in trials) else Device.CPU
    if trials and all(can_time for _, can_time in trials):
        # It has the state that `time` has.
        timings = [*timings, ("time_gpu_call", _GPU_TIME, timings[0][2])]

    def facts(metric: MetricFacts) -> dict[str, Any]:
        return BenchmarkFacts(metric, (CaseFacts(device=device),)).as_attribute()

    def timing_method(name: str, metric: str, on_fresh_state: bool) -> Callable[..., None]:
        def setup() -> None:
            nonlocal timing
            timing = timing or _Timing(work, on_fresh_state, device, times_device=metric == _GPU_TIME)

        def run(self: TimedInBatches) -> None:
            self.run_batch(timing.call)

        run.__name__ = name
        vars(run).update(opwatch=facts(MetricFacts(metric)), setup=setup)
        return run

    class Statement(TimedInBatches):
        version = work.version
        timeout = 4 * work.timeout
        opwatch_folders = (work.folder,)

        @property
        def clock(self) -> Clock:
            return timing.clock

        @property
        def one_call(self) -> Callable[[], Any]:
            return timing.call

        @property
        def used_gpu(self) -> UsedGpu:
            # The first-call case has no timing.
            return timing.used_gpu if timing else UsedGpu()

        @property
        def opwatch_setup_seconds(self) -> float:
            return timing.setup_seconds

        def dispatches(self, direction: str | None, trace_path: str) -> dict[str, tuple[float, float]]:
            if work.framework != "torch":
                return {}
            profile = importlib.import_module(".._frameworks.torch", __package__).profile_dispatches
            return dict(profile(sys.modules["torch"], timing.call, wait_for_devices, trace_path))

    for name, metric, on_fresh_state in timings:
        setattr(Statement, name, timing_method(name, metric, on_fresh_state))

    class Function(Statement):
        def track_first_call(self) -> float:
            return _FirstCalls(work).take() or Loaded(work).first_call()[1]

        vars(track_first_call).update(opwatch=facts(_FIRST_CALL))

    return {"Function": Function} if work.script else {"Statement": Statement}
