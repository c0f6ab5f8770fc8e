"""`opwatch compare`: check whether one side is slower than another."""

from dataclasses import replace

from ..builds.targets import resolve_target
from ..labs.culprits import with_profiles
from ..labs.protocol import Lab, Sides, deadline
from ..model.comparison import Comparison, Plan
from ..model.comparison_report import ComparisonReport
from ..model.selection import Selection
from ..model.shards import Shard
from ..report.comparison.content import report_of
from ..report.output import ReportFiles, show_comparison
from ..system.exits import ExitCode


def compare(
    lab: Lab,
    base: str,
    head: str,
    selection: Selection,
    factor: float,
    files: ReportFiles,
    time_budget: float | None = None,
    shard: Shard | None = None,
) -> ExitCode:
    lab.history.fetch()
    sides = resolve_target(lab.project, lab.history, base), resolve_target(lab.project, lab.history, head)
    # Built first, so that the time budget is spent on measuring.
    lab.build(sides)
    plan = Plan(factor, deadline(lab, time_budget))
    if shard:
        report = _check_shard(lab, sides, selection, plan, shard)
    else:
        report = report_for(lab, sides, check(lab, sides, selection, plan))
    show_comparison(report, files)
    return report.exit_code


def check(lab: Lab, sides: Sides, selection: Selection, plan: Plan) -> Comparison:
    """Compare the sides, and profile the largest slowdowns."""
    return with_profiles(lab, sides, lab.compare(sides, selection, plan), plan.deadline)


def report_for(lab: Lab, sides: Sides, comparison: Comparison) -> ComparisonReport:
    arguments = [*(side.argument for side in sides), *lab.project.options, "--factor", f"{comparison.factor:g}"]
    return report_of(comparison, ["opwatch", "compare", *arguments])


def _check_shard(lab: Lab, sides: Sides, selection: Selection, plan: Plan, shard: Shard) -> ComparisonReport:
    whole = lab.survey(sides, selection, plan.factor)
    cases = [finding.case for finding in whole.findings]
    if own := shard.take(cases):
        comparison = check(lab, sides, Selection.of(case.name for case in own), plan.share(shard.fraction))
    else:
        comparison = replace(whole, findings=())
    report = report_for(lab, sides, comparison)
    # A shard may have only skipped cases. Whether anything at all was decided is for `merge` to say.
    decided_nothing = report.exit_code == ExitCode.COULD_NOT_MEASURE and not report.import_errors
    mark = shard.mark(cases, "compare", [side.identity for side in sides], plan.factor)
    return report.model_copy(update={"shard": mark, "exit_code": ExitCode.OK if decided_nothing else report.exit_code})
