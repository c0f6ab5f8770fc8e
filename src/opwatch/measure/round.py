"""One round of one case: both workers set it up, and then take short, alternating turns."""

import contextlib
import math
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ..contract.facts import Device
from ..contract.messages import GpuEffort, Proposal, Traced, Watch
from ..gpu.watch import GpuWatch, machine_fault, watch_of
from ..model.case import Case
from ..model.measurement import CaseFailed
from ..model.verdict import Side
from ..stats.estimators import median_and_error, turn_log_ratios
from ..stats.values import log_increase
from .client import Worker, why_not_a_number
from .page_faults import decisive, start_returning_memory
from .pair import NeedsAllCores, RoundOptions, RoundResult, SideFailed
from .runs import Runs

# The first turn after a setup is off by several percent.
_WARM_UP_TURNS = 1
_MIN_TURNS = 5
_MIN_ROUND_SECONDS = 0.008
# A sample this long needs no warm-up, and is too costly to repeat five times.
_LONG_CALL_SECONDS = 0.02
_MIN_LONG_TURNS = 2
_TURNS_AFTER_COSTLY_SETUP = 8
# The second is the most that a brief timing takes once its time is up.
_MIN_BRIEF_TURNS, _SLOW_BRIEF_TURNS, _MAX_BRIEF_TURNS = 3, 7, 31
# The standard error that is assumed for the log ratio of one turn on each side.
_SINGLE_TURN_ERROR = 0.05
_TURNS_ALONE = 3
_TURN_SECONDS = 2e-4
# In a sample this long, the cost of cold caches is too small to matter.
_LONG_SAMPLE_SECONDS = 1e-3
# Sides whose speeds are within this ratio use the same number of calls in a sample.
_MAX_RATIO_FOR_EQUAL_SAMPLES = 3
_ONE_SIDE_WAITS = (
    "only one side waits for the device, so comparing their kernels takes a profiler, and none works here. "
    "CuPy and Chainer need the package cupti-python"
)

_Result = TypeVar("_Result")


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


