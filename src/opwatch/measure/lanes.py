"""Runs rounds of different cases at the same time. A lane is one core, with a pair of workers that never leaves it."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from itertools import groupby
from typing import Protocol

from ..builds.build import Build
from ..contract import envvars
from ..contract.facts import Device, Tier
from ..model.case import Case
from ..model.verdict import Side
from ..system.hardware import running_on
from .pair import NeedsAllCores, OnRound, RoundOptions, RoundRequest, RoundResult, SideFailed, attempt

_LONG_ROUND_SECONDS = 1.0
_Finished = tuple[RoundRequest, RoundResult | SideFailed, float]


class LanePair(Protocol):
    def start_for(self, request: RoundRequest) -> None: ...

    def measure_round(self, cases: tuple[Case, Case], options: RoundOptions) -> RoundResult: ...

    def abort(self) -> None:
        """Called from another thread. The request that is under way then raises OutOfTime."""


class Lanes:
    """Gives each request one round. Every lane starts new parents, and takes the next case whenever it is free."""

    def __init__(
        self, open_pair: Callable[[], AbstractContextManager[LanePair]], requests: Sequence[RoundRequest]
    ) -> None:
        self._open_pair = open_pair
        self._first = requests[0]
        # Cases that share a setup go to the same lane.
        groups = [list(group) for _, group in groupby(requests, lambda one: one.cases[Side.HEAD].setup_key)]
        # A long round goes first, or the other lanes might be idle while it runs.
        self._groups = deque(sorted(groups, key=lambda group: group[0].expected_seconds < _LONG_ROUND_SECONDS))
        self._pairs: list[LanePair] = []
        self._is_aborted = False
        # A lane ends by putting None here, or its error.
        self._news: queue.SimpleQueue[_Finished | BaseException | None] = queue.SimpleQueue()

    def run(self, cpus: Sequence[int], on_round: OnRound) -> None:
        """`on_round` is called in this thread, and not for a case that turns out to need all the cores."""
        threads = [threading.Thread(target=self._run_lane, args=(cpu,), daemon=True) for cpu in cpus]
        try:
            for thread in threads:
                thread.start()
            for _ in threads:
                while isinstance(news := self._news.get(), tuple):
                    on_round(*news)
                if news is not None:
                    raise news
        finally:
            self._is_aborted = True
            for pair in self._pairs:
                pair.abort()
            for thread in threads:
                if thread.is_alive():
                    thread.join()

    def _run_lane(self, cpu: int) -> None:
        try:
            with running_on(cpu), self._open_pair() as pair:
                self._pairs.append(pair)
                if not self._is_aborted:
                    pair.start_for(self._first)
                while group := self._next_group():
                    for request in group:
                        self._measure(pair, request, cpu)
        except BaseException as error:
            self._news.put(error)
        else:
            self._news.put(None)

    def _next_group(self) -> list[RoundRequest]:
        try:
            return [] if self._is_aborted else self._groups.popleft()
        except IndexError:
            return []

    def _measure(self, pair: LanePair, request: RoundRequest, cpu: int) -> None:
        started, options = time.monotonic(), replace(request.options, cpu=cpu, is_in_lane=True)
        with suppress(NeedsAllCores):
            result = attempt(pair.measure_round, request.cases, options)
            self._news.put((request, result, time.monotonic() - started))


def fits_in_lane(case: Case, build: Build) -> bool:
    """Whether it needs no more than one core, and a lane's share of the memory."""
    is_small = case.device == Device.CPU and case.tier != Tier.FULL
    return bool(case.operator) and is_small and build.variables.get(envvars.THREADS) == "1"


def lanes_worth_starting(work_seconds: float, start_seconds: float) -> int:
    """A lane starts its two parents on one core, which takes twice `start_seconds`, so little work is not worth it."""
    return math.floor(work_seconds / (1.25 * max(start_seconds, 1e-3)))
