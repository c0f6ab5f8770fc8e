"""Finds the operators behind a function's change: it records them on each side, and replays them in pairs."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..builds.build import THREAD_VARIABLES, Build, with_threads
from ..builds.targets import Target
from ..measure.client import CaseFailed
from ..measure.comparison import run_schedule
from ..measure.discovery import report_import_errors, require_loaded
from ..measure.inspection import record_work
from ..measure.options import WorkerOptions
from ..measure.solo import measure_alone
from ..measure.worker_pair import WorkerPair
from ..model.case import Case
from ..model.comparison import Finding, Plan
from ..model.own_work import OperatorChange, OperatorShares, Recording
from ..model.verdict import Side
from ..project.work_suites import write_replay_suite
from ..stats.operators import Counterparts, Timing, change_of, factor_for, match_calls, shares_of
from ..system.console import say
from ..system.errors import OpwatchError, OutOfTime
from ..system.text import counted
from .protocol import Lab, Sides
from .trials import timeout_of, with_own_work

# Replaying stops after these seconds, plus some for each operator and this many calls of the whole function.
_LEAST_SECONDS, _SECONDS_FOR_AN_OPERATOR, _CALLS_OF_THE_FUNCTION = 20.0, 0.3, 100


def record_on(lab: Lab, targets: Sequence[Target], deadline: float = float("inf")) -> list[Recording]:
    local, work = with_own_work(lab)
    try:
        return record_work([local.build_of(target) for target in targets], local.options, timeout_of(lab), deadline)
    except CaseFailed as error:
        detail = f"{error.failure.detail.rstrip()}\n".lstrip()
        raise OpwatchError(f"{detail}Can't record {work.title}: {error}") from error
    except OutOfTime:
        raise OpwatchError(f"The time budget ran out while {work.title} was being recorded.") from None


def break_down(
    lab: Lab, sides: Sides, whole: Finding, deadline: float
) -> tuple[tuple[OperatorChange, ...], OperatorShares]:
    """`whole` is the function's own comparison. The operators come with the most added time first."""
    local, project = with_own_work(lab)[0], lab.project
    base, head = record_on(lab, sides, deadline)
    matched = match_calls(base.calls, head.calls)
    calls = {call.label: call for call in [*head.calls, *base.calls]}.values()
    folder = write_replay_suite(project.benchmark_dir.parent, str(project.settings.framework), project.package, calls)
    options = replace(local.options, benchmark_dir=folder)
    builds = [local.build_of(side) for side in sides]
    # The function may have set the number of threads itself.
    if base.threads and head.threads:
        options = replace(
            options, variables={n: one for n, one in options.variables.items() if n not in THREAD_VARIABLES}
        )
        builds = [with_threads(build, count) for build, count in zip(builds, (base.threads, head.threads), strict=True)]
    say(f"Replaying {counted(len(matched), 'distinct call')}")
    seconds = _SECONDS_FOR_AN_OPERATOR * len(matched) + _CALLS_OF_THE_FUNCTION * (whole.base_value or 0)
    plan = Plan(whole.factor, min(deadline, lab.now() + _LEAST_SECONDS + seconds))
    timings = _replay(builds, options, matched, plan) if matched else {}
    changes = [change_of(one, timings[one], whole.outcome()) for one in matched]
    changes.sort(key=lambda change: -change.added_seconds)
    return tuple(changes), shares_of(timings, Timing.of(whole), base.left_out | head.left_out)


def _replay(
    builds: Sequence[Build], options: WorkerOptions, matched: Sequence[Counterparts], plan: Plan
) -> dict[Counterparts, Timing]:
    total = sum(one.seconds for one in matched)
    with WorkerPair.of(builds[Side.BASE], builds[Side.HEAD], options) as pair:
        suite = report_import_errors(require_loaded(pair.describe(compares_code=False)[0], builds[Side.BASE].label))
        cases = {case.work: case for case in suite.cases}
        unmeasured = {
            one: Finding(cases[one.base.label], cases[one.head.label], factor_for(one.seconds / total, plan.factor))
            for one in matched
            if one.base and one.head
        }
        findings = run_schedule(pair, list(unmeasured.values()), plan)
    timings = {one: Timing.of(finding) for one, finding in zip(unmeasured, findings, strict=True)}
    for side in Side:
        alone = {cases[one.any.label]: one for one in matched if one.only_side == side}
        timings |= _time_alone(builds[side], options, alone, plan.factor)
    return timings


def _time_alone(
    build: Build, options: WorkerOptions, calls: Mapping[Case, Counterparts], factor: float
) -> dict[Counterparts, Timing]:
    timings = {}
    for finished in measure_alone(lambda: build, list(calls), options) if calls else ():
        for one in finished:
            seconds = None if one.failure else statistics.median(one.samples)
            timings[calls[one.case]] = Timing(
                seconds, seconds, factor, reason=one.failure.reason if one.failure else None
            )
    return timings
