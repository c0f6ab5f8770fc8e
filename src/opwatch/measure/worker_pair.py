"""The two sides of a comparison, as real workers."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..builds.build import Build
from ..model.case import Case
from ..model.footprint import CodeChange
from ..model.measurement import Failure, RunContext
from ..model.suite import Suite
from ..model.verdict import Side
from .client import Worker
from .discovery import describe_each
from .footprints.difference import Difference
from .footprints.traced_round import measure_traced_round
from .messages import Watch
from .options import WorkerOptions
from .pair import RoundOptions, RoundResult
from .round import measure_round
from .solo import run_context


class WorkerPair:
    def __init__(self, workers: tuple[Worker, Worker], options: WorkerOptions) -> None:
        self.labels = (workers[0].build.label, workers[1].build.label)
        self._workers = workers
        self._options = options
        self.code_change: CodeChange | None = None
        self._watches: tuple[Watch, Watch] | None = None
        self._parents_are_unused = False

    @classmethod
    @contextmanager
    def of(cls, base: Build, head: Build, options: WorkerOptions) -> Iterator["WorkerPair"]:
        with Worker(base, options) as base_worker, Worker(head, options) as head_worker:
            yield cls((base_worker, head_worker), options)

    def now(self) -> float:
        return time.monotonic()

    def describe(self, compares_code: bool) -> tuple[Suite | Failure, Suite | Failure]:
        base, head = self._workers
        difference = Difference.between(base.build.root, head.build.root) if compares_code else None
        self._stop_parents()
        watches = difference.import_watches if difference else None
        suites = describe_each(self._workers, self._options.benchmark_dir, watches)
        self._parents_are_unused = True
        if difference:
            self.code_change, self._watches = difference.analyse(base.imports, head.imports)
        return suites[Side.BASE], suites[Side.HEAD]

    def contexts(self) -> tuple[RunContext, RunContext]:
        base, head = (run_context(worker.packages() if worker.is_running else {}) for worker in self._workers)
        return base, head

    def set_deadline(self, deadline: float) -> None:
        for worker in self._workers:
            worker.deadline = deadline

    def new_parents(self, first_cases: tuple[Case, Case]) -> None:
        if self._parents_are_unused:
            self._parents_are_unused = False
            return
        self._stop_parents()
        for worker, case in zip(self._workers, first_cases, strict=True):
            worker.start_loading(case)
        for worker in self._workers:
            worker.finish_loading()

    def end_children(self) -> None:
        """The next round gets new children of the same parents."""
        for worker in self._workers:
            worker.end_child()

    def try_head(self, case: Case) -> Failure | None:
        return self._workers[Side.HEAD].try_case(case, run_once=True)

    def measure_round(self, cases: tuple[Case, Case], options: RoundOptions) -> RoundResult:
        if options.traces and self._watches:
            return measure_traced_round(self._workers, cases, options, self._watches)
        return measure_round(self._workers, cases, options)

    def _stop_parents(self) -> None:
        # The next two get the same hash seed, so that their dictionaries have the same collisions.
        seed = str(random.randrange(1, 2**32))
        for worker in self._workers:
            worker.stop()
            worker.build = worker.build.with_variables(PYTHONHASHSEED=seed)
