"""One round of one case: both workers set it up, and then take short, alternating turns."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..contract.facts import Device
from ..contract.messages import GpuEffort, Proposal, Traced, Watch
from ..gpu.watch import GpuWatch, machine_fault, watch_of
from ..model.case import Case
from ..model.measurement import CaseFailed
from ..model.verdict import Side
from ..stats.values import log_increase
from .client import Worker, why_not_a_number
from .page_faults import decisive, start_returning_memory
from .pair import NeedsAllCores, RoundOptions, RoundResult, SideFailed
from .runs import Runs
from .turns import Turns, blaming, paused, wait_for_both

_ONE_SIDE_WAITS = (
    "only one side waits for the device, so comparing their kernels takes a profiler, and none works here. "
    "CuPy and Chainer need the package cupti-python"
)


def measure_round(workers: tuple[Worker, Worker], cases: tuple[Case, Case], options: RoundOptions) -> RoundResult:
    one_round = Round(workers, cases, options)
    try:
        with one_round.closing():
            if not cases[Side.BASE].is_timing:
                return one_round.read_values()
            one_round.open()
            return one_round.time()
    except SideFailed as error:
        if isinstance(error.__cause__, CaseFailed) and error.__cause__.deserves_retry:
            return measure_round(workers, cases, options)
        raise


def compare_values(base: Any, head: Any) -> RoundResult:
    for side, value in zip(Side, (base, head), strict=True):
        if failure := why_not_a_number(value):
            raise SideFailed(side, failure)
    return RoundResult(log_increase(base, head), None, base, head)


def watched_round(
    gpus: Sequence[str], measure: Callable[[GpuWatch], RoundResult], own_processes: int | None
) -> RoundResult:
    """`own_processes` is None if the sides run in this very process."""
    with blaming(Side.BASE):
        watch = watch_of(gpus)
        result, conditions = watch.undisturbed(lambda: measure(watch), own_processes)
    return replace(result, gpu_conditions=conditions)


class Round:
    """Its methods raise SideFailed."""

    def __init__(self, workers: tuple[Worker, Worker], cases: tuple[Case, Case], options: RoundOptions) -> None:
        self._workers = workers
        self._cases = cases
        self._options = options
        self._order = (options.first, options.first.other)
        self._turns = Turns(workers, options)

    def time(self, is_brief: bool = False) -> RoundResult:
        """Time the open case."""
        started = time.perf_counter()
        base, head = self._proposals()
        gpus = [worker.gpu for worker in self._workers if worker.gpu]
        if base.starts_processes:
            runs = Runs(self._workers, (base, head), self._options, started)
            # Between runs, none of our processes has the device open.
            return watched_round(gpus, lambda _: runs.time(), own_processes=0) if gpus else runs.time()
        if base.times_first_call or head.times_first_call:
            # Turns would time the later calls, which skip the very work that the benchmark is about.
            base_seconds, head_seconds = (max(one.first_call_seconds or one.seconds, 1e-12) for one in (base, head))
            return RoundResult(math.log(head_seconds / base_seconds), None, base_seconds)
        if gpus:
            return self._time_on_gpu((base, head), gpus)
        kept = self._time_on_cpu((base, head), is_brief)
        if is_brief or not self._options.times_page_faults or not start_returning_memory(self._workers, blaming):
            return kept
        return decisive(kept, self._time_on_cpu((base, head), is_brief))

    def _time_on_cpu(self, proposals: tuple[Proposal, Proposal], is_brief: bool) -> RoundResult:
        if not all(proposal.is_meant_for_one_core for proposal in proposals):
            return self._turns.time(proposals, max(proposal.threads for proposal in proposals) > 1, is_brief)
        # Any other thread is most likely an idle helper, such as a profiler's.
        result = self._turns.time(proposals, is_threaded=False, is_brief=is_brief)
        if not self._turns.have_used_threads():
            return result
        if self._options.is_in_lane:
            raise NeedsAllCores
        return self._turns.time(proposals, is_threaded=True, is_brief=is_brief)

    def _time_on_gpu(self, proposals: tuple[Proposal, Proposal], gpus: Sequence[str]) -> RoundResult:
        # CUDA's own threads are idle, but a side on the CPU, or a user's own code, may have a pool that spins.
        may_have_pool = len(gpus) < len(Side) or not self._cases[Side.HEAD].operator
        is_threaded = may_have_pool and max(proposal.threads for proposal in proposals) > 1
        with blaming(Side.BASE):
            if any(proposal.is_profiled for proposal in proposals):
                for worker in self._workers:
                    worker.use_profiler()
                proposals = (replace(proposals[0], calls=1), replace(proposals[1], calls=1))
        result = watched_round(gpus, lambda watch: self._turns.time(proposals, is_threaded, gpu_watch=watch), len(gpus))
        work = (
            (self._gpu_effort(Side.BASE), self._gpu_effort(Side.HEAD)) if self._cases[Side.HEAD].times_device else None
        )
        if work and work[Side.BASE].includes_gaps != work[Side.HEAD].includes_gaps:
            raise SideFailed(Side.BASE, machine_fault(_ONE_SIDE_WAITS).failure)
        return replace(result, gpu_effort=work)

    def _gpu_effort(self, side: Side) -> GpuEffort:
        with blaming(side):
            return self._workers[side].gpu_effort()

    def read_values(self) -> RoundResult:
        """For a case that is not a timing: each side gives one value."""
        values: dict[Side, Any] = {}
        if self._can_set_up_together:
            self.open()
            for worker in self._workers:
                worker.start_running()
            values = {
                side: result.value for side, result in wait_for_both(self._workers, Worker.finish_running).items()
            }
        else:
            # The base goes first in a case's first round, so a case that fails on both sides is not called broken.
            for side in self._order:
                with blaming(side):
                    self._workers[side].open(self._cases[side])
                    values[side] = self._workers[side].run().value
                    self._workers[side].close_case()
        return compare_values(values[Side.BASE], values[Side.HEAD])

    def trace(self) -> tuple[Traced, Traced]:
        """Run a case that was opened with watches under the tracer."""
        if self._can_set_up_together:
            for worker in self._workers:
                worker.start_tracing()
            traced = wait_for_both(self._workers, Worker.finish_tracing)
        else:
            traced = {}
            for side in Side:
                with blaming(side):
                    self._workers[side].start_tracing()
                    traced[side] = self._workers[side].finish_tracing()
        return traced[Side.BASE], traced[Side.HEAD]

    @contextlib.contextmanager
    def closing(self) -> Iterator[None]:
        """Close the case on both sides afterwards, even if one has failed."""
        try:
            yield
            self._close()
        except (SideFailed, NeedsAllCores):
            for worker in self._workers:
                with contextlib.suppress(CaseFailed):
                    worker.close_case()
            raise

    def _close(self) -> None:
        if self._can_set_up_together:
            for worker in self._workers:
                worker.start_closing()
            wait_for_both(self._workers, Worker.finish_closing)
            return
        for side in Side:
            with blaming(side):
                self._workers[side].close_case()

    @property
    def _can_set_up_together(self) -> bool:
        """Whether both sides may run their setup at once. Not if they share a GPU, or may need all the memory."""
        is_allowed = self._options.sets_up_together and self._cases[Side.BASE].is_timing
        return all(case.device == Device.CPU and (is_allowed or case.shares_process) for case in self._cases)

    def open(self, watches: Sequence[Watch | None] = (None, None)) -> None:
        if self._can_set_up_together:
            for side in self._order:
                self._workers[side].start_opening(self._cases[side], watches[side])
            wait_for_both(self._workers, Worker.finish_opening)
            return
        # The side that allocates second gets other memory, and can be a percent faster, so they take turns at that.
        for side in self._order:
            with blaming(side):
                self._workers[side].open(self._cases[side], watches[side])

    def _proposals(self) -> tuple[Proposal, Proposal]:
        proposals, slowdowns = {}, self._options.slowdowns or (None, None)
        # A proposal may be the round's only sample, so the sides take turns at going first.
        for side in self._order:
            # Its warm-up then comes here, and the other side's threads must not disturb that.
            with blaming(side), paused([self._workers[side.other]] * self._options.sets_up_together):
                proposals[side] = self._workers[side].prepare_turns(slowdowns[side], self._cases[side].device)
        return proposals[Side.BASE], proposals[Side.HEAD]
