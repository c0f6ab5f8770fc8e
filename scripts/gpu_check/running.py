"""Checks many cases at once, and times them one at a time."""

import fcntl
import os
import queue
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from opwatch.builds.build import Build
from opwatch.contract import CATALOGUE
from opwatch.contract.facts import Tier
from opwatch.contract.messages import Status
from opwatch.gpu.watch import watch_of
from opwatch.measure.client import Worker
from opwatch.measure.options import WorkerOptions
from opwatch.model.case import Case
from opwatch.model.measurement import CaseFailed, Failure
from opwatch.system.errors import OutOfTime

from . import WORK

OUT_OF_TIME = Failure(Status.TIMEOUT, "the part's time ran out first")
_MAX_WORKERS = 8
_Value = TypeVar("_Value")


def check_all(build: Build, cases: Sequence[Case], deadline: float) -> dict[Case, Failure | None]:
    """Check and run each case once. The workers share the device, which spoils no answer."""
    ended: dict[Case, Failure | None] = dict.fromkeys(cases, OUT_OF_TIME)
    waiting: queue.SimpleQueue[list[Case]] = queue.SimpleQueue()

    def work() -> None:
        with suppress(queue.Empty, OutOfTime), Worker(build, WorkerOptions(CATALOGUE)) as worker:
            worker.deadline = deadline
            while True:
                for case in waiting.get_nowait():
                    ended[case] = worker.try_case(_sharing_setup(case), run_once=True)

    for group in by_setup(cases):
        waiting.put(group)
    count = min(_MAX_WORKERS, len(os.sched_getaffinity(0)))
    with (WORK / "device.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        with ThreadPoolExecutor(count) as pool:
            for running in [pool.submit(work) for _ in range(count)]:
                running.result()
        # Other workers, of this part or of one beside it, may have held the memory that a case lacked.
        if lacking := by_setup(case for case, failure in ended.items() if failure and _wants_memory(failure)):
            fcntl.flock(lock, fcntl.LOCK_EX)
            for group in lacking:
                waiting.put(group)
            work()
    return ended


def _wants_memory(failure: Failure) -> bool:
    return failure.lacks_memory or failure.status == Status.OUT_OF_MEMORY


def by_setup(cases: Iterable[Case]) -> list[list[Case]]:
    """Cases with one setup stay together. Those that need a process of their own come last."""
    groups = defaultdict(list)
    for case in sorted(cases, key=lambda case: (not case.metric.shares_process, case.device)):
        groups[case.setup_key, case.metric.shares_process].append(case)
    return list(groups.values())


def _sharing_setup(case: Case) -> Case:
    """A case of full size would get a new process, and so draw its inputs again for each pass and metric."""
    return replace(case, facts=replace(case.facts, tier=Tier.STANDARD)) if case.tier == Tier.FULL else case


def measure_each(
    build: Build,
    cases: Sequence[Case],
    deadline: float,
    read: Callable[[Worker], _Value],
    options: WorkerOptions | None = None,
) -> dict[Case, _Value | Failure]:
    """What `read` gives for each case while it is open, and alone on the device."""
    found: dict[Case, _Value | Failure] = dict.fromkeys(cases, OUT_OF_TIME)
    with suppress(OutOfTime), Worker(build, options or WorkerOptions(CATALOGUE)) as worker:
        worker.deadline = deadline
        for case in (case for group in by_setup(cases) for case in group):
            try:
                worker.open(_sharing_setup(case))
                value = read(worker)
                worker.close_case()
                found[case] = value
            except CaseFailed as error:
                found[case] = error.failure
                with suppress(CaseFailed):
                    worker.close_case()
    return found


def median_seconds(worker: Worker) -> float:
    result = watch_of([worker.gpu]).undisturbed(worker.run, own_processes=1)[0] if worker.gpu else worker.run()
    return statistics.median(result.samples)


def is_empty_twin(case: Case, failure: Failure) -> bool:
    """Whether a case with cuDNN off was skipped. That is right if the plain case does not use cuDNN either."""
    return failure.is_skip and not failure.is_machine_fault and case.facts.library_off is not None


def failure_rows(failures: Iterable[tuple[str, Failure]]) -> list[list[str]]:
    """One row for each reason: the status, the reason, the number of cases and the first of them."""
    names = defaultdict(list)
    for name, failure in failures:
        names[failure.status.in_words, failure.reason].append(name)
    return [[*key, str(len(own)), own[0]] for key, own in names.items()]


FAILURE_HEADERS = ("status", "reason", "cases", "such as")
