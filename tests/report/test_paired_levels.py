"""The sums from which a page gets the paired ratio of any two revisions."""

import math
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opwatch.model.verdict import Estimate, Verdict
from opwatch.report.site.changes import Change
from opwatch.report.site.paired_levels import PairedLevels
from opwatch.report.site.suspects import in_light_of

ERROR = 0.01
REVISIONS = 6
ends = st.tuples(st.integers(0, REVISIONS - 1), st.integers(0, REVISIONS - 1)).filter(lambda two: two[0] != two[1])


@given(st.lists(ends, min_size=1, max_size=8), st.lists(st.floats(-2, 2), min_size=REVISIONS, max_size=REVISIONS))
def test_any_comparisons_give_the_true_ratios_with_no_less_than_their_error(compared, logs):
    series = SimpleNamespace(index=0, testbed=None, column=0)

    def change(base, head):
        ratio = math.exp(logs[head] - logs[base])
        interval = ratio / math.exp(ERROR), ratio * math.exp(ERROR)
        return SimpleNamespace(series=series, after=base, commit=head, ratio=ratio, interval=interval)

    table = SimpleNamespace(revisions=range(REVISIONS), runs=[], cases=[None])
    paired = PairedLevels(table, [series], [change(*two) for two in compared], None)
    for head in range(REVISIONS):
        for base in range(head):
            found, was_compared = paired.between(base, head, 0), (base, head) in compared or (head, base) in compared
            assert found or not was_compared
            if found:
                error = math.log(found.high / found.ratio)
                assert abs(math.log(found.ratio) - (logs[head] - logs[base])) < 1e-4
                assert abs(error - ERROR) < 1e-4 if was_compared else error > 1.4 * ERROR


@pytest.mark.parametrize(
    ("paired", "is_gradual", "shown"),
    [
        (None, True, 1.3),
        ((1.25, 1.15, 1.36), True, 1.25),
        ((1.15, 0.98, 1.35), True, None),
        ((1.15, 0.98, 1.35), False, 1.3),
        ((1.02, 1.01, 1.03), False, None),
        ((0.8, 0.7, 0.9), False, None),
    ],
)
def test_a_suspect_gives_way_to_the_paired_ratio(paired, is_gradual, shown):
    series = SimpleNamespace(case=SimpleNamespace(factor=float))
    suspect = Change(series, 0, 3, None, Verdict.SLOWER, 1.3, None, is_gradual=is_gradual)
    found = in_light_of(paired and Estimate(*paired), suspect)
    assert (found and found.ratio) == shown
