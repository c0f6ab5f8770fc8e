"""`opwatch compare` for a user's own work, and the trial with which the other commands begin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..builds.targets import Target
from ..contract.messages import Status
from ..labs.matrix import ChosenEnvironment
from ..labs.protocol import Lab, Sides, deadline
from ..model.comparison import Comparison, Finding, Plan
from ..model.comparison_report import ComparisonReport, ReportedOutcome
from ..model.measurement import Failure
from ..model.selection import Selection
from ..model.steps import Doubt, SearchReport, Step, StepKind
from ..model.verdict import Side, Verdict
from ..model.work_report import RESULT_METRIC
from ..own_work.lab import WorkLab
from ..own_work.replays import break_down
from ..own_work.suites import MODULE
from ..own_work.trials import Trials, failure_text, try_sides
from ..report.comparison.assembly import report_of
from ..report.comparison.own_work import work_lines
from ..report.output import ReportFiles, show_comparison
from ..search.positions.questions import changed, doubts_at_ends
from ..system.console import say
from ..system.credentials import hide
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from .comparison_run import ComparisonRequest, ComparisonRun


@dataclass(frozen=True)
class WorkOptions:
    by_operator: bool = False
    # Whether different results are only reported, and do not fail the run.
    ignore_results: bool = False


def compare_work(
    environments: Sequence[ChosenEnvironment],
    sides: Sides,
    request: ComparisonRequest,
    options: WorkOptions,
    files: ReportFiles,
) -> ExitCode:
    """Results and operators are compared in the first environment."""
    lab = environments[0].lab
    assert isinstance(lab, WorkLab)
    if options.by_operator and not lab.project.framework_in_use:
        raise OpwatchError("--by-operator needs a framework, and the code imports none. Name one with --framework.")
    lab.build(sides)
    stop_at = deadline(lab, request.time_budget)
    trials = try_sides(lab, sides, stop_at)
    if trials.facts.is_suite and Side.BASE in trials.failures:
        # Its benchmarks are not known, so a report would have no row.
        raise OpwatchError(failure_text(trials, sides))
    if trials.failures:
        say(failure_text(trials, sides))
        report = _report_of_failure(environments[0], sides, request, trials)
        show_comparison(report, files)
        return report.exit_code

    say("The sides compute different results. Timing both" if trials.facts.results.differences else "Timing both sides")
    findings: list[Finding] = []

    def keep(environment: ChosenEnvironment, comparison: Comparison) -> None:
        findings.extend(comparison.findings if environment is environments[0] else ())

    def with_facts(report: ComparisonReport) -> ComparisonReport:
        facts, cases = trials.facts, report.cases
        if facts.results.differences and not options.ignore_results:
            cases = (*cases, _different_results(cases[0], facts.results.differences[0]))
        return report.model_copy(update={"work": facts, "cases": cases}).concluded()

    def present(report: ComparisonReport) -> None:
        # An interrupted report was never completed.
        show_comparison(report if report.work else with_facts(report), files)

    def complete(report: ComparisonReport) -> ComparisonReport:
        report = with_facts(report)
        return _with_operators(report, lab, sides, findings, stop_at) if options.by_operator else report

    seconds_left = max(stop_at - lab.now(), 1e-3)
    # The operators need time too.
    request = replace(request, time_budget=seconds_left / 2 if options.by_operator else seconds_left)
    return ComparisonRun(environments, sides, request, keep).run(present, complete)


def require_work_to_run(lab: Lab, sides: Sides, time_limit: float) -> tuple[str, ...]:
    """Returns any doubts that the sides do the same work. A search can find where one side began to fail."""
    if not isinstance(lab, WorkLab):
        return ()
    lab.build(sides)
    trials = try_sides(lab, sides, time_limit)
    base_failure = trials.failures.get(Side.BASE)
    if base_failure and (Side.HEAD in trials.failures or base_failure.status == Status.TIMEOUT):
        raise OpwatchError(failure_text(trials, sides))
    say(failure_text(trials, sides) if trials.failures else "\n".join(work_lines(trials.facts)))
    return trials.facts.doubts


def search_settings(lab: Lab, base: Target, selection: Selection, plan: Plan) -> SearchReport:
    """If the sides' settings differ, that is the first step of a search. Its other steps all have the head's."""
    nothing = SearchReport(steps=(), builds=0, finished=True)
    if not isinstance(lab, WorkLab) or lab.work.settings[Side.BASE] == lab.work.settings[Side.HEAD]:
        return nothing
    say(f"Comparing the two settings on {base.label}")
    findings = lab.compare(lab.with_settings((base, base)), selection, plan).findings
    outcomes = {one.case.name: one.outcome() for one in findings}
    old, new = (hide("; ".join(one.descriptions)) or "no setting" for one in lab.work.settings)
    steps = (
        [Step.of(StepKind.COMMIT, old, new, f"in place of {old}", moved.values())]
        if (moved := changed(outcomes))
        else []
    )
    doubts = tuple(Doubt(after=old, commit=new, case=one) for one in doubts_at_ends(outcomes).values())
    return nothing.model_copy(update={"steps": tuple(steps), "undecided": doubts, "ends": tuple(outcomes.values())})


def _report_of_failure(
    environment: ChosenEnvironment, sides: Sides, request: ComparisonRequest, trials: Trials
) -> ComparisonReport:
    def failed(finding: Finding) -> Finding:
        side = min(trials.failures)
        finding = finding.failed(side, trials.failures[side])
        head_failure: Failure | None = trials.failures.get(Side.HEAD) if side == Side.BASE else None
        return replace(finding, head_failure=head_failure)

    unmeasured = environment.lab.match_cases(sides, request.selection, request.plan.factor)
    report = report_of(sides, [(environment, unmeasured.with_findings(map(failed, unmeasured.findings)))])
    return report.model_copy(update={"work": trials.facts})


def _different_results(timing: ReportedOutcome, first_difference: str) -> ReportedOutcome:
    shared = timing.model_dump(include={"version", "factor", "environment", "command"})
    return ReportedOutcome(
        name=f"{MODULE}.result",
        metric=RESULT_METRIC,
        verdict=Verdict.BROKEN,
        unit="",
        reason=first_difference,
        **shared,
    )


def _with_operators(
    report: ComparisonReport, lab: WorkLab, sides: Sides, findings: Sequence[Finding], stop_at: float
) -> ComparisonReport:
    """If they can't be had, the function's own verdict still stands, in a run that is incomplete."""
    timed = [one for one in findings if one.case.is_timing and one.estimate]
    try:
        # The device's time is broken down only if there is no other.
        if (whole := min(timed, key=lambda one: one.case.times_device, default=None)) is None:
            raise OpwatchError("The function itself has no time, so its operators were not replayed.")
        operators, shares = break_down(lab, sides, whole, stop_at)
    except OpwatchError as error:
        return report.model_copy(update={"operator_error": str(error)})
    return report.model_copy(update={"operators": operators, "operator_shares": shares})
