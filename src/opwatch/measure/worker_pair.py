"""The two sides of a comparison, as real workers."""

import math
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..builds.build import Build
from ..contract import envvars
from ..contract.facts import Mode
from ..contract.messages import Watch
from ..model.case import Case
from ..model.footprint import CodeChange
from ..model.measurement import CaseFailed, Failure, RunContext
from ..model.suite import Suite
from ..model.verdict import Side
from ..system.hardware import cpus_for_lanes
from .client import Worker
from .discovery import describe_each
from .footprints.difference import Difference
from .footprints.traced_round import measure_traced_round
from .lanes import fits_in_lane, lanes_worth_starting, measure_rounds_in_lanes
from .options import WorkerOptions
from .pair import NeedsAllCores, OnRound, RoundOptions, RoundRequest, RoundResult
from .round import measure_round
from .solo import run_context


class WorkerPair:
    def __init__(
        self, workers: tuple[Worker, Worker], options: WorkerOptions, watches: tuple[Watch, Watch] | None = None
    ) -> None:
        # Whether the timings' setups time nothing and can't get in each other's way.
        self.sets_up_together = False
        self.labels = (workers[0].build.label, workers[1].build.label)
        self.workers = workers
        self._options = options
        self.code_change: CodeChange | None = None
        self._watches = watches
        self._parents_are_unused = self._parents_are_new = False
        # How long it last took to start both parents. It is a guess until then.
        self._start_seconds = 1.0
        self._needing_all_cores: set[Case] = set()
        self._builds = (workers[0].build, workers[1].build)
        # A guess until the first case, which saves a restart.
        self._is_for_operators = options.expects_operators
        self._stop_parents()

    @classmethod
    @contextmanager
    def of(
        cls,
        base: Build,
        head: Build,
        options: WorkerOptions,
        watches: tuple[Watch, Watch] | None = None,
        deadline: float = math.inf,
    ) -> Iterator["WorkerPair"]:
        with Worker(base, options) as base_worker, Worker(head, options) as head_worker:
            pair = cls((base_worker, head_worker), options, watches)
            pair.set_deadline(deadline)
            yield pair

    def now(self) -> float:
        return time.monotonic()

    def describe(self, seconds_to_compare_code: float | None) -> tuple[Suite | Failure, Suite | Failure]:
        base, head = self.workers
        difference = None
        if seconds_to_compare_code is not None:
            difference = Difference.between(base.build.root, head.build.root, seconds_to_compare_code)
        is_early = self._parents_are_unused and difference is None
        if not is_early:
            self._stop_parents()
        watches = difference.import_watches if difference else None
        started = self.now()
        suites = describe_each(self.workers, self._options.benchmark_dir, watches)
        if any(one.breakpoints for one in watches or ()) and any(isinstance(one, Failure) for one in suites):
            # A breakpoint ends a process if it fires in a thread that blocks signals.
            self._stop_parents()
            suites = describe_each(self.workers, self._options.benchmark_dir)
        self._parents_are_unused, self._start_seconds = True, self._start_seconds * is_early + self.now() - started
        if difference:
            self.code_change, self._watches = difference.analyse(base.imports, head.imports)
        return suites[Side.BASE], suites[Side.HEAD]

    def start_early(self, modules: tuple[str, ...]) -> None:
        """Start both parents with these modules. They then serve `describe` and the first round too."""
        started = self.now()
        self._import(modules)
        self._parents_are_unused, self._start_seconds = True, self.now() - started

    def contexts(self) -> tuple[RunContext, RunContext]:
        base, head = (run_context(worker.packages() if worker.is_running else {}) for worker in self.workers)
        return base, head

    def set_deadline(self, deadline: float) -> None:
        for worker in self.workers:
            worker.deadline = deadline

    def begin_rounds(self, first_cases: tuple[Case, Case], needs_new_parents: bool) -> bool:
        self._suit_parents_to(first_cases[Side.HEAD])
        are_running = all(worker.is_running for worker in self.workers)
        self._parents_are_new = self._parents_are_unused or needs_new_parents or not are_running
        if self._parents_are_new and not self._parents_are_unused:
            self._start_parents(first_cases)
        self._parents_are_unused = False
        self.end_children()
        return self._parents_are_new

    def _start_parents(self, first_cases: tuple[Case, Case]) -> None:
        self._stop_parents()
        started = self.now()
        for worker, case in zip(self.workers, first_cases, strict=True):
            worker.start_loading(case)
        for worker in self.workers:
            worker.finish_loading()
        self._start_seconds = self.now() - started

    def end_children(self) -> None:
        """The next round gets new children of the same parents."""
        for worker in self.workers:
            worker.end_child()

    def try_head(self, case: Case) -> Failure | None:
        self._suit_parents_to(case)
        failure = self.workers[Side.HEAD].try_case(case, run_once=True)
        # What it has left in the process might hide changed code from the next case's trace.
        self.workers[Side.HEAD].end_child()
        return failure

    def measure_round(self, cases: tuple[Case, Case], options: RoundOptions) -> RoundResult:
        if self._suit_parents_to(cases[Side.HEAD]) and options.traces:
            self._import()
        if not (self._framework and self._is_for_operators):
            options = replace(options, times_page_faults=False)
        parents_seconds = self._start_seconds * self._parents_are_new
        options = replace(options, parents_seconds=parents_seconds, sets_up_together=self.sets_up_together)
        try:
            # The compiler runs far more code than the case does, and leaves no trace once it has cached its work.
            if options.traces and self._watches and cases[Side.HEAD].mode != Mode.COMPILE:
                return measure_traced_round(self.workers, cases, options, self._watches)
            return measure_round(self.workers, cases, options)
        except NeedsAllCores:
            # Its threads would stay behind, and so might a cache that hides changed code from the next case's trace.
            self.end_children()
            raise

    def choose_for_lanes(self, requests: Sequence[RoundRequest]) -> list[RoundRequest]:
        fitting = [
            request
            for request in requests
            if all(map(fits_in_lane, request.cases, self._builds))
            and request.cases[Side.HEAD] not in self._needing_all_cores
        ]
        return fitting if len(self._lane_cpus(fitting)) > 1 else []

    def measure_in_lanes(self, requests: Sequence[RoundRequest], on_round: OnRound) -> None:
        self.end_children()
        left = {request.cases[Side.HEAD] for request in requests}

        def open_pair() -> AbstractContextManager[WorkerPair]:
            return WorkerPair.of(*self._builds, self._options, self._watches, self.workers[Side.BASE].deadline)

        def count(request: RoundRequest, *ending: Any) -> None:
            left.remove(request.cases[Side.HEAD])
            on_round(request, *ending)

        measure_rounds_in_lanes(self._lane_cpus(requests), open_pair, requests, count)
        self._needing_all_cores |= left

    def start_for(self, request: RoundRequest) -> None:
        """Start a lane's parents. For tracing, they import all that the parents which traced the imports did."""
        if request.options.traces:
            self._import()
        else:
            self._start_parents(request.cases)

    def abort(self) -> None:
        for worker in self.workers:
            worker.abort()

    def _lane_cpus(self, requests: Sequence[RoundRequest]) -> list[int]:
        worth = lanes_worth_starting(sum(request.expected_seconds for request in requests), self._start_seconds)
        return self._cpus[: min(worth, len({request.cases[Side.HEAD].setup_key for request in requests}))]

    @cached_property
    def _cpus(self) -> list[int]:
        return cpus_for_lanes()

    def _import(self, modules: tuple[str, ...] | None = None) -> None:
        self._stop_parents()
        for worker in self.workers:
            worker.start_importing(modules)
        for worker in self.workers:
            # Opening a case meets the same error again, and reports it as that case's failure.
            with suppress(CaseFailed):
                worker.finish_describing()

    def _suit_parents_to(self, case: Case) -> bool:
        """Stop parents whose allocator was set up for the other kind of case. Returns whether it had to."""
        is_operator = bool(case.operator)
        if not self._framework or is_operator == self._is_for_operators:
            return False
        self._is_for_operators, self._parents_are_unused = is_operator, False
        self._stop_parents()
        return True

    @cached_property
    def _framework(self) -> str | None:
        """The framework of both sides. Different ones are compared as their users run them."""
        base, head = (build.variables.get(envvars.FRAMEWORK) for build in self._builds)
        return base if base == head else None

    def _stop_parents(self) -> None:
        # The next two get the same hash seed, so that their dictionaries have the same collisions.
        seed = str(random.randrange(1, 2**32))
        for worker, build in zip(self.workers, self._builds, strict=True):
            worker.stop()
            worker.build = build.with_variables(PYTHONHASHSEED=seed, **self._allocator_variables(build))

    def _allocator_variables(self, build: Build) -> dict[str, str]:
        """For operators, they remove two reasons for which the same code runs at different speeds in two processes."""
        if not self._framework:
            return {}
        if not self._is_for_operators:
            return {envvars.PLAIN_ALLOCATOR: "1"}
        # glibc's thread cache keeps the scraps around an aligned block, which then can't be used for the next output.
        # Outputs would wander through memory, and miss the CPU's caches more in one process than in another.
        tunables = filter(None, ["glibc.malloc.tcache_count=0", build.environ().get("GLIBC_TUNABLES")])
        return {envvars.ALIGN: "1", "GLIBC_TUNABLES": ":".join(tunables)}
