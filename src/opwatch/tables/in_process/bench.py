"""Runs the entries of one point of a grid in this process, under the schedule of `compare`."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ...contract.facts import BenchmarkFacts, MetricFacts, Pass
from ...measure.case_progress import CaseProgress
from ...measure.pair import OnRound, RoundOptions, RoundRequest, RoundResult, SideFailed
from ...measure.round import watched_round
from ...measure.schedule import Schedule
from ...measure.turns import Turns, blaming
from ...model.case import GPU_TIME, Benchmark, Case
from ...model.comparison import Finding, Plan
from ...model.gpu import all_joined
from ...model.measurement import CaseFailed, Failure, Measurement, RunContext
from ...model.table import Entry
from ...model.verdict import Side
from ...system.errors import OutOfTime
from ..engine import ROUNDS_ALONE, OnFinding
from .runner import Runner, failing_the_case

if TYPE_CHECKING:
    from benchmarks._callables.checked import CheckedCall, Point

# A new round costs nothing here, and many short ones say more than a few long ones.
_ROUND_SECONDS = 0.02
_ALONE = RoundOptions(Side.BASE, cpu=None, target_error=0.01, max_seconds=_ROUND_SECONDS)


def entry_for(name: str, direction: Pass, metric: str) -> Entry:
    facts = BenchmarkFacts(MetricFacts(metric), implementation=name, pass_=direction, in_catalogue=True)
    return Entry("", Case(f"{name} {direction} {metric}", Benchmark(name, facts, unit="seconds")), name)


class InProcessBench:
    def __init__(self, point: "Point", seconds_for_a_pass: float) -> None:
        """The seconds are for timing alone, so that a slow check leaves no row without a time."""
        self._point, self._seconds_for_a_pass = point, seconds_for_a_pass
        self.checked: dict[tuple[str, Pass | None], CheckedCall] = {}
        self._runners: dict[Case, Runner] = {}

    def now(self) -> float:
        return time.monotonic()

    def check(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, Failure | None]]:
        """All are checked before any is warmed up, since a check wakes threads and moves the heap."""
        passed = []
        for entry in entries:
            key = entry.name, entry.case.pass_
            if failure := _failure_of(partial(self._check, *key)):
                yield entry, failure
            else:
                passed.append((entry, self.checked[key]))
        for entry, checked in passed:
            try:
                self._runners[entry.case] = runner = Runner(checked, entry.case.metric.name == GPU_TIME)
            except CaseFailed as error:
                yield entry, _failure_of(checked.require_inputs_unchanged) or error.failure
            else:
                yield entry, _failure_of(runner.checked.require_inputs_unchanged)

    def _check(self, name: str, direction: Pass | None) -> None:
        if (name, direction) not in self.checked:
            self.checked[name, direction] = self._point.checked(name, str(direction))

    def compare(self, entries: Sequence[Entry], plan: Plan, on_finding: OnFinding) -> None:
        pairs = [Finding(entry.baseline.case, entry.case, plan.factor) for entry in entries if entry.baseline]

        def ignore(case: CaseProgress) -> None:
            """A finding counts only once its sides have been checked again."""

        # On a GPU, a pass is timed by two clocks.
        clocks = 2 if any(runner.gpu for runner in self._runners.values()) else 1
        plan = replace(plan, deadline=self.now() + self._seconds_for_a_pass / clocks)
        findings = Schedule(_Pair(self._runners), pairs, plan, ignore).run()
        cases = dict.fromkeys(case for finding in findings if not finding.failure for case in finding.cases)
        failures = {case: _failure_of(self._runners[case].checked.require_still_right) for case in cases}
        for entry, finding in zip(entries, findings, strict=True):
            for side in Side:
                if not finding.failure and (failure := failures[finding.cases[side]]):
                    finding = finding.failed(side, failure)
            on_finding(entry, finding)

    def time_alone(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, Measurement]]:
        """It takes turns with itself."""
        pair = _Pair(self._runners)
        for entry in entries:
            case = entry.case
            try:
                rounds = [pair.measure_round((case, case), _ALONE) for _ in range(ROUNDS_ALONE)]
            except SideFailed as error:
                yield entry, Measurement(case, failure=error.failure)
                continue
            yield (
                entry,
                Measurement(
                    case,
                    round_medians=tuple(one.base_value for one in rounds),
                    failure=_failure_of(self._runners[case].checked.require_still_right),
                    context=RunContext(gpu_conditions=all_joined(one.gpu_conditions for one in rounds)),
                ),
            )

    def release_device_memory(self) -> None:
        for gpu in filter(None, (checked.framework.gpu for checked in self.checked.values())):
            gpu.release_flushed_memory()

    def includes_launch_gaps(self, entry: Entry) -> bool:
        return entry.case in self._runners and getattr(self._runners[entry.case].clock, "includes_gaps", False)


def _failure_of(action: Callable[[], None]) -> Failure | None:
    try:
        with failing_the_case():
            action()
    except CaseFailed as error:
        return error.failure
    return None


class _Pair:
    """A `ScheduledPair` whose sides are both here, so that every round shares the one process."""

    code_change = None

    def __init__(self, runners: Mapping[Case, Runner]) -> None:
        self._runners = runners
        self._deadline = math.inf
        self._seen: set[Case] = set()

    def now(self) -> float:
        return time.monotonic()

    def set_deadline(self, deadline: float) -> None:
        self._deadline = deadline

    def begin_rounds(self, first_cases: tuple[Case, Case], needs_new_parents: bool) -> bool:
        return False

    def try_head(self, case: Case) -> Failure | None:
        return None

    def choose_for_lanes(self, requests: Sequence[RoundRequest]) -> list[RoundRequest]:
        return []

    def measure_in_lanes(self, requests: Sequence[RoundRequest], on_round: OnRound) -> None:
        raise NotImplementedError("no request is chosen for a lane")

    def measure_round(self, cases: tuple[Case, Case], options: RoundOptions) -> RoundResult:
        # Each gets a first round, whatever the time.
        if self.now() > self._deadline and cases[Side.HEAD] in self._seen:
            raise OutOfTime
        self._seen.add(cases[Side.HEAD])
        runners = self._runners[cases[Side.BASE]], self._runners[cases[Side.HEAD]]
        try:
            return _take_turns(
                runners, replace(options, cpu=None, max_seconds=min(options.max_seconds, _ROUND_SECONDS))
            )
        finally:
            _require_inputs_unchanged(runners)


def _take_turns(runners: tuple[Runner, Runner], options: RoundOptions) -> RoundResult:
    base, head = runners
    # One pool that serves both stays awake, and so short turns will do.
    is_threaded = base.pool != head.pool and not (base.gpu and head.gpu)
    base.lets_threads_rest = head.lets_threads_rest = bool(base.pool and head.pool) and not base.pool & head.pool
    if any(runner.proposal().is_profiled for runner in runners):
        for runner in runners:
            runner.clock.use_profiler()  # type: ignore[attr-defined]
    proposals, turns = (base.proposal(), head.proposal()), Turns(runners, options)
    if not (gpus := [runner.gpu for runner in runners if runner.gpu]):
        return turns.time(proposals, is_threaded)
    return watched_round(gpus, lambda watch: turns.time(proposals, is_threaded, gpu_watch=watch), own_processes=None)


def _require_inputs_unchanged(runners: tuple[Runner, Runner]) -> None:
    """The sides may share their inputs, so if those have changed, each gets a turn alone to show who did it."""
    changed = [_failure_of(runner.checked.require_inputs_unchanged) for runner in runners]
    if not (failure := next(filter(None, changed), None)):
        return
    for side, runner in zip(Side, runners, strict=True):
        with blaming(side):
            runner.turn(2)
        if own := _failure_of(runner.checked.require_inputs_unchanged):
            raise SideFailed(side, replace(own, reason=f"after many calls, {own.reason}"))
    reason = f"{failure.reason} now and then, unless its baseline does: they took turns on the same inputs"
    raise SideFailed(Side.HEAD, replace(failure, reason=reason))
