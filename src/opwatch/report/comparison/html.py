"""A comparison as one self-contained page, for a CI artifact."""

import math

from ...model.comparison_report import ComparisonReport
from ...model.verdict import Verdict
from ..numbers import OUTCOME_HEADERS, outcome_cells, outcome_notes
from ..pages import render
from .content import summary

_FOLDED_VERDICTS = (Verdict.SAME, Verdict.SKIPPED)


def as_html(report: ComparisonReport) -> str:
    return render(
        "comparison.html",
        title=f"{report.base} to {report.head}",
        lines=[summary(report), *report.import_errors],
        findings=[one for one in report.cases if one.verdict not in _FOLDED_VERDICTS],
        folded={verdict: [one for one in report.cases if one.verdict == verdict] for verdict in _FOLDED_VERDICTS},
        headers=OUTCOME_HEADERS,
        cells=outcome_cells,
        notes=outcome_notes,
        bar=_interval_bar,
    )


def _interval_bar(interval: tuple[float, float]) -> str:
    """An SVG path for the interval, on a log axis from half to double that is 100 units wide."""
    low, high = (50 + 48 * max(-1, min(1, math.log2(end))) for end in interval)
    return f"M{low:.1f} 7H{high + 0.1:.1f}"