class Round:
    """Its methods raise SideFailed."""

    def __init__(self, workers: tuple[Worker, Worker], cases: tuple[Case, Case], options: RoundOptions) -> None:
        self._workers = workers
        self._cases = cases
        self._options = options
        self._order = (options.first, options.first.other)
        self._pauses_idle_side = False
        self._samples_in_turn = [1, 1]
        self._calls_in_sample = [1, 1]
        self._setup_seconds = 0.0
        self._gpu_watch: GpuWatch | None = None

    def time(self, is_brief: bool = False) -> RoundResult:
        """Time the open case."""
        started = time.perf_counter()
        base, head = self._proposals()
        if base.starts_processes:
            return self._time_runs((base, head), started)
        self._setup_seconds = base.setup_seconds and base.setup_seconds + self._options.parents_seconds
        if base.times_first_call or head.times_first_call:
            # Turns would time the later calls, which skip the very work that the benchmark is about.
            base_seconds, head_seconds = max(base.seconds, 1e-12), max(head.seconds, 1e-12)
            return RoundResult(math.log(head_seconds / base_seconds), None, base_seconds)
        if gpus := [worker.gpu for worker in self._workers if worker.gpu]:
            return self._time_on_gpu((base, head), gpus)
        kept = self._time_on_cpu((base, head), is_brief)
        if is_brief or not self._options.times_page_faults or not start_returning_memory(self._workers, _blaming):
            return kept
        return decisive(kept, self._time_on_cpu((base, head), is_brief))

    def _time_runs(self, proposals: tuple[Proposal, Proposal], started: float) -> RoundResult:
        """Each sample is a run in a new process. Those need no warm-up, so the proposals are the first pair."""
        runs, order = Runs(*(proposal.seconds for proposal in proposals)), self._order
        while runs.wants_more(time.perf_counter() - started, self._options):
            order = order[::-1]
            for side in order:
                self._workers[side].start_setting_up_again()
            self._wait_for_both(Worker.finish_setting_up_again)
            seconds = {side: self._turn(side) for side in order}
            runs.add(seconds[Side.BASE], seconds[Side.HEAD])
        return runs.result()

    def _time_on_cpu(self, proposals: tuple[Proposal, Proposal], is_brief: bool) -> RoundResult:
        if not all(proposal.is_meant_for_one_core for proposal in proposals):
            return self._time_turns(proposals, max(proposal.threads for proposal in proposals) > 1, is_brief)
        # Any other thread is most likely an idle helper, such as a profiler's.
        result = self._time_turns(proposals, is_threaded=False, is_brief=is_brief)
        if not any(map(self._works_in_threads, Side)):
            return result
        if self._options.is_in_lane:
            raise NeedsAllCores
        return self._time_turns(proposals, is_threaded=True, is_brief=is_brief)

    def _time_on_gpu(self, proposals: tuple[Proposal, Proposal], gpus: Sequence[str]) -> RoundResult:
        # CUDA's own threads are idle, but a side on the CPU may have a pool that spins.
        is_threaded = len(gpus) < len(Side) and max(proposal.threads for proposal in proposals) > 1
        with _blaming(Side.BASE):
            if any(proposal.is_profiled for proposal in proposals):
                for worker in self._workers:
                    worker.use_profiler()
                proposals = (replace(proposals[0], calls=1), replace(proposals[1], calls=1))
            watch = self._gpu_watch = watch_of(gpus)
            result, conditions = watch.undisturbed(
                lambda: self._time_turns(proposals, is_threaded, is_brief=False), len(gpus)
            )
        work = (
            (self._gpu_effort(Side.BASE), self._gpu_effort(Side.HEAD)) if self._cases[Side.HEAD].times_device else None
        )
        if work and work[Side.BASE].includes_gaps != work[Side.HEAD].includes_gaps:
            raise SideFailed(Side.BASE, machine_fault(_ONE_SIDE_WAITS).failure)
        return replace(result, gpu_conditions=conditions, gpu_effort=work)

    def _gpu_effort(self, side: Side) -> GpuEffort:
        with _blaming(side):
            return self._workers[side].gpu_effort()

    def _works_in_threads(self, side: Side) -> bool:
        with _blaming(side):
            return self._workers[side].works_in_threads()

    def _time_turns(self, proposals: tuple[Proposal, Proposal], is_threaded: bool, is_brief: bool) -> RoundResult:
        self._agree_on_samples(proposals, is_threaded)
        base_goes_first = self._options.first == Side.BASE
        with _paused(self._workers if self._pauses_idle_side else ()):
            first, second = self._take_few_turns() if is_brief else self._take_turns()
            base_value = statistics.median(first if base_goes_first else second)
            if self._options.times_base_alone and base_value < _LONG_CALL_SECONDS:
                base_value = statistics.median([self._turn(Side.BASE) for _ in range(_TURNS_ALONE)][1:])
        return self._result(first, second, base_value)

    def _result(self, first: list[float], second: list[float], base_value: float) -> RoundResult:
        sign = 1 if self._options.first == Side.BASE else -1
        if len(first) == 1:
            return RoundResult(sign * math.log(second[0] / first[0]), _SINGLE_TURN_ERROR, base_value)
        return RoundResult(*median_and_error(sign * turn_log_ratios(first, second)), base_value)

    def read_values(self) -> RoundResult:
        """For a case that is not a timing: each side gives one value."""
        values: dict[Side, Any] = {}
        if self._can_set_up_together:
            self.open()
            for worker in self._workers:
                worker.start_running()
            values = {side: result.value for side, result in self._wait_for_both(Worker.finish_running).items()}
        else:
            # The base goes first in a case's first round, so a case that fails on both sides is not called broken.
            for side in self._order:
                with _blaming(side):
                    self._workers[side].open(self._cases[side])
                    values[side] = self._workers[side].run().value
                    self._workers[side].close_case()
        return compare_values(values[Side.BASE], values[Side.HEAD])

    def trace(self) -> tuple[Traced, Traced]:
        """Run a case that was opened with watches under the tracer."""
        if self._can_set_up_together:
            for worker in self._workers:
                worker.start_tracing()
            traced = self._wait_for_both(Worker.finish_tracing)
        else:
            traced = {}
            for side in Side:
                with _blaming(side):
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
            self._wait_for_both(Worker.finish_closing)
            return
        for side in Side:
            with _blaming(side):
                self._workers[side].close_case()

    @property
    def _can_set_up_together(self) -> bool:
        """Whether both sides may run their setup at once. Not if they share a GPU, or may need all the memory."""
        if self._options.sets_up_together and self._cases[Side.BASE].is_timing:
            return True
        return all(case.device == Device.CPU and case.shares_process for case in self._cases)

    def open(self, watches: Sequence[Watch | None] = (None, None)) -> None:
        if self._can_set_up_together:
            for side in self._order:
                self._workers[side].start_opening(self._cases[side], watches[side])
            self._wait_for_both(Worker.finish_opening)
            return
        # The side that allocates second gets other memory, and can be a percent faster, so they take turns at that.
        for side in self._order:
            with _blaming(side):
                self._workers[side].open(self._cases[side], watches[side])

    def _proposals(self) -> tuple[Proposal, Proposal]:
        proposals, slowdowns = {}, self._options.slowdowns or (None, None)
        # A proposal may be the round's only sample, so the sides take turns at going first.
        for side in self._order:
            # Its warm-up then comes here, and the other side's threads must not disturb that.
            with _blaming(side), _paused([self._workers[side.other]] * self._options.sets_up_together):
                proposals[side] = self._workers[side].prepare_turns(slowdowns[side], self._cases[side].device)
        return proposals[Side.BASE], proposals[Side.HEAD]

    def _agree_on_samples(self, proposals: tuple[Proposal, Proposal], is_threaded: bool) -> None:
        base, head = proposals
        # An idle thread pool keeps spinning, on the very cores that the other side is being timed on.
        self._pauses_idle_side = is_threaded and hasattr(signal, "SIGSTOP")
        # With unequal samples, the cost of switching sides would weigh more on one, and could hide a small change.
        ratio = base.seconds / max(head.seconds, 1e-12)
        are_similar = 1 / _MAX_RATIO_FOR_EQUAL_SAMPLES < ratio < _MAX_RATIO_FOR_EQUAL_SAMPLES
        for side in Side:
            chosen = base if are_similar else proposals[side]
            with _blaming(side):
                self._workers[side].agree(chosen.calls, cpu=None if is_threaded else self._options.cpu)
            self._calls_in_sample[side] = chosen.calls or 1
            sample_seconds = max(chosen.seconds * self._calls_in_sample[side], 1e-5)
            # On a GPU, each turn already starts with a call that is not timed.
            if sample_seconds < _LONG_SAMPLE_SECONDS and not self._workers[side].gpu:
                self._samples_in_turn[side] = max(2, math.ceil(_TURN_SECONDS / sample_seconds))

    def _take_turns(self) -> tuple[list[float], list[float]]:
        """The sides alternate strictly, because a side that ran twice in a row would find its caches warm."""
        first: list[float] = []
        second: list[float] = []
        started, next_look = time.perf_counter(), _MIN_ROUND_SECONDS
        while True:
            first.append(self._turn(self._order[0]))
            second.append(self._turn(self._order[1]))
            last = zip(self._order, (first[-1], second[-1]), strict=True)
            shorter, longer = sorted(seconds * self._calls_in_sample[side] for side, seconds in last)
            is_long = shorter > _LONG_CALL_SECONDS or longer > 10 * _LONG_CALL_SECONDS
            dropped, needed = (0, _MIN_LONG_TURNS) if is_long else (_WARM_UP_TURNS, _MIN_TURNS)
            if len(first) - dropped < needed:
                continue
            kept = first[dropped:], second[dropped:]
            spent = time.perf_counter() - started
            # Where a new round costs seconds, as with a model, more turns are the cheaper way to precision.
            if spent > max(self._options.max_seconds, self._setup_seconds):
                return kept
            if spent < self._setup_seconds and len(kept[0]) < _TURNS_AFTER_COSTLY_SETUP:
                continue
            # Computing the error takes time too, so it is done at growing intervals.
            if spent > next_look:
                next_look = 1.15 * spent
                if median_and_error(turn_log_ratios(*kept))[1] < self._options.target_error:
                    return kept

    def _take_few_turns(self) -> tuple[list[float], list[float]]:
        """Enough to see a gross change. One turn each will do for a slow case, unless the two disagree."""
        first: list[float] = []
        second: list[float] = []
        end = time.perf_counter() + self._options.max_seconds
        # More turns cost far less than the rounds that a look past the factor gets.
        while len(first) < _MAX_BRIEF_TURNS and (len(first) < _SLOW_BRIEF_TURNS or time.perf_counter() < end):
            first.append(self._turn(self._order[0]))
            second.append(self._turn(self._order[1]))
            is_single = len(first) == 1
            lean = math.log(second[0] / first[0]) if is_single else median_and_error(turn_log_ratios(first, second))[0]
            agree = abs(lean) < min(_SINGLE_TURN_ERROR, self._options.target_error)
            if agree and (len(first) >= _MIN_BRIEF_TURNS or first[0] > _LONG_SAMPLE_SECONDS):
                break
        return first, second

    def _turn(self, side: Side) -> float:
        worker = self._workers[side]
        if self._pauses_idle_side:
            worker.signal(signal.SIGCONT)
        with _blaming(side):
            seconds = worker.turn(self._samples_in_turn[side])
        if self._pauses_idle_side:
            worker.signal(signal.SIGSTOP)
        if self._gpu_watch and worker.gpu:
            self._gpu_watch.look()
        return max(seconds, 1e-12)

    def _wait_for_both(self, finish: Callable[[Worker], _Result]) -> dict[Side, _Result]:
        """Read both replies before raising. If both sides fail, the base's failure decides the verdict."""
        results, errors = {}, []
        for side in Side:
            try:
                with _blaming(side):
                    results[side] = finish(self._workers[side])
            except SideFailed as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return results


@contextlib.contextmanager
def _paused(workers: Sequence[Worker]) -> Iterator[None]:
    for worker in workers:
        worker.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for worker in workers:
            worker.signal(signal.SIGCONT)


@contextlib.contextmanager
def _blaming(side: Side) -> Iterator[None]:
    try:
        yield
    except CaseFailed as error:
        raise SideFailed(side, error.failure) from error
