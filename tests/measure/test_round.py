"""A round favours neither side."""

from types import SimpleNamespace

import pytest

from opwatch.measure.pair import RoundOptions
from opwatch.measure.round import Round
from opwatch.model.verdict import Side


@pytest.mark.parametrize("first", Side)
@pytest.mark.parametrize(("device", "shares_process"), [("cuda", True), ("cpu", False)])
def test_sides_that_are_set_up_one_after_the_other_take_turns_at_going_first(first, device, shares_process):
    opened = []
    workers = tuple(SimpleNamespace(open=lambda case, watch, side=side: opened.append(side)) for side in Side)
    case = SimpleNamespace(device=device, shares_process=shares_process)
    Round(workers, (case, case), RoundOptions(first, cpu=None, target_error=0.01, max_seconds=1)).open()
    assert opened == [first, first.other]
