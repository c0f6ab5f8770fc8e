"""Each benchmark of a suite as an asv benchmark, which is timed while the suite waits inside its call to the harness.

So its fixtures, and any `with` block around that call, are in force.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import partial
from statistics import mean
from time import perf_counter
from typing import Any

from ..._clock import BATCH_SECONDS, Clock
from ..._contract.facts import BenchmarkFacts, MetricFacts
from ..batches import TimedInBatches
from ..cycles import CycleClock, cycle_of
from ..devices import finishing, wait_for_devices, waits_in_use
from ..folder import fresh_files, look_like_script, side_digest
from ..gpus import UsedGpu
from ..own_data import OwnData
from ..work import Work, WorkFailed, reporting_failures, require_package_from_build
from . import listed_suite
from .protocol import Listed, Timed, module_of

# Cold caches and late imports don't make a first call this many times slower, plus these seconds.
_USED_UP_RATIO, _USED_UP_SECONDS = 10, 1e-3
_BRIEF_BATCH_SECONDS, _BATCHES_IN_LOOK, _SECONDS_OF_LOOK, _LOOKS = 1e-4, 64, 0.5, 3
# Noise can look like a long cycle, so a sample holds at most this many calls, or else takes at most these seconds.
_LONGEST_CYCLE, _LONGEST_CYCLE_SECONDS = 20, 2e-3


class _SuiteClock(CycleClock):
    def watch(self, call: Callable[..., Any]) -> tuple[int, float]:
        """Its cycle, and the mean seconds of a call. A suite may have hundreds of benchmarks, so this is brief."""
        self.batch_size = self.calls_for(_BRIEF_BATCH_SECONDS)
        # Noise seldom shows in every look, and a real cost does.
        for _ in range(_LOOKS):
            start = perf_counter()
            seconds: list[float] = []
            while len(seconds) < _BATCHES_IN_LOOK and perf_counter() - start < _SECONDS_OF_LOOK:
                seconds.append(max(self._time_batch(call), 1e-12))
            if (cycle := cycle_of(seconds)) == 1:
                return 1, mean(seconds)
        return min(cycle * self.batch_size, max(_LONGEST_CYCLE, self.calls_for(_LONGEST_CYCLE_SECONDS))), mean(seconds)


class _ReportedClock(_SuiteClock):
    """For a function that times itself. The clock advances by what it reports."""

    def run_batch(self, call: Callable[..., Any]) -> None:
        start = perf_counter()
        reported = float(call(self.batch_size))
        if not reported > 0:
            raise ValueError(f"the benchmark has reported {reported} seconds")
        self._untimed_seconds += perf_counter() - start - reported


class _Timing:
    """Making one makes the first call."""

    def __init__(self, work: Work, name: str, timed: Timed) -> None:
        self._work, self._note = work, f"cycles-{hashlib.sha256(ascii(name).encode()).hexdigest()}"
        self._timed, self._pending = timed, False
        self._arguments, self._keywords = timed.arguments, timed.keywords
        self._data = OwnData({"arguments": tuple(timed.arguments), "keywords": timed.keywords}, timed.function)
        self._prepare()
        start = perf_counter()
        self.result = self._call(1) if timed.times_itself else finishing(self._call)()
        self._waits = waits_in_use()
        wait_for_devices(self._waits)
        self.first_seconds = self.seconds = self.result if timed.times_itself else perf_counter() - start
        self.is_used_up, self.used_gpu = False, UsedGpu.so_far()
        require_package_from_build(work)
        if (seconds := perf_counter() - start) > work.timeout:
            raise WorkFailed(f"one call takes {seconds:.0f} s. Raise --timeout, or leave it out with --bench")

    def warm_up(self) -> Clock:
        """It also sets `call`. Both sides may set up at once, so this waits until the clock is asked for."""
        timed, kind = self._timed, _ReportedClock if self._timed.times_itself else _SuiteClock
        clock = kind(partial(wait_for_devices, self._waits), is_asynchronous=bool(self._waits))
        self.call: Callable[..., Any] = partial(timed.function, *timed.arguments, **timed.keywords)
        if timed.times_itself:
            self.call = self._call
        elif timed.before_each or timed.after_each or self._data.keep_changed():
            self.call = clock.after_untimed(self._prepare, finishing(self._call))
        else:
            self.call = finishing(self.call if timed.arguments or timed.keywords else timed.function)
        try:
            with reporting_failures():
                clock.calibrate(self.call)
                self._choose_cycle(clock)
        except Exception:
            if not timed.is_called_once:
                raise
            self.is_used_up = True
        else:
            self.seconds = clock.seconds_a_call
            self.is_used_up = timed.is_called_once and (
                self.first_seconds > _USED_UP_RATIO * self.seconds + _USED_UP_SECONDS
            )
        return clock

    def _choose_cycle(self, clock: _SuiteClock) -> None:
        """Each side looks for a cost that only some calls pay in its first round, and both use what either finds."""
        found = self._work.noted(self._note) or {}
        if side_digest() not in found:
            found[side_digest()] = list(clock.watch(self.call))
            self._work.note(self._note, found)
        clock.batch_size = 1
        clock.choose_cycle(self.call, [max(found.values())])
        clock.batch_size = clock.calls_for(BATCH_SECONDS)

    def one_call(self) -> Callable[[], Any]:
        if self.is_used_up:
            raise NotImplementedError("only its first call does the work")
        return partial(self.call, 1) if self._timed.times_itself else self.call

    def finish(self) -> None:
        if self._pending and self._timed.after_each:
            self._timed.after_each(*self._arguments, **self._keywords)
        self._pending = False

    def _prepare(self) -> None:
        if self._pending:
            self.finish()
            if not (self._timed.before_each or self._timed.after_each):
                self._data.restore()
        if self._timed.before_each:
            self._arguments, self._keywords = self._timed.before_each()
        self._pending = True

    def _call(self, *loops: int) -> Any:
        found = self._timed.function(*loops, *self._arguments, **self._keywords)
        return found / self._timed.inner_loops if loops else found


def suite_benchmarks(work: Work) -> dict[str, Any]:
    suite = listed_suite()
    classes = {f"Benchmark{index}": _benchmark_for(work, one) for index, one in enumerate(suite.benchmarks)}
    names = {one.name: f"{name}.time_call" for name, one in zip(classes, suite.benchmarks)}  # noqa: B905
    return {**classes, "opwatch_names": names, "opwatch_broken": suite.broken}


def _benchmark_for(work: Work, listed: Listed) -> type:
    class Benchmark(TimedInBatches):
        version = listed.version
        timeout = 4 * work.timeout
        opwatch_folders = (work.folder,)
        _clock: Clock | None = None
        _used_gpu = UsedGpu()

        def opwatch_around(self, serve: Callable[[], None]) -> None:
            def measure(timed: Timed) -> tuple[Any, float]:
                timing = self._timing = _Timing(work, listed.name, timed)
                self._used_gpu = timing.used_gpu
                serve()
                timing.finish()
                return timing.result, timing.seconds

            look_like_script(work, fresh_files(work).folder)
            listed_suite().run(listed.name, measure)

        def _warm_up(self) -> Clock:
            self._clock = self._clock or self._timing.warm_up()
            return self._clock

        @property
        def clock(self) -> Clock:
            return self._warm_up()

        @property
        def one_call(self) -> Callable[[], Any]:
            return self._timing.one_call()

        @property
        def used_gpu(self) -> UsedGpu:
            return self._used_gpu

        @property
        def opwatch_first_call(self) -> tuple[float, bool]:
            """Its seconds, and whether later calls can't stand for it."""
            self._warm_up()
            return self._timing.first_seconds, self._timing.is_used_up

        def dispatches(self, direction: str | None, trace_path: str) -> dict[str, tuple[float, float]]:
            return {}

        def time_call(self) -> None:
            self.run_batch(self._timing.call)

        vars(time_call).update(
            opwatch=BenchmarkFacts(MetricFacts("time", cost_ms=400)).as_attribute(),
            opwatch_listed_as={"name": listed.name, "module": module_of(listed.file)},
        )

    return Benchmark
