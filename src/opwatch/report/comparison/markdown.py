"""A comparison as a comment for a pull request."""

import re

from ...model.comparison_report import ComparisonReport
from ...model.verdict import Verdict
from ...system.text import one_line
from ..numbers import OUTCOME_HEADERS, outcome_cells, outcome_notes
from .content import UNCHANGED_ROWS_SHOWN, rows_and_group_lines, summary

# GitHub refuses a comment of more than 65,536 characters.
_MAX_CHARACTERS = 60_000
_HEADERS = (*OUTCOME_HEADERS, "case", "why")


def as_markdown(report: ComparisonReport) -> str:
    rows, group_lines = rows_and_group_lines(report.cases)
    notable = [row for row in rows if row.verdict != Verdict.SAME]
    table: list[str] = []
    commands: list[str] = []
    for row in notable or rows[:UNCHANGED_ROWS_SHOWN]:
        if sum(map(len, table + commands)) > _MAX_CHARACTERS:
            group_lines.append(f"{len(notable) - len(table)} more rows are in the JSON report")
            break
        notes = "<br>".join(_code(note, in_table=True) for note in outcome_notes(row))
        table.append(_table_row(*outcome_cells(row), _code(row.name, in_table=True), notes))
        if row.verdict.is_change:
            commands.append(row.command)
    parts = [f"### opwatch: {_code(report.base)} to {_code(report.head)}", summary(report)]
    if table:
        parts.append("\n".join([_table_row(*_HEADERS), _table_row(*["---"] * len(_HEADERS)), *table]))
    parts.append("\n".join(f"- {_code(line)}" for line in [*group_lines, *report.import_errors]))
    if script := "\n".join(commands):
        parts.append(f"To reproduce:\n\n{_fence(script, 3)}sh\n{script}\n{_fence(script, 3)}")
    return "\n\n".join(filter(None, parts)) + "\n"


def _table_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _code(text: str, in_table: bool = False) -> str:
    """A code span, in which nothing becomes a link, a mention or HTML."""
    line = one_line(text).replace("|", "\\|" if in_table else "|")
    return f"{_fence(line, 1)} {line} {_fence(line, 1)}" if line else ""


def _fence(text: str, least_length: int) -> str:
    """Backticks that outnumber any run of them in the text."""
    return "`" * max([least_length, *(len(run) + 1 for run in re.findall("`+", text))])
