"""How a report says which variants of an operator moved."""

from itertools import product

import pytest

from opwatch.model.comparison_report import ComparisonReport, ReportedOutcome
from opwatch.report.comparison.by_operator import operator_lines


def line_when(is_slower):
    cases = [
        ReportedOutcome(
            name=f"f.Op.time_{direction}_variant('{shape} {dtype} {layout}', 'cpu')",
            operator="op",
            pass_=direction,
            metric="time",
            dtype=dtype,
            layout=layout,
            mode="train",
            verdict="slower" if (moved := is_slower({shape, dtype, layout, direction})) else "same",
            ratio=2 if moved else 1,
            interval=(0.9, 2.1),
            unit="seconds",
            version="",
            factor=1.1,
            command="",
        )
        for shape, dtype, layout, direction in product(
            ["3", "9x9"], ["float32", "bfloat16", "int64"], ["contiguous", "strided"], ["forward", "backward"]
        )
    ]
    report = ComparisonReport(base="a", head="b", factor=1.1, seconds=1, exit_code=0, import_errors=(), cases=cases)
    [line] = operator_lines(report.concluded())
    return line


@pytest.mark.parametrize(
    ("is_slower", "ending"),
    [
        (lambda traits: True, "up to 2.00x slower in 24 of 24"),
        (lambda traits: {"bfloat16", "strided"} <= traits, "in 4 of 24: only bfloat16, strided"),
        (lambda traits: {"3", "backward"} <= traits, "in 6 of 24: only backward, 3"),
        (lambda traits: "float32" not in traits, "in 16 of 24: only bfloat16 or int64"),
    ],
)
def test_a_line_names_what_sets_the_moved_cases_apart(is_slower, ending):
    assert line_when(is_slower).endswith(ending)
