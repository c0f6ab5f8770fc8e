"""Finds the operators behind a function's change: it records them on each side, and replays them in pairs."""

import statistics
from collections.abc import Sequence

from ..builds.configured import AnyTarget, ConfiguredTarget, configured
from ..contract import envvars
from ..contract.own_work import Recording
from ..labs.protocol import Lab, Sides
from ..measure.discovery import report_import_errors
from ..model.case import Case
from ..model.comparison import Finding, Plan
from ..model.measurement import CaseFailed, Measurement
from ..model.suite import Suite
from ..model.verdict import Side
from ..model.work_report import OperatorChange, OperatorShares
from ..system.console import say
from ..system.errors import OpwatchError, OutOfTime
from ..system.text import counted
from .lab import WorkLab
from .operator_shares import Counterparts, Timing, change_of, factor_for, match_calls, shares_of
from .settings import with_later_setup
from .suites import write_replay_suite

# Replaying stops after these seconds, plus some for each operator and this many calls of the whole function.
_LEAST_SECONDS, _SECONDS_FOR_AN_OPERATOR, _CALLS_OF_THE_FUNCTION = 20.0, 0.3, 100


def record_on(lab: WorkLab, targets: Sequence[AnyTarget], deadline: float = float("inf")) -> list[Recording]:
    try:
        return lab.record(targets, deadline)
    except CaseFailed as error:
        detail = f"{error.failure.detail.rstrip()}\n".lstrip()
        raise OpwatchError(f"{detail}Can't record {lab.work.title}: {error}") from error
    except OutOfTime:
        raise OpwatchError(f"The time budget ran out while {lab.work.title} was being recorded.") from None


def break_down(
    lab: WorkLab, sides: Sides, whole: Finding, deadline: float
) -> tuple[tuple[OperatorChange, ...], OperatorShares]:
    """`whole` is the function's own comparison, and the replays take its clock. The most added time comes first."""
    project = lab.project
    base, head = record_on(lab, sides, deadline)
    matched = match_calls(base.calls, head.calls)
    calls = {call.label: call for call in [*head.calls, *base.calls]}.values()
    framework = str(project.framework_in_use)
    libraries = sorted(lab.code.imports.intersection(lab.modules_under_test)) if project.package else []
    folder = write_replay_suite(project.benchmark_dir.parent, framework, [framework, *libraries], calls)
    replaying = lab.with_options(benchmark_dir=folder, expects_operators=True)
    targets = _as_recorded(sides[Side.BASE], base), _as_recorded(sides[Side.HEAD], head)
    say(f"Replaying {counted(len(matched), 'distinct call')}")
    seconds = _SECONDS_FOR_AN_OPERATOR * len(matched) + _CALLS_OF_THE_FUNCTION * (whole.base_value or 0)
    plan = Plan(
        whole.factor, min(deadline, lab.now() + _LEAST_SECONDS + seconds), measures_all=True, leaves_small_changes=True
    )
    timings = _replay(replaying, targets, matched, plan, whole.case.times_device) if matched else {}
    changes = [change_of(one, timings[one], whole.outcome()) for one in matched if one in timings]
    changes.sort(key=lambda change: -change.added_seconds)
    return tuple(changes), shares_of(timings, Timing.of(whole), base.left_out | head.left_out)


def _as_recorded(side: AnyTarget, recording: Recording) -> ConfiguredTarget:
    """The function may have set the number of threads, or a flag of the framework, by itself."""
    setup = with_later_setup(configured(side).variables, recording.flags)
    return configured(side, recording.threads, **{envvars.SETUP: setup})


def _replay(
    lab: Lab, sides: Sides, matched: Sequence[Counterparts], plan: Plan, times_device: bool
) -> dict[Counterparts, Timing]:
    """A call that only one side makes has nothing to be paired with, so it is timed alone.

    A call on the CPU has no part in the device's time, and then gets no timing.
    """
    total = sum(one.seconds for one in matched)

    def pair_up(suite: Suite) -> list[Finding]:
        cases = _by_label(report_import_errors(suite), times_device)
        return [
            Finding(cases[base], cases[head], factor_for(one.seconds / total, plan.factor))
            for one, (base, head) in _pairs_among(cases, matched).items()
        ]

    comparison = lab.compare(sides, pair_up, plan)
    cases = _by_label(comparison.suite, times_device)
    timings = dict(zip(_pairs_among(cases, matched), map(Timing.of, comparison.findings), strict=True))
    for side in Side:
        alone = {cases[one.any.label]: one for one in matched if one.only_side == side and one.any.label in cases}
        for _, finished in lab.measure({sides[side]: list(alone)}) if alone else ():
            timings |= {alone[one.case]: _timing_alone(one, plan.factor) for one in finished}
    return timings


def _by_label(suite: Suite, times_device: bool) -> dict[str | None, Case]:
    return {case.work: case for case in suite.cases if case.times_device == times_device}


def _pairs_among(cases: dict[str | None, Case], matched: Sequence[Counterparts]) -> dict[Counterparts, tuple[str, str]]:
    pairs = {one: (one.base.label, one.head.label) for one in matched if one.base and one.head}
    return {one: labels for one, labels in pairs.items() if all(label in cases for label in labels)}


def _timing_alone(measured: Measurement, factor: float) -> Timing:
    seconds = None if measured.failure else statistics.median(measured.samples)
    return Timing(seconds, seconds, factor, reason=measured.failure.reason if measured.failure else None)
