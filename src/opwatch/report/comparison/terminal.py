"""A comparison as text for a terminal."""

from tabulate import tabulate

from ...model.comparison_report import ComparisonReport
from ...model.verdict import Verdict
from ...system.text import one_line
from ..numbers import OUTCOME_HEADERS, outcome_cells, outcome_notes
from .content import UNCHANGED_ROWS_SHOWN, rows_and_group_lines, summary


def as_text(report: ComparisonReport, only_changed: bool = False, sort_by_name: bool = False) -> str:
    rows, group_lines = rows_and_group_lines(report.cases)
    if only_changed:
        rows = [row for row in rows if row.verdict != Verdict.SAME] or rows[:UNCHANGED_ROWS_SHOWN]
    if sort_by_name:
        rows.sort(key=lambda row: row.name)
    cells = [[*outcome_cells(row), "\n".join([row.name, *outcome_notes(row)])] for row in rows]
    parts = [
        f"{report.base} to {report.head}",
        tabulate(cells, [*OUTCOME_HEADERS, "case"], disable_numparse=True) if rows else "",
        "\n".join([*map(one_line, group_lines), *report.import_errors]),
    ]
    if commands := [row.command for row in rows if row.verdict.is_change]:
        parts.append("\n  ".join(["To reproduce:", *commands]))
    return "\n\n".join(filter(None, [*parts, summary(report)]))
