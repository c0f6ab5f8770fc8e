"""What one part of the check has found."""

import re
from collections.abc import Iterable, Sequence

from opwatch.model.base import Record
from opwatch.report.comparison.markdown import code_span, table_row


class PartResult(Record):
    holds: bool
    # One line, for the table at the top of the report.
    summary: str
    # In Markdown.
    details: str = ""
    # When, on what, and for how long it ran.
    setting: str = ""
    seconds: float = 0.0


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = [table_row(*map(_as_text, row)) for row in rows]
    return "\n".join([table_row(*headers), table_row(*["---"] * len(headers)), *body]) if body else ""


def _as_text(cell: str) -> str:
    """Only a cell that Markdown could misread gets a code span, so that the report reads well as it is."""
    return cell if re.fullmatch(r"[\w .,;%()+='-]*", cell) else code_span(cell, in_table=True)
