"""Which cases get a row, and what is said of the others. A finding is never pushed aside by cases that are not one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...model.comparison import are_main_cases_unsure
from ...model.comparison_report import ComparisonReport, ReportedOutcome
from ...model.verdict import Basis, Verdict
from ...system.text import counted, first_few, one_line, significant
from ..numbers import has_moved
from .by_operator import operator_lines, worst_of_each_operator
from .own_work import work_lines

# A report with at most this many measured cases lists them all. The same goes for its skipped cases.
SHORT_REPORT = 20
# More cases than this with the same reason share one line.
_MAX_ROWS_FOR_ONE_REASON = 3
# A long report lists this many cases that moved by less than the factor, and this many reasons for skipping.
_EXAMPLES = 5
_FUNCTIONS_NAMED = 15
# The rows of so few cases need no summary.
_FEW_CASES = 8


@dataclass(frozen=True)
class ShownRows:
    rows: list[ReportedOutcome]
    # Each stands for several cases that have no row.
    group_lines: list[str]
    hides_cases: bool
    # Which variants of each operator moved. Empty if the rows already show that.
    by_operator: list[str]


def table_of(report: ComparisonReport, all_rows: bool = False) -> ShownRows:
    cases = list(report.cases)
    by_operator = operator_lines(report) if len(cases) > _FEW_CASES else []
    if all_rows:
        return ShownRows(cases, [], hides_cases=False, by_operator=by_operator)
    same = [case for case in cases if case.verdict == Verdict.SAME]
    skipped = [case for case in cases if case.verdict == Verdict.SKIPPED and not case.incomplete]
    unmeasured = [case for case in cases if (case.verdict == Verdict.UNSURE and not case.rounds) or _fails(case)]

    hidden: list[ReportedOutcome] = []
    lines = []
    changes = [case for case in cases if case.verdict.is_change]
    if len(changes) > SHORT_REPORT:
        worst = set(map(id, worst_of_each_operator(changes)))
        hidden += [case for case in changes if id(case) not in worst]
        lines += [f"{counted(len(hidden), 'smaller change')} of the operators above"] if hidden else []
    for group in _by_reason(unmeasured):
        if len(group) > _MAX_ROWS_FOR_ONE_REASON:
            hidden += group
            lines.append(f"{_group_line(group)} (such as {group[0].name})")
    if len(cases) - len(skipped) - len(unmeasured) > SHORT_REPORT and same:
        # Among hundreds of intervals some exclude 1 by chance, so only a move of half the factor earns a row.
        moved = [case for case in same if has_moved(case) and case.is_past_factor(margins=0.5)]
        listed = sorted(moved, key=lambda case: -abs(case.size))[:_EXAMPLES]
        hidden += [case for case in same if case not in listed]
        lines.append(_same_line(same))
    groups = sorted(_by_reason(skipped), key=len, reverse=True)
    if sum(len(group) for group in groups if len(group) <= _MAX_ROWS_FOR_ONE_REASON) <= SHORT_REPORT:
        groups = [group for group in groups if len(group) > _MAX_ROWS_FOR_ONE_REASON]
    hidden += [case for group in groups for case in group]
    lines += map(_group_line, groups[:_EXAMPLES])
    if others := sum(map(len, groups[_EXAMPLES:])):
        lines.append(f"{counted(others, 'case')} skipped for other reasons")

    hidden_ids = set(map(id, hidden))
    return ShownRows([case for case in cases if id(case) not in hidden_ids], lines, bool(hidden), by_operator)


def coverage_lines(report: ComparisonReport) -> list[str]:
    """What the verdicts rest on, and which changed code they say nothing about."""
    unchanged = sum(case.basis == Basis.UNCHANGED for case in report.cases)
    measured = sum(case.rounds > 0 for case in report.cases) - unchanged
    lines = work_lines(report.work) if report.work and any(case.rounds for case in report.cases) else []
    if unchanged:
        lines.append(
            f"{counted(measured, 'case')} measured in full; "
            f"{unchanged} ran unchanged code, and so had only a brief timing."
        )
    if report.why_all_were_measured:
        lines.append(f"Every case was measured in full, because {one_line(report.why_all_were_measured)}.")
    # A case that breaks leaves no trace, so the list would name the very function that broke it.
    has_broken = any(case.verdict == Verdict.BROKEN for case in report.cases)
    if (not_run := report.functions_not_run) and not has_broken:
        lines.append(f"No case was seen to run {counted(len(not_run), 'changed function')}:")
        named = first_few(not_run, _FUNCTIONS_NAMED, "and {} more, which the JSON report lists")
        lines += [f"  {one_line(name)}" for name in named]
    return lines


def spans_environments(report: ComparisonReport) -> bool:
    """Whether a row must name its environment."""
    return len({setup.environment for setup in report.setups}) + len(report.environment_errors) > 1


def title_of(case: ReportedOutcome, with_environment: bool) -> str:
    return f"{case.name} [{case.environment}]" if with_environment else case.name


def deserves_command(case: ReportedOutcome, report: ComparisonReport) -> bool:
    has_cost_the_pass = case.verdict == Verdict.UNSURE and are_main_cases_unsure(report.cases)
    return case.verdict.is_change or case.incomplete or has_cost_the_pass


def _fails(case: ReportedOutcome) -> bool:
    return case.verdict == Verdict.SKIPPED and case.incomplete


def _by_reason(cases: Iterable[ReportedOutcome]) -> list[list[ReportedOutcome]]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.verdict, case.reason].append(case)
    return list(groups.values())


def _group_line(group: Sequence[ReportedOutcome]) -> str:
    return f"{counted(len(group), 'case')} {group[0].verdict}: {one_line(group[0].reason)}"


def _same_line(same: Sequence[ReportedOutcome]) -> str:
    ratios = [case.ratio for case in same if case.ratio and case.basis == Basis.MEASURED]
    span = ""
    if ratios:
        span = f", with measured ratios from {significant(min(ratios), 4)} to {significant(max(ratios), 4)}"
    moved = sum(map(has_moved, same))
    return f"{counted(len(same), 'case')} same{span}" + (f"; {moved} moved, by less than the factor" if moved else "")
