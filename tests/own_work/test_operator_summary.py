"""What a report says of the share of a change that the replayed operators explain."""

from types import SimpleNamespace

import pytest

from opwatch.model.work_report import OperatorShares
from opwatch.report.comparison.own_work import operator_summary


@pytest.mark.parametrize(("share", "words"), [(1.18, "118%"), (0.05, "5%"), (-0.64, "none")])
def test_replays_that_move_the_other_way_explain_none_of_the_change(share, words):
    shares = OperatorShares(replayed_share=(0.96, 1.74), explained_share=share, added_seconds=-0.001, left_out={})
    lines = operator_summary(SimpleNamespace(operators=(), operator_shares=shares))
    assert f"They explain {words} of its change of -1.00ms." in lines
