"""A paired comparison of two builds: its plan, its findings and its exit code."""

import math
import statistics
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..contract.facts import Device
from ..contract.messages import GpuEffort, Status
from ..system.exits import ExitCode
from ..system.text import counted
from .case import Case
from .explanation import FunctionTime
from .flame_graph import FlameBox, FlameGraph
from .footprint import CodeChange
from .gpu import GpuConditions, Throughput
from .measurement import Failure, RunContext
from .selection import Selection
from .suite import Suite
from .verdict import PARENT_BIAS, Basis, Estimate, Outcome, Side, Verdict

# The share of runs on identical code that may call any case slower.
FALSE_ALARM_RATE = 0.01
# Stands in for the head's failure until the head has been run, so that a run that ends before then does not pass.
HEAD_NOT_TRIED = Failure(Status.TIMEOUT, "the run ended before it was tried")


@dataclass(frozen=True)
class Plan:
    """How a comparison is to be run."""

    factor: float = 1.03
    # When to stop measuring, on the lab's clock.
    deadline: float = math.inf
    false_alarm_rate: float = FALSE_ALARM_RATE
    # Whether to time the base alone too, for the level of a series that has no measured value.
    times_base_alone: bool = False
    # Whether a case that runs no changed code is measured in full too.
    measures_all: bool = False
    # Whether an operator is also timed with the page faults of a new program, if its sides use memory differently.
    times_page_faults: bool = True
    # For a rough look: a case that is undecided after this many rounds is unsure.
    max_rounds: int | None = None
    # Whether a case that is slow to decide may end as `unsure` if its change looks small.
    leaves_small_changes: bool = False
    # If given, a case gets more rounds until its interval reaches no further than this ratio to either side.
    precision: float | None = None
    # The most that rounds which share their processes may all be off by, as a log ratio.
    shared_bias: float = PARENT_BIAS
    # Whether verdicts are said as soon as they are known, ahead of the report.
    announces: bool = False
    # Whether the sides may do different work, so that a time that is no longer proves nothing.
    work_may_differ: bool = False
    # Metrics whose cases wait until all others have their verdicts. Each round of those notes a value for them.
    postponed_metrics: Collection[str] = ()
    # The benchmark modules that hold the selected cases, if the caller knows them.
    only_modules: tuple[str, ...] | None = None
    # For calibration: how much to slow the head down, by case name.
    injected_slowdowns: Mapping[str, float] | None = None
    # For simulations: makes the order of the cases repeatable.
    seed: int | None = None

    def share(self, fraction: float) -> "Plan":
        """The plan for a part of the cases. The parts' false-alarm rates add up to that of the whole run."""
        return replace(self, false_alarm_rate=self.false_alarm_rate * fraction)


@dataclass(frozen=True)
class Finding:
    """One case on both sides, with everything that the comparison learned about it."""

    base: Case
    head: Case
    factor: float
    verdict: Verdict = Verdict.UNSURE
    basis: Basis = Basis.MEASURED
    # The changed functions that the case was seen to run.
    changed_functions: frozenset[str] = frozenset()
    estimate: Estimate | None = None
    # The base's value in each round.
    base_values: tuple[float, ...] = ()
    # The head's value in each round, for a case that is not a timing.
    head_values: tuple[float, ...] = ()
    failure: Failure | None = None
    failed_side: Side = Side.BASE
    # Set if the base gave no value for a user's own benchmark, and the head then failed.
    head_failure: Failure | None = None
    ran_out_of_time: bool = False
    was_interrupted: bool = False
    # For an unsure case: whether its rounds so far point to a slowdown.
    looks_slower: bool = False
    # For an unsure case: whether it would be `same` or `faster`, if the sides were known to do the same work.
    work_may_differ: bool = False
    profile: tuple[FunctionTime, ...] = ()
    flame_graph: FlameGraph = ()
    gpu_conditions: GpuConditions | None = None
    # For a `gpu_time` case: the base's and the head's.
    gpu_effort: tuple[GpuEffort, GpuEffort] | None = None

    @property
    def case(self) -> Case:
        return self.head

    @property
    def cases(self) -> tuple[Case, Case]:
        return self.base, self.head

    @property
    def rounds(self) -> int:
        return len(self.base_values)

    @property
    def base_value(self) -> float | None:
        return statistics.median(self.base_values) if self.base_values else None

    @property
    def head_value(self) -> float | None:
        if self.head_values:
            return statistics.median(self.head_values)
        return self.base_value * self.estimate.ratio if self.estimate and self.base_value else None

    @property
    def is_incomplete(self) -> bool:
        """Whether the case was never seen, still looks slower, or was stopped by its own fault or the machine's."""
        is_in_doubt = self.verdict == Verdict.UNSURE and (self.looks_slower or not self.rounds)
        return is_in_doubt or self.head_failure is not None or self.is_machine_fault

    @property
    def is_machine_fault(self) -> bool:
        return self.failure is not None and self.failure.is_machine_fault

    @property
    def reason(self) -> str | None:
        if self.failure and self.failure.is_machine_fault:
            return f"a fault of the machine: {self.failure.reason}"
        if self.failure:
            reason = f"{self.failed_side.label}: {_in_words(self.failure)}"
            if self.head_failure is None:
                return reason
            head = _in_words(self.head_failure)
            return f"both sides: {head}" if head == _in_words(self.failure) else f"{reason}; head: {head}"
        if self.verdict != Verdict.UNSURE:
            return None
        if self.work_may_differ:
            return "the sides may not do the same work"
        why = (
            "interrupted"
            if self.was_interrupted
            else "the time budget ran out"
            if self.ran_out_of_time
            else "too noisy"
        )
        if not self.rounds:
            return f"{why} before it was run"
        return f"{why} after {counted(self.rounds, 'round')}{', and it looks slower' * self.looks_slower}"

    def failed(self, side: Side, failure: Failure) -> "Finding":
        if side == Side.HEAD and failure.status == Status.OUT_OF_MEMORY and self.case.device == Device.CUDA:
            reason = f"the head ran out of memory on the GPU that it shares with the base: {failure.reason}"
            failure = Failure(Status.SKIPPED, reason, failure.detail, is_machine_fault=True)
        # Both sides are in memory at once, so a head that lacks memory is not at fault.
        # Nor is it at fault for a package of our environment, or for the machine.
        is_blameless = failure.lacks_memory or failure.lacks_companion or failure.is_machine_fault
        verdict = Verdict.SKIPPED if side == Side.BASE or is_blameless else Verdict.BROKEN
        failed = replace(self, verdict=verdict, estimate=None, failure=failure, failed_side=side)
        must_try_head = (
            side == Side.BASE and not self.case.benchmark.facts.in_catalogue and not failure.is_machine_fault
        )
        return replace(failed, head_failure=HEAD_NOT_TRIED) if must_try_head else failed

    def never_reached(self) -> "Finding":
        """The finding of a case that the time budget left no room for."""
        return self if self.failure else replace(self, ran_out_of_time=True)

    @property
    def functions_run(self) -> frozenset[str]:
        """Labels, as in a `CodeChange`. A profile makes more calls than a trace, and may see what only those run."""
        sampled: list[FunctionTime | FlameBox] = [*self.profile, *self.flame_graph]
        return self.changed_functions.union(f"{one.library or one.file}:{one.name}" for one in sampled)

    def outcome(self) -> Outcome:
        estimate, work = self.estimate, self.gpu_effort
        return Outcome(
            **dict(self.case.identity()),
            verdict=self.verdict,
            basis=self.basis,
            ratio=estimate.ratio if estimate else None,
            interval=(estimate.low, estimate.high) if estimate else None,
            reason=self.reason,
            base_value=None if self.failure else self.base_value,
            head_value=None if self.failure else self.head_value,
            higher_is_better=self.case.benchmark.higher_is_better,
            incomplete=self.is_incomplete,
            unit=self.case.benchmark.unit,
            version=self.case.version,
            profile=self.profile,
            flame_graph=self.flame_graph,
            factor=self.factor,
            rounds=self.rounds,
            machine_fault=self.is_machine_fault,
            gpu_conditions=self.gpu_conditions,
            throughput=Throughput.of(work[Side.HEAD], self.head_value) if work and self.head_value else None,
            includes_launch_gaps=tuple(side.label for side in Side if work and work[side].includes_gaps),
        )


