"""A comparison as one self-contained page, for a CI artifact."""

import math
from collections.abc import Sequence
from html import escape

from ..check import Comparison
from ..measure.paired import Finding
from ..site.assemble import page
from ..verdict import BROKEN, FASTER, SAME, SKIPPED, SLOWER
from .comparison import cells, profile_lines, reproduce, summary, worst_first

_HEADER = "".join(f"<th>{name}</th>" for name in ("verdict", "ratio", "interval", "base", "head", "", "case"))


def _interval_bar(finding: Finding) -> str:
    """The interval on a log axis from half to double, with 1 in the middle."""
    if finding.estimate is None:
        return ""
    low, high = (50 + 48 * max(-1, min(1, math.log2(end))) for end in (finding.estimate.low, finding.estimate.high))
    return (
        '<svg width="100" height="14" aria-hidden="true"><path class="axis" d="M50 0V14"/>'
        f'<path class="interval" d="M{low:.1f} 7H{high + 0.1:.1f}"/></svg>'
    )


def _table(findings: Sequence[Finding], command: Sequence[str]) -> str:
    rows = []
    for finding in findings:
        notes = [finding.reason] if finding.reason else profile_lines(finding.profile)
        case = escape(finding.case.name) + "".join(f'<div class="dim">{escape(note)}</div>' for note in notes)
        if finding.verdict in (BROKEN, SLOWER, FASTER):
            case += (
                f"<details><summary>reproduce</summary><pre>{escape(reproduce(command, finding.case))}</pre></details>"
            )
        numbers = "".join(f'<td class="number">{escape(cell)}</td>' for cell in cells(finding))
        rows.append(
            f'<tr class="{finding.verdict}">{numbers}<td>{_interval_bar(finding)}</td><td class="name">{case}</td></tr>'
        )
    return f'<div class="scroll"><table><tr>{_HEADER}</tr>{"".join(rows)}</table></div>' if rows else ""


def as_html(comparison: Comparison, command: Sequence[str]) -> str:
    findings = worst_first(comparison.findings)
    body = "".join(f"<p>{escape(line)}</p>" for line in [summary(comparison), *comparison.complaints])
    body += _table([finding for finding in findings if finding.verdict not in (SAME, SKIPPED)], command)
    for verdict in (SAME, SKIPPED):
        if group := [finding for finding in findings if finding.verdict == verdict]:
            body += f"<details><summary>{len(group)} {verdict}</summary>{_table(group, command)}</details>"
    return page(f"{comparison.base.label} to {comparison.head.label}", body)
