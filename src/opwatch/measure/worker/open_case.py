"""One case that is set up in this process. `CaseRequests` says what each of its methods is for."""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import sys
import time
from dataclasses import replace
from types import ModuleType

import asv_runner

from ...asv_compat.runner import LoadedBenchmark
from ...contract import envvars
from ...contract.cpu_wait import THREADED_SHARE, cpu_seconds
from ...contract.messages import GpuEffort, Kernels, Profiled, Proposal, RunResult, Traced
from ...contract.profiled import TimedWindows, allow_sampling_by, show_clock
from ...contract.requests import CaseRequests
from .channel import Skipped
from .sampler import Sampler, single_calls
from .tracer import Tracer

_CACHE_FILE = "cache.pickle"


class OpenCase(CaseRequests):
    def __init__(self, benchmark: LoadedBenchmark, tracer: Tracer | None) -> None:
        self._benchmark = benchmark
        self._tracer = tracer
        self._asv = benchmark.asv
        self._is_operator = hasattr(self._asv, "opwatch")
        # Where arrays fall within cache lines and pages affects timings. Without random padding,
        # that effect would be the same in every round, and would look like a change.
        self._heap_padding = [bytes(600 + 16 * size) for size in os.urandom(8)]
        self._is_meant_for_one_core = self._is_operator and os.environ.get(envvars.THREADS) == "1"
        self._allowed_cpus: set[int] = set()
        self._heap_state = contextlib.ExitStack()
        checking = getattr(benchmark.instance, "checking_after_timing", None)
        self._check_after_timing = checking() if checking else None

    def set_up(self, cwd: str, fill_cache: bool) -> str | None:
        # As in asv, a benchmark finds the files of its `setup_cache` in its working folder.
        os.chdir(cwd)
        if fill_cache:
            with open(_CACHE_FILE, "wb") as stream:
                pickle.dump(self._asv.do_setup_cache(), stream)
            return None
        if self._asv.setup_cache_key is not None:
            with open(_CACHE_FILE, "rb") as source:
                self._asv.set_cache(pickle.load(source))
        if self._benchmark.is_in_skip_list:
            raise Skipped("listed in skip_params")
        os.environ.update(self._asv.opwatch.get("variables", {}) if self._is_operator else {})
        try:
            self._benchmark.set_up()
        except NotImplementedError as error:
            raise Skipped(str(error) or "setup raised NotImplementedError", error) from None
        return self.gpu

    @property
    def gpu(self) -> str | None:
        """The address of the GPU that the case has used so far."""
        return getattr(self._benchmark.instance, "opwatch_gpu", None)

    def trace(self) -> Traced:
        tracer = self._tracer
        assert tracer is not None
        if self._asv.type == "time" and not getattr(self._asv, "timer", None):
            # A `timeraw_` benchmark runs in a new interpreter.
            return replace(tracer.reached(), is_affected=True)
        if self._asv.type != "time":
            value = tracer.run(self.run).value
            return replace(tracer.reached(), value=value)
        arguments = self._benchmark.arguments

        def call() -> None:
            self._asv.redo_setup()
            self._asv.func(*arguments)

        if self._is_operator:
            # Its setup has already made the first calls.
            with single_calls(self._benchmark.instance.clock):
                calls = tracer.digest_of(lambda: self._asv.func(*arguments))
        elif self._benchmark.times_first_call:
            tracer.run(call)
            return replace(tracer.reached(), needs_new_process=True)
        else:
            end = time.perf_counter() + self._asv.sample_time
            tracer.run(call)
            calls = tracer.digest_of(call)

            def fill_a_sample() -> None:
                # Some code, such as a flush, runs only every so many calls.
                while time.perf_counter() < end:
                    call()

            tracer.run(fill_a_sample)
        return replace(tracer.reached(), calls=calls)

    def prepare_turns(self, *, slowdown: float | None, on_cpu: bool) -> Proposal:
        # A suite's benchmark is listed before anyone knows its device.
        on_cpu = on_cpu and not self.gpu
        self._clock = self._benchmark.instance.clock if self._is_operator else None
        self._sampler = Sampler(self._benchmark, self._clock, slowdown, on_cpu)
        if self._is_operator and self._asv.opwatch.get("operator") and on_cpu:
            self._sampler.warm_pages()
        seconds, calls = self._sampler.propose()
        # Where threads can't be counted, assume that there are several.
        tasks = "/proc/self/task"
        threads = len(os.listdir(tasks)) if os.path.isdir(tasks) else 2
        first_seconds, is_used_up = self._first_call()
        return Proposal(
            seconds=seconds,
            calls=calls,
            threads=threads,
            times_first_call=is_used_up or (not self._is_operator and self._benchmark.times_first_call),
            first_call_seconds=first_seconds,
            starts_processes=getattr(self._benchmark.instance, "opwatch_starts_processes", False),
            pausable=getattr(self._benchmark.instance, "opwatch_pausable", None),
            is_meant_for_one_core=self._is_meant_for_one_core and on_cpu,
            is_profiled=getattr(self._clock, "is_profiled", False),
            setup_seconds=getattr(self._benchmark.instance, "opwatch_setup_seconds", 0.0),
            gpu=self.gpu,
        )

    def agree(self, *, calls: int | None, cpu: int | None) -> None:
        if calls:
            self._sampler.set_calls(calls)
        self._unpin()
        self._cpu_seconds_before = cpu_seconds()
        if cpu is not None and cpu in os.sched_getaffinity(0):
            self._cpu, self._allowed_cpus = cpu, os.sched_getaffinity(0)
            os.sched_setaffinity(0, {cpu})

    def held_bytes(self) -> int:
        self._drop_gradients()
        return self._allocator.held_bytes(self._call_once)

    def live_bytes(self) -> int | None:
        return self._allocator.live_bytes(self._call_once)

    def allocated_bytes(self) -> int:
        return self._allocator.allocated_bytes(self._call_once)

    def return_memory(self, *, held: int) -> bool:
        return self._heap_state.enter_context(self._allocator.as_in_new_program(self._call_once, held))

    def use_profiler(self) -> None:
        assert self._clock is not None
        self._clock.use_profiler()

    def set_up_again(self) -> None:
        self._benchmark.set_up()

    def run_with_pauses(self, *, cpu: int | None) -> float | str:
        return self._benchmark.instance.opwatch_run_with_pauses(cpu)

    def turn(self, *, samples: int) -> float:
        if self._allowed_cpus and not self._is_meant_for_one_core:
            # Code that spreads its work over the cores must see them all, so it only starts on the chosen one.
            os.sched_setaffinity(0, {self._cpu})
            os.sched_setaffinity(0, self._allowed_cpus)
        return self._sampler.turn(samples)

    def quickest_sample(self) -> float:
        return self._sampler.quickest_seconds

    def works_in_threads(self) -> bool:
        (own, others), (own_before, others_before) = cpu_seconds(), self._cpu_seconds_before
        return others - others_before > THREADED_SHARE * (own - own_before)

    def _first_call(self) -> tuple[float, bool]:
        """Its seconds, if the benchmark keeps them, and whether it has used up what later calls would need."""
        return getattr(self._benchmark.instance, "opwatch_first_call", (0.0, False))

    def run(self) -> RunResult:
        first_seconds, is_used_up = self._first_call()
        if is_used_up:
            return RunResult((first_seconds,), 1)
        try:
            result = self._asv.do_run()
        except NotImplementedError as error:
            # An operator raises this only to skip, and some metrics find out what is missing only when they run.
            if not self._is_operator:
                raise
            raise Skipped(str(error), error) from None
        if isinstance(result, dict) and "samples" in result:
            return RunResult(tuple(result["samples"]), result["number"])
        return RunResult(value=result)

    def profile(self, *, path: str) -> None:
        self._asv.do_profile(path)

    def prepare_profile(self, *, host: int) -> int:
        if prepare_new_process := getattr(self._benchmark.instance, "opwatch_prepare_profile", None):
            return prepare_new_process(host)
        allow_sampling_by(host)
        return os.getpid()

    def profile_calls(self, *, calls: int, most_seconds: float) -> Profiled:
        outside_sys_path = [os.path.dirname(folder) for folder in (self._benchmark.folder, asv_runner.__path__[0])]
        # A user's own code says where it is, so that its files get short names.
        own = getattr(self._benchmark.instance, "opwatch_folders", ())
        import_path = [*sys.path, *outside_sys_path, *own]
        if profile_new_process := getattr(self._benchmark.instance, "opwatch_profile", None):
            return Profiled(**{**profile_new_process(), "import_path": import_path})
        show_clock()
        windows, made, deadline = TimedWindows(), 0, time.monotonic() + most_seconds
        while made < calls and time.monotonic() < deadline:
            made += self._sampler.profile_sample(windows)
        profiled = windows.result(made, import_path)
        show_clock()
        return profiled

    def dispatches(self, *, trace_path: str) -> dict[str, tuple[float, float]]:
        if not self._clock:
            return {}
        return self._benchmark.instance.dispatches(self._direction, trace_path)

    def kernels(self) -> Kernels:
        if not self.gpu:
            return Kernels()
        try:
            return Kernels(self._benchmark.instance.kernels(self._direction))
        except NotImplementedError as error:
            return Kernels(why_unlisted=str(error))

    def bytes_moved(self) -> int | None:
        count = getattr(self._benchmark.instance, "bytes_moved", None)
        return count(self._direction) if count else None

    def gpu_effort(self) -> GpuEffort:
        return self._benchmark.instance.gpu_effort(self._direction)

    def close(self) -> None:
        self._heap_state.close()
        if self._check_after_timing:
            self._check_after_timing()
        self._asv.do_teardown()
        self._unpin()
        sys.stdout.flush()

    def _call_once(self) -> None:
        with single_calls(self._benchmark.instance.clock):
            self._asv.func(*self._benchmark.arguments)
        self._drop_gradients()

    def _drop_gradients(self) -> None:
        # What one call leaves for the next to free would make a hole, whose use depends on where it happens to be.
        getattr(self._benchmark.instance, "drop_gradients", lambda: None)()

    @property
    def _direction(self) -> str | None:
        return self._asv.opwatch.get("pass")

    @property
    def _allocator(self) -> ModuleType:
        # It is beside the operator's clock, under whatever name the catalogue has in this suite.
        catalogue = type(self._benchmark.instance.clock).__module__.rpartition(".")[0]
        return importlib.import_module(f"{catalogue}._frameworks.allocator")

    def _unpin(self) -> None:
        if self._allowed_cpus:
            os.sched_setaffinity(0, self._allowed_cpus)
            self._allowed_cpus = set()