def _in_words(failure: Failure) -> str:
    return f"{'wrong answer' if failure.status == Status.WRONG else failure.status.in_words}: {failure.reason}"


# Which case of the head is set against which of the base. A selection pairs the cases that have the same name. Other
# pairs are given as findings with nothing measured, or by a function that makes those from the base's suite, which
# saves starting a process only to list it. For a cluster, that function must be one that pickle can send.
Pairing = Selection | Sequence[Finding] | Callable[[Suite], Sequence[Finding]]


@dataclass(frozen=True)
class Comparison:
    # The pairs here have the base first.
    labels: tuple[str, str]
    contexts: tuple[RunContext, RunContext]
    factor: float
    # This and the contexts are empty if the caller gave the findings, since the sides are then not asked for them.
    suite: Suite
    findings: tuple[Finding, ...]
    seconds: float = 0.0
    # None if the builds were not compared.
    code_change: CodeChange | None = None

    def with_findings(self, findings: Iterable[Finding]) -> "Comparison":
        return replace(self, findings=tuple(findings))

    def exit_code(self, allow_incomplete: bool = False) -> ExitCode:
        outcomes = [finding.outcome() for finding in self.findings]
        return exit_code_for(outcomes, self.suite.import_errors, allow_incomplete)


class ComparisonInterrupted(KeyboardInterrupt):
    """Raised by a comparison that Ctrl-C or a signal has ended. It has the arguments of the original interrupt."""

    def __init__(self, interrupt: KeyboardInterrupt, so_far: Comparison) -> None:
        super().__init__(*interrupt.args)
        self.so_far = so_far


# Called while a comparison runs, each time with the findings that were finished since the last call.
OnFinished = Callable[[Comparison], None]


def are_main_cases_unsure(outcomes: Iterable[Outcome]) -> bool:
    """A first call comes unasked and is judged by a coarse factor, so its verdict can't speak for the others."""
    return {one.verdict for one in outcomes if one.metric != "first_call"} - {Verdict.SKIPPED} == {Verdict.UNSURE}


def exit_code_for(
    outcomes: Collection[Outcome], import_errors: Collection[str], allow_incomplete: bool = False
) -> ExitCode:
    """The one rule for whether a run passes: something was decided, and nothing is worse or left in doubt."""
    verdicts = {outcome.verdict for outcome in outcomes}
    if Verdict.BROKEN in verdicts:
        return ExitCode.BROKEN
    if Verdict.SLOWER in verdicts:
        return ExitCode.SLOWER
    decided_any = Verdict.SAME in verdicts or Verdict.FASTER in verdicts
    is_complete = allow_incomplete or not (any(one.incomplete for one in outcomes) or are_main_cases_unsure(outcomes))
    return ExitCode.OK if decided_any and is_complete and not import_errors else ExitCode.COULD_NOT_MEASURE
