"""A comparison as a comment for a pull request."""

import re

from ...model.comparison_report import ComparisonReport, ReportedOutcome
from ...system.text import one_line
from ..numbers import OUTCOME_HEADERS, SCALED_UNITS, outcome_cells, outcome_notes
from .content import coverage_lines, deserves_command, spans_environments, table_of, title_of
from .heading import advice, facts, headline, summary
from .own_work import OPERATOR_HEADERS, operator_rows, operator_summary

# GitHub refuses a comment of more than 65,536 characters.
_MAX_CHARACTERS = 60_000
_MAX_LINES_IN_A_LIST = 30
_HEADERS = (*OUTCOME_HEADERS, "case", "why")


def as_markdown(report: ComparisonReport, all_rows: bool = False) -> str:
    table, with_environment = table_of(report, all_rows), spans_environments(report)
    described = facts((report.base, report.head), report.setups)
    top = [
        f"### opwatch: {headline(report)}",
        " ".join(advice(report)),
        _list([code_span(error) for error in report.errors]),
        _list([f"{title}: {code_span(value)}" for title, value in described]),
        summary(report),
        _list([code_span(line) for line in table.by_operator]),
    ]
    others = _list([code_span(line) for line in [*table.group_lines, *coverage_lines(report)]])
    if report.operators is not None:
        others = f"{_operators(report)}\n\n{others}"
    room = _MAX_CHARACTERS - sum(map(len, [*top, others]))
    rows: list[str] = []
    commands: list[str] = []
    for case in table.rows:
        row, command = _row(case, with_environment), [case.command] * deserves_command(case, report)
        room -= sum(len(line) + 1 for line in [row, *command])
        if room < 0:
            others += f"\n- {len(table.rows) - len(rows)} more rows are in the JSON report"
            break
        rows.append(row)
        commands += command
    parts = [*top, "\n".join([table_row(*_HEADERS), table_row(*["---"] * len(_HEADERS)), *rows]) * bool(rows), others]
    if script := "\n".join(commands):
        parts.append(f"To reproduce:\n\n{_fence(script, 3)}sh\n{script}\n{_fence(script, 3)}")
    return "\n\n".join(filter(None, parts)) + "\n"


def _operators(report: ComparisonReport) -> str:
    rows = [
        table_row(*cells[:-2], *(code_span(one, in_table=True) for one in cells[-2:]))
        for cells in operator_rows(report, all_rows=False)
    ]
    table = "\n".join([table_row(*OPERATOR_HEADERS), table_row(*["---"] * len(OPERATOR_HEADERS)), *rows])
    return f"{table}\n\n{_list([code_span(line) for line in operator_summary(report)])}"


def _row(case: ReportedOutcome, with_environment: bool) -> str:
    verdict, ratio, interval, *values = outcome_cells(case)
    if case.unit not in SCALED_UNITS:
        values = [code_span(value, in_table=True) for value in values]  # The unit is the user's text.
    notes = "<br>".join(code_span(note, in_table=True) for note in outcome_notes(case))
    return table_row(
        verdict, ratio, interval, *values, code_span(title_of(case, with_environment), in_table=True), notes
    )


def _list(lines: list[str]) -> str:
    more = [f"{len(lines) - _MAX_LINES_IN_A_LIST} more are in the JSON report"] * (len(lines) > _MAX_LINES_IN_A_LIST)
    return "\n".join(f"- {line}" for line in [*lines[:_MAX_LINES_IN_A_LIST], *more])


def table_row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def code_span(text: str, in_table: bool = False) -> str:
    """A code span, in which nothing becomes a link, a mention or HTML."""
    line = one_line(text).replace("|", "\\|" if in_table else "|")
    return f"{_fence(line, 1)} {line} {_fence(line, 1)}" if line else ""


def _fence(text: str, least_length: int) -> str:
    """Backticks that outnumber any run of them in the text."""
    return "`" * max([least_length, *(len(run) + 1 for run in re.findall("`+", text))])
