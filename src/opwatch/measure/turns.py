"""The alternating turns in which two workers time a case that both have set up."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Protocol, TypeVar

from ..contract.messages import Proposal
from ..gpu.watch import GpuWatch
from ..model.measurement import CaseFailed
from ..model.verdict import Side
from ..stats.estimators import median_and_error, turn_log_ratios
from ..system.hardware import running_on
from .client import Worker
from .pair import RoundOptions, RoundResult, SideFailed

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
# After a pause, the threads of a pool take milliseconds to spread over the cores and to spin again.
_THREADED_TURN_SECONDS = 8e-3
# In a sample this long, the cost of cold caches is too small to matter.
_LONG_SAMPLE_SECONDS = 1e-3
# Sides whose speeds are within this ratio use the same number of calls in a sample.
_MAX_RATIO_FOR_EQUAL_SAMPLES = 3

_Result = TypeVar("_Result")


class TurnTaker(Protocol):
    """One side: a worker, or a callable in this process. `CaseRequests` describes the methods that it shares."""

    gpu: str | None

    def agree(self, calls: int | None, cpu: int | None) -> None: ...

    def turn(self, samples: int) -> float: ...

    def quickest_sample(self) -> float: ...

    def works_in_threads(self) -> bool: ...

    def pause(self) -> None:
        """Keep its threads off the cores while the other side is timed."""

    def resume(self) -> None: ...


class Turns:
    """Its methods raise SideFailed."""

    def __init__(self, workers: tuple[TurnTaker, TurnTaker], options: RoundOptions) -> None:
        self._workers = workers
        self._options = options
        self._order = (options.first, options.first.other)
        self._pauses_idle_side = False
        self._samples_in_turn = [1, 1]
        self._calls_in_sample = [1, 1]
        self._setup_seconds = 0.0
        self._gpu_watch: GpuWatch | None = None

    def time(
        self,
        proposals: tuple[Proposal, Proposal],
        is_threaded: bool,
        is_brief: bool = False,
        gpu_watch: GpuWatch | None = None,
    ) -> RoundResult:
        setup_seconds = proposals[Side.BASE].setup_seconds
        self._setup_seconds = setup_seconds and setup_seconds + self._options.parents_seconds
        # An idle thread pool keeps spinning, on the very cores that the other side is being timed on.
        self._pauses_idle_side, self._gpu_watch = is_threaded, gpu_watch
        cpu = None if is_threaded else self._options.cpu
        self._agree_on_samples(proposals, cpu, is_threaded)
        # A core that falls idle between turns is slow to wake, so the host does its part on the same one.
        with self._between_turns(), running_on(None if gpu_watch else cpu):
            first, second = self._take_few_turns() if is_brief else self._take_turns()
            base_value = statistics.median(first if self._options.first == Side.BASE else second)
            if self._options.times_base_alone and base_value < _LONG_CALL_SECONDS:
                base_value = statistics.median([self.take_one(Side.BASE) for _ in range(_TURNS_ALONE)][1:])
        return self._result(first, second, base_value)

    def take_one(self, side: Side) -> float:
        worker = self._workers[side]
        if self._pauses_idle_side:
            worker.resume()
        with blaming(side):
            seconds = worker.turn(self._samples_in_turn[side])
        if self._pauses_idle_side:
            worker.pause()
        if self._gpu_watch and worker.gpu:
            self._gpu_watch.look()
        return max(seconds, 1e-12)

    def have_used_threads(self, sides: Collection[Side] = tuple(Side)) -> bool:
        for side in sides:
            with blaming(side):
                if self._workers[side].works_in_threads():
                    return True
        return False

    def _between_turns(self) -> contextlib.AbstractContextManager[None]:
        return paused(self._workers if self._pauses_idle_side else ())

    def _agree_on_samples(self, proposals: tuple[Proposal, Proposal], cpu: int | None, is_threaded: bool) -> None:
        base, head = proposals
        # With unequal samples, the cost of switching sides would weigh more on one, and could hide a small change.
        # So could a state that grows with each call.
        ratio = base.seconds / max(head.seconds, 1e-12)
        are_similar = 1 / _MAX_RATIO_FOR_EQUAL_SAMPLES < ratio < _MAX_RATIO_FOR_EQUAL_SAMPLES
        quick_sides = []
        for side in Side:
            chosen = base if are_similar else proposals[side]
            with blaming(side):
                self._workers[side].agree(chosen.calls, cpu)
            self._calls_in_sample[side] = chosen.calls or 1
            # On a GPU, each turn already starts with a call that is not timed.
            if not self._workers[side].gpu:
                seconds = max(chosen.seconds * self._calls_in_sample[side], 1e-5)
                is_long = seconds >= _LONG_SAMPLE_SECONDS
                self._samples_in_turn[side] = 1 if is_long else max(2, math.ceil(_TURN_SECONDS / seconds))
                quick_sides += [side] * (seconds < _THREADED_TURN_SECONDS)
        if is_threaded and quick_sides:
            self._make_turns_outlast_waking(quick_sides, are_similar)

    def _make_turns_outlast_waking(self, sides: Sequence[Side], are_similar: bool) -> None:
        """Only if such turns show threads at work, since short turns cancel more of the machine's noise."""
        short_turns = list(self._samples_in_turn)
        # The first of these turns is short, so its samples may all be slow.
        for _ in range(2):
            with self._between_turns():
                for side in sides:
                    self.take_one(side)
            quickest = {}
            for side in sides:
                with blaming(side):
                    quickest[side] = self._workers[side].quickest_sample()
            for side in sides:
                seconds = min(quickest.values()) if are_similar else quickest[side]
                self._samples_in_turn[side] = max(2, math.ceil(_THREADED_TURN_SECONDS / seconds))
        if not self.have_used_threads(sides):
            self._samples_in_turn = short_turns

    def _take_turns(self) -> tuple[list[float], list[float]]:
        """The sides alternate strictly, because a side that ran twice in a row would find its caches warm."""
        first: list[float] = []
        second: list[float] = []
        started, next_look = time.perf_counter(), _MIN_ROUND_SECONDS
        while True:
            first.append(self.take_one(self._order[0]))
            second.append(self.take_one(self._order[1]))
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
            first.append(self.take_one(self._order[0]))
            second.append(self.take_one(self._order[1]))
            is_single = len(first) == 1
            lean = math.log(second[0] / first[0]) if is_single else median_and_error(turn_log_ratios(first, second))[0]
            agree = abs(lean) < min(_SINGLE_TURN_ERROR, self._options.target_error)
            if agree and (len(first) >= _MIN_BRIEF_TURNS or first[0] > _LONG_SAMPLE_SECONDS):
                break
        return first, second

    def _result(self, first: list[float], second: list[float], base_value: float) -> RoundResult:
        sign = 1 if self._options.first == Side.BASE else -1
        if len(first) == 1:
            return RoundResult(sign * math.log(second[0] / first[0]), _SINGLE_TURN_ERROR, base_value)
        return RoundResult(*median_and_error(sign * turn_log_ratios(first, second)), base_value)


@contextlib.contextmanager
def paused(workers: Sequence[TurnTaker]) -> Iterator[None]:
    for worker in workers:
        worker.pause()
    try:
        yield
    finally:
        for worker in workers:
            worker.resume()


@contextlib.contextmanager
def blaming(side: Side) -> Iterator[None]:
    try:
        yield
    except CaseFailed as error:
        raise SideFailed(side, error.failure) from error


def wait_for_both(workers: Sequence[Worker], finish: Callable[[Worker], _Result]) -> dict[Side, _Result]:
    """Read both replies before raising. If both sides fail, the base's failure decides the verdict."""
    results, errors = {}, []
    for side in Side:
        try:
            with blaming(side):
                results[side] = finish(workers[side])
        except SideFailed as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return results
