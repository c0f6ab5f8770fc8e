"""A comparison as one self-contained page, for a CI artifact."""

import math
from collections import defaultdict

from ...model.comparison_report import ComparisonReport
from ..flame_graph import drawn_boxes
from ..numbers import OUTCOME_HEADERS, outcome_cells, outcome_notes, verdict_in_words
from ..pages import render
from .content import coverage_lines, deserves_command, spans_environments, table_of
from .heading import advice, facts, headline, summary
from .own_work import OPERATOR_HEADERS, operator_rows, operator_summary


def as_html(report: ComparisonReport, all_rows: bool = False) -> str:
    """The cases that other forms leave out are here too, folded away."""
    table = table_of(report, all_rows)
    in_table = set(map(id, table.rows))
    folded = defaultdict(list)
    for case in report.cases:
        if id(case) not in in_table:
            folded[case.verdict].append(case)
    return render(
        "comparison.html",
        title=headline(report),
        advice=[*advice(report), *report.errors],
        facts=facts((report.base, report.head), report.setups),
        summary=summary(report),
        by_operator=table.by_operator,
        rows=table.rows,
        group_lines=[*table.group_lines, *operator_summary(report), *coverage_lines(report)],
        operator_headers=OPERATOR_HEADERS,
        operator_rows=operator_rows(report, all_rows),
        folded=folded,
        with_environment=spans_environments(report),
        headers=OUTCOME_HEADERS,
        cells=lambda outcome: [verdict_in_words(outcome), *outcome_cells(outcome)[1:]],
        notes=outcome_notes,
        deserves_command=lambda case: deserves_command(case, report),
        bar=_interval_bar,
        boxes=drawn_boxes,
        has_flame_graphs=any(case.flame_graph for case in report.cases),
    )


def _interval_bar(interval: tuple[float, float]) -> str:
    """An SVG path for the interval, on a log axis from half to double that is 100 units wide."""
    low, high = (50 + 48 * max(-1, min(1, math.log2(end))) for end in interval)
    return f"M{low:.1f} 7H{high + 0.1:.1f}"
