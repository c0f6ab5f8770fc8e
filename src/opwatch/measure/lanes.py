"""Measures different cases at the same time. A lane is one core, with workers that never leave it."""

import math
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple, Protocol, TypeVar

from ..builds.build import Build
from ..contract import envvars
from ..contract.facts import Device, Tier
from ..model.case import Case
from ..model.verdict import Side
from ..system.hardware import running_on
from .pair import NeedsAllCores, OnRound, RoundOptions, RoundRequest, RoundResult, SideFailed, attempt

_LONG_ROUND_SECONDS = 1.0


class Abortable(Protocol):
    def abort(self) -> None:
        """Called from another thread. The request that is under way then raises OutOfTime."""


class LanePair(Abortable, Protocol):
    def start_for(self, request: RoundRequest) -> None: ...

    def measure_round(self, cases: tuple[Case, Case], options: RoundOptions) -> RoundResult: ...


class _LaneEnded(NamedTuple):
    error: BaseException | None


_Workers = TypeVar("_Workers", bound=Abortable)
_Group = TypeVar("_Group")
_Result = TypeVar("_Result")


def in_lanes(
    cpus: Sequence[int],
    open_workers: Callable[[], AbstractContextManager[_Workers]],
    groups: Iterable[_Group],
    measure: Callable[[_Workers, Iterator[_Group], int], Iterable[_Result]],
) -> Generator[_Result, None, None]:
    """Each lane takes the next group whenever it is free. An error in one, or closing this, ends them all."""
    results: queue.SimpleQueue[_Result | _LaneEnded] = queue.SimpleQueue()
    waiting: queue.SimpleQueue[_Group] = queue.SimpleQueue()
    opened: list[_Workers] = []
    is_over = threading.Event()
    for group in groups:
        waiting.put(group)

    def next_groups() -> Iterator[_Group]:
        with suppress(queue.Empty):
            while not is_over.is_set():
                yield waiting.get_nowait()

    def run_lane(cpu: int) -> None:
        try:
            with running_on(cpu), open_workers() as workers:
                opened.append(workers)
                if not is_over.is_set():
                    for result in measure(workers, next_groups(), cpu):
                        results.put(result)
        except BaseException as error:
            results.put(_LaneEnded(error))
        else:
            results.put(_LaneEnded(None))

    threads = [threading.Thread(target=run_lane, args=(cpu,), daemon=True) for cpu in cpus]
    try:
        for thread in threads:
            thread.start()
        for _ in threads:
            while not isinstance(result := results.get(), _LaneEnded):
                yield result
            if result.error:
                raise result.error
    finally:
        is_over.set()
        for workers in opened:
            workers.abort()
        for thread in threads:
            if thread.is_alive():
                thread.join()


def measure_rounds_in_lanes(
    cpus: Sequence[int],
    open_pair: Callable[[], AbstractContextManager[LanePair]],
    requests: Sequence[RoundRequest],
    on_round: OnRound,
) -> None:
    """Gives each request one round. `on_round` is called in this thread, but not for a case that needs all cores."""

    def measure(
        pair: LanePair, groups: Iterator[list[RoundRequest]], cpu: int
    ) -> Iterator[tuple[RoundRequest, RoundResult | SideFailed, float]]:
        pair.start_for(requests[0])
        for request in chain.from_iterable(groups):
            started, options = time.monotonic(), replace(request.options, cpu=cpu, is_in_lane=True)
            with suppress(NeedsAllCores):
                result = attempt(pair.measure_round, request.cases, options)
                yield request, result, time.monotonic() - started

    # Cases that share a setup go to the same lane.
    groups = [list(group) for _, group in groupby(requests, lambda one: one.cases[Side.HEAD].setup_key)]
    # A long round goes first, or the other lanes might be idle while it runs.
    groups.sort(key=lambda group: group[0].expected_seconds < _LONG_ROUND_SECONDS)
    with closing(in_lanes(cpus, open_pair, groups, measure)) as rounds:
        for finished in rounds:
            on_round(*finished)


def fits_in_lane(case: Case, build: Build) -> bool:
    """Whether it needs no more than one core, and a lane's share of the memory."""
    is_small = case.device == Device.CPU and case.tier != Tier.FULL
    return bool(case.operator) and is_small and build.variables.get(envvars.THREADS) == "1"


def lanes_worth_starting(work_seconds: float, start_seconds: float) -> int:
    """A lane starts its two parents on one core, which takes twice `start_seconds`, so little work is not worth it."""
    return math.floor(work_seconds / (1.25 * max(start_seconds, 1e-3)))
