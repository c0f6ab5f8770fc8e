"""The sums from which a page gets the paired ratio of any two revisions."""

import math
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from opwatch.report.site.paired_levels import PairedLevels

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
            (log_a, variance_a, tree_a, branch_a), (log_b, variance_b, tree_b, branch_b) = paired.levels[
                [base, head], 0
            ]
            found = paired.others[head].get(base, {}).get(0)
            if not found and tree_a == tree_b:
                found = log_b - log_a, math.sqrt(variance_b + variance_a * (-1 if branch_a == branch_b else 1))
            was_compared = (base, head) in compared or (head, base) in compared
            assert found or not was_compared
            if found:
                assert abs(found[0] - (logs[head] - logs[base])) < 1e-4
                assert abs(found[1] - ERROR) < 1e-4 if was_compared else found[1] > 1.4 * ERROR
