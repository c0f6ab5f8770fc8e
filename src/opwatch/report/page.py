"""A comparison as one self-contained page, for a CI artifact."""

import math
from collections.abc import Sequence
from html import escape

from ..site.assemble import page
from ..verdict import SAME, SKIPPED
from .comparison import CHANGED, Report, Row, cells, profile_lines, summary

_HEADER = "".join(f"<th>{name}</th>" for name in ("verdict", "ratio", "interval", "base", "head", "", "case"))


def _interval_bar(row: Row) -> str:
    """The interval on a log axis from half to double, with 1 in the middle."""
    if row["interval"] is None:
        return ""
    low, high = (50 + 48 * max(-1, min(1, math.log2(end))) for end in row["interval"])
    return (
        '<svg width="100" height="14" aria-hidden="true"><path class="axis" d="M50 0V14"/>'
        f'<path class="interval" d="M{low:.1f} 7H{high + 0.1:.1f}"/></svg>'
    )


def _table(rows: Sequence[Row]) -> str:
    lines = []
    for row in rows:
        notes = [row["reason"]] if row["reason"] else profile_lines(row.get("profile", []))
        case = escape(row["name"]) + "".join(f'<div class="dim">{escape(note)}</div>' for note in notes)
        if row["verdict"] in CHANGED:
            case += f"<details><summary>reproduce</summary><pre>{escape(row['command'])}</pre></details>"
        numbers = "".join(f'<td class="number">{escape(cell)}</td>' for cell in cells(row))
        lines.append(
            f'<tr class="{row["verdict"]}">{numbers}<td>{_interval_bar(row)}</td><td class="name">{case}</td></tr>'
        )
    return f'<div class="scroll"><table><tr>{_HEADER}</tr>{"".join(lines)}</table></div>' if lines else ""


def as_html(report: Report) -> str:
    rows = report["cases"]
    body = "".join(f"<p>{escape(line)}</p>" for line in [summary(report), *report["complaints"]])
    body += _table([row for row in rows if row["verdict"] not in (SAME, SKIPPED)])
    for verdict in (SAME, SKIPPED):
        if group := [row for row in rows if row["verdict"] == verdict]:
            body += f"<details><summary>{len(group)} {verdict}</summary>{_table(group)}</details>"
    return page(f"{report['base']} to {report['head']}", body)
