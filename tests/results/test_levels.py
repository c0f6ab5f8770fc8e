"""The level line, for any ratios between any revisions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from opwatch.results.levels import LINK, derive_levels

REVISIONS, SERIES = 6, 3
POSITIONS, COLUMNS = st.integers(0, REVISIONS - 1), st.integers(0, SERIES - 1)


@given(
    ends=st.lists(st.tuples(POSITIONS, POSITIONS, COLUMNS).filter(lambda one: one[0] != one[1]), min_size=1),
    slowness=st.dictionaries(st.tuples(POSITIONS, COLUMNS), st.sampled_from([1, 1.01, 3])),
    seed=st.integers(0, 99),
)
def test_every_true_ratio_holds_on_the_line_and_other_points_stay(ends, slowness, seed):
    true = np.random.default_rng(seed).choice([1.0, 2.0, 7.0], (REVISIONS, SERIES)) * [1, -1, 1e-6]
    stored, is_linked = np.full(true.shape, np.nan), np.zeros(true.shape, bool)
    for place, multiple in slowness.items():
        stored[place] = true[place] * multiple
    links = []
    for base, head, column in ends:
        ratio = true[head, column] / true[base, column]
        links.append((base, head, column, ratio, ratio, ratio, true[base, column] / 2, True, ratio == 1))
        is_linked[[base, head], column] = True
    levels = derive_levels(stored, np.array(links, LINK), np.zeros(SERIES, bool))
    multiples = levels.values / true
    assert np.array_equal(levels.values[~is_linked], stored[~is_linked], equal_nan=True)
    for base, head, column in ends:
        assert np.isclose(multiples[base, column], multiples[head, column])
        wanted = [0.5] if levels.loose_group[head, column] >= 0 else list(slowness.values())
        assert np.isclose(multiples[head, column], wanted).any()
