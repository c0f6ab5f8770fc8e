"""A round in which each sample is a run of a new process, as for a whole script."""

import itertools
import math
import statistics
import time

from ..contract.messages import Proposal
from ..model.verdict import Side
from ..stats.estimators import median_and_error
from ..system.console import say
from ..system.hardware import free_bytes
from ..system.text import one_line
from .client import Worker
from .pair import RoundOptions, RoundResult
from .turns import blaming, paused, wait_for_both

# A round may take this many times as long as its parents took to start.
_TIME_FOR_PARENTS = 2
_LEAST_PAIRS_FOR_ERROR = 6
# A ratio this large is plain after one pair, and after more. Its round does not make up for the start of its parents.
_PLAIN_AT_ONCE, _PLAIN = 2.5, 1.5
# Shorter turns cancel no more noise, and lose more to cold caches and to threads that must wake.
_TURN_SECONDS = 0.016
# Interleaved runs that take this many times as long as expected are left to end, or to reach their time limit.
_PATIENCE = 20
# An interleaved run is cut short if it takes less than this share of the quickest of this many plain runs.
_CUT_SHORT, _PAIRS_TO_SHOW_CUT = 0.8, 4
# A container's limit must also hold the parents and the host.
_MEMORY_TO_SPARE = 2

# The seconds of a run on the base, and of the head's run that came right beside it.
_Pair = tuple[float, float]


class Runs:
    """Its methods raise SideFailed. A run needs no warm-up, so the proposals are the first pair."""

    def __init__(
        self,
        workers: tuple[Worker, Worker],
        proposals: tuple[Proposal, Proposal],
        options: RoundOptions,
        started: float,
    ) -> None:
        self._workers, self._options, self._started = workers, options, started
        self._plain = [(proposals[Side.BASE].seconds, proposals[Side.HEAD].seconds)]
        self._pausable = [proposal.pausable for proposal in proposals if proposal.pausable]
        self._order = (options.first, options.first.other)

    def time(self) -> RoundResult:
        """A further call is for a round that was discarded, and keeps none of its runs."""
        if not self._plain:
            self._started = time.perf_counter()
            self._add_plain_pair()
        result, self._plain = self._take_pairs(), []
        return result

    def _take_pairs(self) -> RoundResult:
        interleaved = self._interleaved_pairs() if self._may_interleave() else []
        # One plain pair may have met a slow moment.
        while interleaved and self._are_cut_short(interleaved) and len(self._plain) < _PAIRS_TO_SHOW_CUT:
            self._add_plain_pair()
        if interleaved and not self._are_cut_short(interleaved):
            return _result(interleaved)
        while self._wants_more(self._plain):
            self._add_plain_pair()
        return _result(self._plain)

    def _may_interleave(self) -> bool:
        # Noise alone can make one pair look plain, and a rough round among precise ones would cost many more.
        expected = _log_ratio(*self._plain[0]) if self._options.lean is None else self._options.lean
        return (
            self._options.sets_up_together
            and len(self._pausable) == len(Side)
            and abs(expected) < math.log(_PLAIN)
            and _MEMORY_TO_SPARE * sum(run.peak_bytes for run in self._pausable) < free_bytes()
        )

    def _interleaved_pairs(self) -> list[_Pair]:
        """None at all if a run fails."""
        pairs: list[_Pair] = []
        while not pairs or self._wants_more(pairs):
            base, head = self._interleaved()
            if isinstance(base, str) or isinstance(head, str):
                side, why = (Side.BASE, base) if isinstance(base, str) else (Side.HEAD, str(head))
                say(f"The {side.label}'s run failed beside the other's, so each now runs alone: {one_line(why)}")
                return []
            pairs.append((base, head))
        return pairs

    def _are_cut_short(self, pairs: list[_Pair]) -> bool:
        """As by a solver's time limit, which the pauses use up. That would make both sides look alike."""
        return any(
            statistics.median(pair[side] for pair in pairs) < _CUT_SHORT * min(pair[side] for pair in self._plain)
            for side in Side
        )

    def _interleaved(self) -> tuple[float | str, float | str]:
        """A machine's speed changes within a run, and in short turns both runs meet the same changes."""
        self._get_ready()
        cpu = None if any(run.uses_threads for run in self._pausable) else self._options.cpu
        end = min(time.monotonic() + _PATIENCE * sum(self._plain[0]), self._workers[Side.BASE].deadline)
        with paused(self._workers):
            for worker in self._workers:
                worker.start_running_with_pauses(cpu)
            for worker in itertools.cycle(self._workers[side] for side in self._order):
                worker.resume()
                if worker.replies_within(_TURN_SECONDS) or time.monotonic() > end:
                    break
                worker.pause()
        seconds = wait_for_both(self._workers, Worker.finish_running_with_pauses)
        return seconds[Side.BASE], seconds[Side.HEAD]

    def _add_plain_pair(self) -> None:
        self._get_ready()
        seconds = {}
        for side in self._order:
            with blaming(side):
                seconds[side] = self._workers[side].turn(samples=1)
        self._plain.append((seconds[Side.BASE], seconds[Side.HEAD]))

    def _get_ready(self) -> None:
        """This takes a while, so it must not come between the two runs of a pair."""
        self._order = self._order[::-1]
        for side in self._order:
            self._workers[side].start_setting_up_again()
        wait_for_both(self._workers, Worker.finish_setting_up_again)

    def _wants_more(self, pairs: list[_Pair]) -> bool:
        options, count, so_far = self._options, len(pairs), _result(pairs)
        is_plain = abs(so_far.log_ratio) > math.log(_PLAIN if count > 1 else _PLAIN_AT_ONCE)
        limit = max(options.max_seconds, 0 if is_plain else _TIME_FOR_PARENTS * options.parents_seconds)
        is_precise = count >= _LEAST_PAIRS_FOR_ERROR and (so_far.error or 0) < options.target_error
        return (time.perf_counter() - self._started) * (1 + 1 / count) < limit and not is_precise


def _log_ratio(base: float, head: float) -> float:
    return math.log(max(head, 1e-12) / max(base, 1e-12))


def _result(pairs: list[_Pair]) -> RoundResult:
    # It expects each turn to be in two ratios.
    log_ratio, error = median_and_error([_log_ratio(*pair) for pair in pairs] * 2)
    return RoundResult(log_ratio, error if len(pairs) > 1 else None, statistics.median(base for base, _ in pairs))
