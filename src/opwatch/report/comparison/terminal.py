"""A comparison as text for a terminal."""

from collections.abc import Sequence

from tabulate import tabulate

from ...model.comparison_report import Circumstances, ComparisonReport
from ...system.text import first_few
from ..numbers import OUTCOME_HEADERS, outcome_cells, outcome_notes
from .content import SHORT_REPORT, coverage_lines, deserves_command, spans_environments, table_of, title_of
from .heading import advice, facts, headline, summary
from .own_work import OPERATOR_HEADERS, operator_rows, operator_summary


def as_text(report: ComparisonReport, all_rows: bool = False, sort_by_name: bool = False, flag: str = "") -> str:
    """`flag` is the option that turns `all_rows` on."""
    table, with_environment = table_of(report, all_rows), spans_environments(report)
    rows = sorted(table.rows, key=lambda row: row.name) if sort_by_name else table.rows
    cells = [[*outcome_cells(row), "\n".join([title_of(row, with_environment), *outcome_notes(row)])] for row in rows]
    commands = [row.command for row in table.rows if deserves_command(row, report)]
    shown = commands if all_rows else first_few(commands, SHORT_REPORT, "# and {} more")
    hint = [f"{flag} lists every case."] if flag and table.hides_cases else []
    operators = operator_rows(report, all_rows)
    parts = [
        "\n".join([headline(report), *advice(report), *report.errors]),
        facts_text((report.base, report.head), report.setups),
        "\n  ".join(["By operator:", *table.by_operator]) if table.by_operator else "",
        tabulate(cells, [*OUTCOME_HEADERS, "case"], disable_numparse=True) if rows else "",
        "\n".join([*table.group_lines, *hint]),
        tabulate(operators, OPERATOR_HEADERS, disable_numparse=True) if operators else "",
        "\n".join(operator_summary(report)),
        "\n".join(coverage_lines(report)),
        "\n  ".join(["To reproduce:", *shown]) if shown else "",
        summary(report),
    ]
    return "\n\n".join(filter(None, parts))


def facts_text(labels: tuple[str, str], setups: Sequence[Circumstances]) -> str:
    rows = [(f"{title}:", value) for title, value in facts(labels, setups)]
    return tabulate(rows, tablefmt="plain", disable_numparse=True)
