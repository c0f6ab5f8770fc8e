"""One pair of processes: both set up one case, then take short turns."""

import contextlib
import math
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..cases import Case
from ..verdict import median_and_error, turn_log_ratios
from .process import CaseEnded, Reply
from .runner import Runner

BASE, HEAD = SIDES = (0, 1)

# The first turn after setting up is off by several percent.
_DROPPED_TURNS = 1
_FEWEST_TURNS = 5
_SHORTEST_PAIR_SECONDS = 0.008
# A call this long is past any warm-up, and each one is dear.
_LONG_TURN_SECONDS = 0.02
_SOLO_TURNS = 3
_TURN_SECONDS = 2e-4
# Cold caches are a small part of a longer sample.
_WARM_SAMPLE_SECONDS = 1e-3


class SideEnded(Exception):
    def __init__(self, side: int, ended: CaseEnded) -> None:
        super().__init__(side, ended)
        self.side = side
        self.ended = ended


@dataclass(frozen=True)
class PairResult:
    log_ratio: float
    error: float | None
    # The base's value. For a timing it is taken alone if asked for, as `asv run` takes it.
    level: float


@dataclass(frozen=True)
class PairOptions:
    first: int
    cpu: int | None
    # Turns go on until the log ratio has this standard error, or for this long.
    precision: float
    seconds: float
    solo_level: bool = False
    # For calibration: how much longer a busy wait makes each side's calls.
    stretch: tuple[float, float] | None = None


def measure_pair(runners: tuple[Runner, Runner], cases: tuple[Case, Case], options: PairOptions) -> PairResult:
    pair = _Pair(runners, options)
    try:
        result = pair.time(cases) if cases[BASE].benchmark["type"] == "time" else pair.read_values(cases)
        pair.close()
    except SideEnded as trouble:
        for runner in runners:
            with contextlib.suppress(CaseEnded):
                runner.close_case()
        if trouble.ended.may_be_inherited:
            return measure_pair(runners, cases, options)
        raise
    return result


