"""Which runs of a whole script a round believes."""

import math
import time
from unittest.mock import Mock

import pytest

from opwatch.contract.messages import Pausable, Proposal
from opwatch.measure.pair import RoundOptions
from opwatch.measure.runs import Runs
from opwatch.model.verdict import Side

ONE_THREAD = Pausable(uses_threads=False, peak_bytes=1)


def measure(head_alone=1.1, interleaved=(1.0, 1.02), head=ONE_THREAD, lean=None, later_plain=None):
    workers = [Mock(deadline=math.inf, **{"_receive.return_value": one}) for one in interleaved]
    for worker, alone in zip(workers, (1.0, head_alone), strict=True):
        worker.turn.return_value = later_plain or alone
        worker.replies_within.side_effect = [False, True]
    proposals = [Proposal(1.0, None, 1, pausable=ONE_THREAD), Proposal(head_alone, None, 1, pausable=head)]
    options = RoundOptions(Side.BASE, cpu=0, target_error=0.01, max_seconds=0, lean=lean, sets_up_together=True)
    return math.exp(Runs(workers, proposals, options, time.perf_counter()).time().log_ratio), workers


@pytest.mark.parametrize(("uses_threads", "cpu"), [(False, 0), (True, None)])
def test_interleaved_runs_replace_the_first_pair_and_are_pinned_unless_a_side_has_threads(uses_threads, cpu):
    ratio, workers = measure(head=Pausable(uses_threads, 1))
    assert ratio == pytest.approx(1.02)
    for worker in workers:
        worker.start_running_with_pauses.assert_called_once_with(cpu)


def test_one_wild_pair_does_not_outweigh_the_rounds_before_it():
    assert measure(head_alone=1.7, lean=0.0, later_plain=1.0)[0] == pytest.approx(1.02)


def test_only_one_side_runs_at_a_time_until_one_has_ended():
    base, head = ([name for name, *_ in one.method_calls if name in ("pause", "resume")] for one in measure()[1])
    assert base == ["pause", "resume", "pause", "resume"]
    assert head == ["pause", "resume", "pause", "resume", "resume"]


@pytest.mark.parametrize(
    "doubt",
    [
        {"head": None},
        {"head": Pausable(False, peak_bytes=2**60)},
        {"head_alone": 1.51},
        {"lean": -0.5},
        {"interleaved": (1.0, "the port is taken")},
        {"interleaved": (0.7, 0.7)},
        {"interleaved": (0.85, 0.85)},
    ],
    ids=["sleeps", "too large", "plain change", "plain so far", "failed", "both cut", "head cut"],
)
def test_the_plain_runs_decide_in_any_doubt(doubt):
    assert measure(**doubt)[0] == pytest.approx(doubt.get("head_alone", 1.1))
