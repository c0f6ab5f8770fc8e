"""Histories with failures, gaps, new and lost cases, partial recoveries, edits, and several setups."""

from hypothesis import strategies as st
from made_up_results import FAILED, OLD_VERSION, SKIPPED, MadeUp, operator

REVISIONS = 10
OPERATORS = [operator("a"), operator("b"), operator("c", "other")]
SETUPS = [("one", "py-threads1"), ("one", "py-threads2"), ("two", "py-threads1")]
_levels = st.sampled_from([100, 170, 1000, 50])
_stretches = st.tuples(
    st.one_of(_levels, _levels, st.sampled_from([None, FAILED, SKIPPED, OLD_VERSION])), st.integers(1, 4)
)
_series = st.lists(_stretches, min_size=3, max_size=6).map(
    lambda stretches: [point for point, length in stretches for _ in range(length)][:REVISIONS]
)


def histories():
    """For each setup, a series for each operator. One point is sure to have a value."""
    setups = st.lists(st.lists(_series, min_size=3, max_size=3), min_size=1, max_size=3)
    return setups.map(lambda own: [[[100, *own[0][0][1:]], *own[0][1:]], *own[1:]])


def published(folder, history):
    made = MadeUp(folder, OPERATORS, REVISIONS)
    for setup, series in zip(SETUPS, history, strict=False):
        made.store(*series, setup=setup)
    return made.publish()
