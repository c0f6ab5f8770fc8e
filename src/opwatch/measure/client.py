"""The host's handle on a worker: it opens cases in one build, and restarts processes as needed.

A plain asv benchmark gets a new child process, as asv promises. Operators leave no state behind, so they share a child
until the caller ends it, because new memory pages or a new CUDA context would cost more than the timing.
"""

import contextlib
import math
import signal
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, Concatenate, ParamSpec, TypeVar, get_type_hints

from pydantic import TypeAdapter

from ..builds.build import Build
from ..contract.facts import Device
from ..contract.messages import (
    Coverage,
    GpuEffort,
    ImportTrace,
    Kernels,
    Launch,
    Profiled,
    Proposal,
    RunResult,
    Status,
    Traced,
    Watch,
)
from ..contract.requests import FAILURE, REPLY, CaseRequests, ChildRequests, ParentRequests, Request
from ..model.base import validator_of
from ..model.case import Case
from ..model.measurement import CaseFailed, Failure
from ..model.suite import Suite
from ..system.errors import OpwatchError, stop_if_disk_is_full
from ..system.nvml import earlier_processes
from .options import WorkerOptions
from .process import Exited, WorkerProcess

_IMPORT_SECONDS = 120.0
_Reply = TypeVar("_Reply")
_Arguments = ParamSpec("_Arguments")
# A method of one of the contract's protocols.
_Request = Callable[Concatenate[Any, _Arguments], _Reply]


def why_not_a_number(value: object) -> Failure | None:
    """As in asv, a benchmark that returns NaN is skipped, and one that returns None has failed."""
    if isinstance(value, int | float) and math.isfinite(value):
        return None
    return Failure(Status.FAILED if value is None else Status.SKIPPED, f"it returned {value!r}, not a number")


@cache
def _validator_for(request: Callable[..., Any]) -> TypeAdapter[Any]:
    return validator_of(get_type_hints(request)["return"])