class _Pair:
    def __init__(self, runners: tuple[Runner, Runner], options: PairOptions) -> None:
        self._runners = runners
        self._options = options
        self._order = (options.first, 1 - options.first)
        self._freeze_idle = False
        self._samples = [1, 1]

    def time(self, cases: tuple[Case, Case]) -> PairResult:
        self._open(cases)
        stretch = self._options.stretch or (None, None)
        base, head = offers = [self._ask(side, "prepare_turns", stretch=stretch[side]) for side in SIDES]
        # A thread pool spins after its work, on the cores that the other side is being timed on.
        threaded = max(base["threads"], head["threads"]) > 1
        self._freeze_idle = threaded and hasattr(signal, "SIGSTOP")
        # Unequal samples would spread the cost of a switch unequally. Only a gross change makes that moot.
        alike = 1 / 3 < base["seconds"] / max(head["seconds"], 1e-12) < 3
        for side in SIDES:
            model = offers[BASE if alike else side]
            self._ask(side, "agree", calls=model["calls"], cpu=None if threaded else self._options.cpu)
            sample_seconds = max(model["seconds"] * (model["calls"] or 1), 1e-5)
            fitting = math.ceil(_TURN_SECONDS / sample_seconds)
            self._samples[side] = max(2, fitting) if sample_seconds < _WARM_SAMPLE_SECONDS else 1
        with self._both_frozen():
            first, second = self._alternate()
            level = statistics.median(first if self._options.first == BASE else second)
            if self._options.solo_level and level < _LONG_TURN_SECONDS:
                level = statistics.median([self._turn(BASE) for _ in range(_SOLO_TURNS)][1:])
        ratios = turn_log_ratios(first, second) * (1 if self._options.first == BASE else -1)
        return PairResult(*median_and_error(ratios), level)

    def read_values(self, cases: tuple[Case, Case]) -> PairResult:
        """For a benchmark that is not a batch of calls: each process gives one value."""
        values = {}
        if _can_work_at_once(cases):
            self._open(cases)
            for side in SIDES:
                self._runners[side].request("run")
            values = {side: reply["result"] for side, reply in self._collect(Runner.reply).items()}
        else:
            # The base first in the first round, so that a case that neither side runs is not called broken.
            for side in self._order:
                with self._blaming(side):
                    self._runners[side].open(cases[side])
                    values[side] = self._runners[side].ask("run")["result"]
                    self._runners[side].close_case()
        for side in SIDES:
            if not isinstance(values[side], int | float) or not math.isfinite(values[side]):
                raise SideEnded(side, CaseEnded("skipped", f"it returned {values[side]!r}, not a number"))
        base, head = values[BASE], values[HEAD]
        if base != head and min(base, head) <= 0:
            raise SideEnded(BASE, CaseEnded("skipped", f"{base} and {head} have no ratio"))
        log_ratio = 0.0 if base == head else math.log(head / base)
        return PairResult(log_ratio, None, base)

    def close(self) -> None:
        for side in SIDES:
            with self._blaming(side):
                self._runners[side].close_case()

    def _open(self, cases: tuple[Case, Case]) -> None:
        if _can_work_at_once(cases):
            for side in SIDES:
                self._runners[side].start_opening(cases[side])
            self._collect(Runner.reply)
            return
        for side in SIDES:
            with self._blaming(side):
                self._runners[side].open(cases[side])

    def _alternate(self) -> tuple[list[float], list[float]]:
        """Strictly, because a side that ran twice in a row would find its caches warm."""
        first: list[float] = []
        second: list[float] = []
        started, next_look = time.perf_counter(), _SHORTEST_PAIR_SECONDS
        while True:
            first.append(self._turn(self._order[0]))
            second.append(self._turn(self._order[1]))
            is_long = (
                min(first[-1], second[-1]) > _LONG_TURN_SECONDS or max(first[-1], second[-1]) > 10 * _LONG_TURN_SECONDS
            )
            dropped, fewest = (0, 2) if is_long else (_DROPPED_TURNS, _FEWEST_TURNS)
            if len(first) - dropped < fewest:
                continue
            kept = first[dropped:], second[dropped:]
            spent = time.perf_counter() - started
            if spent > self._options.seconds:
                return kept
            if spent > next_look:
                next_look = 1.15 * spent
                if median_and_error(turn_log_ratios(*kept))[1] < self._options.precision:
                    return kept

    def _turn(self, side: int) -> float:
        if not self._freeze_idle:
            return max(float(self._ask(side, "turn", samples=self._samples[side])["seconds"]), 1e-12)
        self._runners[side].signal(signal.SIGCONT)
        seconds = float(self._ask(side, "turn", samples=self._samples[side])["seconds"])
        self._runners[side].signal(signal.SIGSTOP)
        return max(seconds, 1e-12)

    @contextlib.contextmanager
    def _both_frozen(self) -> Iterator[None]:
        frozen = self._runners if self._freeze_idle else ()
        for runner in frozen:
            runner.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for runner in frozen:
                runner.signal(signal.SIGCONT)

    def _ask(self, side: int, op: str, **arguments: object) -> Reply:
        try:
            return self._runners[side].ask(op, **arguments)
        except CaseEnded as ended:
            raise SideEnded(side, ended) from None

    def _collect(self, step: Callable[[Runner], Reply]) -> dict[int, Reply]:
        """Hear both sides out before raising. The base's trouble comes first: it decides the verdict."""
        replies, troubles = {}, []
        for side in SIDES:
            try:
                replies[side] = step(self._runners[side])
            except CaseEnded as ended:
                troubles.append(SideEnded(side, ended))
        if troubles:
            raise troubles[0]
        return replies

    @contextlib.contextmanager
    def _blaming(self, side: int) -> Iterator[None]:
        try:
            yield
        except CaseEnded as ended:
            raise SideEnded(side, ended) from None


def _can_work_at_once(cases: tuple[Case, Case]) -> bool:
    """On what is not timed, unless they share a GPU or may need all the memory."""
    return all(case.device == "cpu" and case.shares_process for case in cases)


def usable_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
