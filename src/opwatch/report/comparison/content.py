"""What all forms of the report say."""

from collections import Counter
from collections.abc import Sequence

from ...model.comparison import Comparison
from ...model.comparison_report import ComparisonReport, ReportedOutcome, worst_first
from ...model.verdict import Verdict
from ...system.text import counted
from ..reproduce import command_for

# With nothing else to show, a short report lists this many unchanged cases.
UNCHANGED_ROWS_SHOWN = 10
# More cases than this with the same reason share one line.
_MAX_ROWS_FOR_ONE_REASON = 3


def report_of(comparison: Comparison, compare_command: Sequence[str]) -> ComparisonReport:
    outcomes = (
        ReportedOutcome(**dict(finding.outcome()), command=command_for(finding.case, compare_command))
        for finding in comparison.findings
    )
    return ComparisonReport(
        base=comparison.labels[0],
        head=comparison.labels[1],
        factor=comparison.factor,
        seconds=comparison.seconds,
        exit_code=comparison.exit_code(),
        import_errors=comparison.suite.import_errors,
        cases=worst_first(outcomes),
    )


def summary(report: ComparisonReport) -> str:
    counts = Counter(outcome.verdict for outcome in report.cases)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict]) or "no case"
    shard = f"shard {report.shard.index} of {report.shard.count}, " if report.shard else ""
    return f"{tally} ({shard}factor {report.factor:g}, {report.level:.0%} intervals, {report.seconds:.0f} s)"


def rows_and_group_lines(outcomes: Sequence[ReportedOutcome]) -> tuple[list[ReportedOutcome], list[str]]:
    """Cases that were skipped or never reached for the same reason get one line, in place of a row each."""
    unmeasured = (one for one in outcomes if one.verdict in (Verdict.SKIPPED, Verdict.UNSURE) and not one.ratio)
    counts = Counter((one.verdict, one.reason) for one in unmeasured)
    groups = {key: count for key, count in counts.items() if count > _MAX_ROWS_FOR_ONE_REASON}
    lines = [f"{counted(count, 'case')} {verdict}: {reason}" for (verdict, reason), count in groups.items()]
    return [one for one in outcomes if (one.verdict, one.reason) not in groups], lines