class Worker:
    """Slow requests have a `start_` and a `finish_` method, so that two workers can work at the same time.

    Any method that waits for the worker may raise CaseFailed or OutOfTime.
    """

    def __init__(self, build: Build, options: WorkerOptions) -> None:
        self.build = build
        # When the run's time budget ends, on the clock of time.monotonic.
        self.deadline = math.inf
        # What the last case printed.
        self.output = ""
        # What importing the benchmarks has run, if they were described with a watch.
        self.imports: ImportTrace | None = None
        # The address of the GPU that the child has started CUDA on.
        self.gpu: str | None = None
        self._options = options
        self._folder = tempfile.TemporaryDirectory(prefix="opwatch-", ignore_cleanup_errors=True)
        # For each of asv's `setup_cache` functions: the folder that it ran in, or how it failed.
        self._setup_caches: dict[str, str | Failure] = {}
        self._running: WorkerProcess | None = None
        self._case_is_open = False
        self._cases_in_child = 0
        self._child_is_shared = False
        self._timeout = options.default_timeout
        # Whether importing the benchmarks is known to leave a process fit to fork. Describing them finds that out.
        self._is_safe_to_fork = False
        self._parent_has_imports = False

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._folder.cleanup()

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def signal(self, number: int) -> None:
        if running := self._running:
            running.signal(number)

    def abort(self) -> None:
        """Called from another thread. The request that is under way then raises OutOfTime."""
        self.deadline = -math.inf
        self.signal(signal.SIGKILL)

    def pause(self) -> None:
        self.signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.signal(signal.SIGCONT)

    def replies_within(self, seconds: float) -> bool:
        return self._process.replies_within(seconds)

    def stop(self) -> None:
        """Kill the parent and its child. The next request starts a new parent."""
        running = self._running
        # Forgotten first, so that an interrupt can't lead to stopping it twice.
        self._running, self._case_is_open, self._cases_in_child, self._parent_has_imports = None, False, 0, False
        self.gpu = None
        if running:
            running.stop()

    def end_child(self) -> None:
        """The next case gets a new child of the same parent."""
        if self._cases_in_child:
            self._send(ChildRequests.quit)
            self._wait_for_child_exit()

    # Requests to the parent.

    def start_describing(self, watch: Watch | None = None) -> None:
        self._send_to_parent(ParentRequests.describe, only_modules=self._options.only_modules, watch=watch)
        self._parent_has_imports = True

    def start_importing(self, modules: tuple[str, ...] | None = None) -> None:
        """By default, what `start_describing` would import. `finish_describing` then gives an empty suite."""
        self._send_to_parent(ParentRequests.import_all, only_modules=modules or self._options.only_modules)
        self._parent_has_imports = True

    def finish_describing(self) -> Suite:
        description = self._receive(ParentRequests.describe)
        self._is_safe_to_fork, self.imports = description.is_safe_to_fork, description.imports
        if self.imports and not self._is_safe_to_fork:
            self.imports = replace(self.imports, doubt="may leave threads or processes running")
        return Suite.from_asv(self._options.benchmark_dir, description.benchmarks, description.broken)

    def packages(self) -> dict[str, str]:
        self._send_to_parent(ParentRequests.packages)
        try:
            return self._receive(ParentRequests.packages)
        except CaseFailed as error:
            raise OpwatchError(f"Can't start a worker in {self.build.label}: {error}") from error

    def coverage(self) -> Coverage:
        self._send_to_parent(ParentRequests.coverage)
        return self._receive(ParentRequests.coverage)

    def start_loading(self, case: Case) -> None:
        """Start the parent. If it may, it also imports the case's module, and with it the framework."""
        preloads = self._launch_for(case) == Launch.FORK_AFTER_IMPORT
        self._send_to_parent(ParentRequests.load, name=case.benchmark.name if preloads else None)
        self._parent_has_imports |= preloads

    def finish_loading(self) -> None:
        # Opening the case meets the same error again, and reports it as that case's failure.
        with contextlib.suppress(CaseFailed):
            self._receive(ParentRequests.load)

    # Opening and closing a case. For an operator, opening includes the correctness check.

    def start_opening(self, case: Case, watch: Watch | None = None) -> None:
        """With a watch, the setup is traced."""
        key = case.benchmark.setup_cache_key
        if key and key not in self._setup_caches:
            self._setup_caches[key] = self._fill_setup_cache(case)
        folder = self._setup_caches[key] if key else self._folder.name
        if isinstance(folder, Failure):
            raise CaseFailed(folder)
        self._send_open(case, folder, self._options.timeout(case), fill_cache=False, watch=watch)

    def finish_opening(self) -> None:
        self.gpu = self._receive(ChildRequests.open)

    def open(self, case: Case, watch: Watch | None = None) -> None:
        self.start_opening(case, watch)
        self.finish_opening()

    def close_case(self) -> None:
        self.start_closing()
        self.finish_closing()

    def start_closing(self) -> None:
        if self._case_is_open:
            self._send(CaseRequests.close)

    def finish_closing(self) -> None:
        if self._case_is_open:
            self._receive(CaseRequests.close)
            self._case_is_open = False
            self.output = self._process.take_output()
        if not self._child_is_shared:
            self.end_child()

    def try_case(self, case: Case, run_once: bool = False) -> Failure | None:
        """Open and close a case. Returns why it can't be measured, if it can't."""
        failure = None
        try:
            self.open(case)
            if run_once and case.is_timing:
                self.prepare_turns()
            elif run_once:
                failure = why_not_a_number(self.run().value)
            self.close_case()
        except CaseFailed as error:
            return self.try_case(case, run_once) if error.deserves_retry else error.failure
        return failure

    # Requests to the open case. `CaseRequests` describes each.

    def start_tracing(self) -> None:
        self._send(CaseRequests.trace)

    def finish_tracing(self) -> Traced:
        return self._receive(CaseRequests.trace)

    def prepare_turns(self, slowdown: float | None = None, device: Device = Device.CPU) -> Proposal:
        proposal = self._ask(CaseRequests.prepare_turns, slowdown=slowdown, on_cpu=device == Device.CPU)
        self.gpu = proposal.gpu or self.gpu
        return proposal

    def agree(self, calls: int | None, cpu: int | None) -> None:
        self._ask(CaseRequests.agree, calls=calls, cpu=cpu)

    def use_profiler(self) -> None:
        self._ask(CaseRequests.use_profiler)

    def start_setting_up_again(self) -> None:
        self._send(CaseRequests.set_up_again)

    def finish_setting_up_again(self) -> None:
        self._receive(CaseRequests.set_up_again)

    def start_running_with_pauses(self, cpu: int | None) -> None:
        self._send(CaseRequests.run_with_pauses, cpu=cpu)

    def finish_running_with_pauses(self) -> float | str:
        return self._receive(CaseRequests.run_with_pauses)

    def turn(self, samples: int) -> float:
        return self._ask(CaseRequests.turn, samples=samples)

    def quickest_sample(self) -> float:
        return self._ask(CaseRequests.quickest_sample)

    def works_in_threads(self) -> bool:
        return self._ask(CaseRequests.works_in_threads)

    def held_bytes(self) -> int:
        return self._ask(CaseRequests.held_bytes)

    def live_bytes(self) -> int | None:
        return self._ask(CaseRequests.live_bytes)

    def allocated_bytes(self) -> int:
        return self._ask(CaseRequests.allocated_bytes)

    def return_memory(self, held: int) -> bool:
        return self._ask(CaseRequests.return_memory, held=held)

    def start_running(self) -> None:
        self._send(CaseRequests.run)

    def finish_running(self) -> RunResult:
        return self._receive(CaseRequests.run)

    def run(self) -> RunResult:
        self.start_running()
        return self.finish_running()

    def profile(self, path: str) -> None:
        self._ask(CaseRequests.profile, path=path)

    def prepare_profile(self, host: int) -> int:
        return self._ask(CaseRequests.prepare_profile, host=host)

    def profile_calls(self, calls: int, most_seconds: float) -> Profiled:
        return self._ask(CaseRequests.profile_calls, calls=calls, most_seconds=most_seconds)

    def dispatches(self, trace_path: str) -> dict[str, tuple[float, float]]:
        return self._ask(CaseRequests.dispatches, trace_path=trace_path)

    def kernels(self) -> Kernels:
        return self._ask(CaseRequests.kernels)

    def bytes_moved(self) -> int | None:
        return self._ask(CaseRequests.bytes_moved)

    def gpu_effort(self) -> GpuEffort:
        effort = self._ask(CaseRequests.gpu_effort)
        # A profiler may leave every later launch in its process slower.
        self._child_is_shared &= not effort.is_profiled
        return effort

    @property
    def _process(self) -> WorkerProcess:
        if self._running is None:
            # Asked before any of ours has a context, and remembered. A user's own code may make one at any time.
            earlier_processes()
            try:
                self._running = WorkerProcess(self.build, self._options.benchmark_dir, self._folder.name)
            except OSError as error:
                raise OpwatchError(f"Can't start {self.build.python}: {error.strerror}.") from error
        return self._running

    def _send(self, request: _Request[_Arguments, Any], *_: _Arguments.args, **arguments: _Arguments.kwargs) -> None:
        self._process.send(Request(request.__name__, arguments), self._timeout)

    def _send_to_parent(
        self, request: _Request[_Arguments, Any], *_: _Arguments.args, **arguments: _Arguments.kwargs
    ) -> None:
        self.end_child()
        # The parent may have to import the framework first.
        self._timeout = max(_IMPORT_SECONDS, self._options.default_timeout)
        self._send(request, *_, **arguments)

    def _send_open(self, case: Case, cwd: str, timeout: float, fill_cache: bool, watch: Watch | None = None) -> None:
        # CUDA's threads and its context would stay behind, and disturb a case on the CPU.
        leaves_gpu = self.gpu is not None and case.device == Device.CPU
        if leaves_gpu or not (self._child_is_shared and case.shares_process):
            self.end_child()
        launch = self._launch_for(case)
        if launch != Launch.FORK_AFTER_IMPORT and self._parent_has_imports and not self._cases_in_child:
            self.stop()
        self._parent_has_imports |= launch == Launch.FORK_AFTER_IMPORT
        self._timeout, self._case_is_open, self._child_is_shared = timeout, True, case.shares_process
        self._cases_in_child += 1
        self.output = ""
        # asv_runner's way to name one case.
        name = case.benchmark.name + (f"-{case.index}" if case.benchmark.params else "")
        self._send(
            ChildRequests.open,
            name=name,
            cwd=cwd,
            fill_cache=fill_cache,
            launch=launch,
            attributes=self._options.attributes,
            watch=watch,
        )

    def _launch_for(self, case: Case) -> Launch:
        return self._options.launch_for(case, self._is_safe_to_fork)

    def _ask(
        self, request: _Request[_Arguments, _Reply], *_: _Arguments.args, **arguments: _Arguments.kwargs
    ) -> _Reply:
        self._send(request, *_, **arguments)
        return self._receive(request)

    def _receive(self, request: Callable[..., _Reply]) -> _Reply:
        reply = self._process.receive(self.deadline)
        ran_other_cases = self._cases_in_child > 1
        if isinstance(reply, Exited):
            failure = self._process.failure_for(reply)
            self._note_exit(reply)
        elif REPLY in reply:
            return _validator_for(request).validate_python(reply[REPLY])
        else:
            failure = validator_of(Failure).validate_python(reply[FAILURE])
            if failure.is_skip:
                self._case_is_open = False
                raise CaseFailed(failure)
            self._wait_for_child_exit()
            failure = replace(failure, detail=self.output + failure.detail)
        stop_if_disk_is_full(failure.reason, f"measure {self.build.label}")
        raise CaseFailed(failure, deserves_retry=ran_other_cases and failure.status != Status.TIMEOUT)

    def _wait_for_child_exit(self) -> None:
        if self._cases_in_child:
            reply = self._process.receive(self.deadline)
            self.output += self._process.take_output()
            self._note_exit(reply)

    def _note_exit(self, reply: object) -> None:
        self._case_is_open, self._cases_in_child, self.gpu = False, 0, None
        if isinstance(reply, Exited) and reply.whole_worker:
            self.stop()

    def _fill_setup_cache(self, case: Case) -> str | Failure:
        """Run asv's `setup_cache` in a new folder, which its benchmarks then start in."""
        folder = tempfile.mkdtemp(dir=self._folder.name)
        timeout = case.benchmark.setup_cache_timeout or self._options.timeout(case)
        self._send_open(case, folder, timeout, fill_cache=True)
        try:
            self._receive(ChildRequests.open)
            self.end_child()
        except CaseFailed as error:
            return replace(error.failure, reason=f"in setup_cache: {error}")
        return folder
