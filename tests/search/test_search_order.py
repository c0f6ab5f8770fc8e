"""In which order `hunt` works, and how much it measures on the way, in a simulated lab."""

import contextlib
import random
from collections import Counter

import pytest
from simulation.pair import Noise
from simulation.projects import stepping
from test_narrowing import History, outcome
from test_walk import A, B, lab_with_diffs, run

from opwatch.labs.protocol import open_store
from opwatch.model.question import Purpose
from opwatch.search.positions.agenda import Standing
from opwatch.search.positions.narrowing import Narrowing
from opwatch.search.positions.survey import survey
from opwatch.search.positions.walk import Walk
from opwatch.system.errors import OutOfTime

C = "ops.time_c"


class Watched(History):
    """Keeps the questions and the commits that are named, and runs out of time after `budget` comparisons."""

    def __init__(self, steps, budget=None, **options):
        super().__init__(steps, **options)
        self.budget, self.asked, self.named = budget, [], []
        self.narrowing = Narrowing(self.compare)
        self.narrowing.on_commit = lambda span, outcomes: self.named.append(span.new)

    def compare(self, purpose, old, new, names):
        if len(self.asked) == self.budget:
            raise OutOfTime
        self.asked.append((purpose, old, new))
        return super().compare(purpose, old, new, names)

    def search(self, points):
        with contextlib.suppress(OutOfTime):
            survey(self.narrowing, 0, 256, self.steps, points)
            self.narrowing.run()
        return Counter(purpose for purpose, *_ in self.asked)


@pytest.mark.parametrize("seed", range(5))
def test_any_budget_goes_to_the_largest_changes_one_at_a_time(seed):
    sizes = dict(zip(random.Random(seed).sample(range(1, 257), 5), [1 / 90, 6, 5, 1.5, 1.1], strict=True))
    counts = []
    for budget in range(0, 70, 3):
        history = Watched({f"case {at}": {at: ratio} for at, ratio in sizes.items()}, budget)
        history.search(points=2)
        assert history.named == list(sizes)[: len(history.named)]
        counts.append(len(history.named))
    assert set(counts) == set(range(6))


def test_a_small_change_waits_for_the_survey_and_a_larger_one_that_is_found_later_does_not():
    history = Watched({"first": {10: 1.5}, "small": {70: 1.1}, "large": {140: 4}, "largest": {250: 9}})
    history.search(points=5)
    assert history.named == [10, 140, 250, 70]
    order = [new for purpose, _, new in history.asked if purpose in (Purpose.PROBE, Purpose.CONFIRM)]
    assert order == [64, 10, 128, 192, 140, 256, 250, 70]


def test_a_large_change_needs_one_full_comparison_and_smaller_ones_at_its_commit_need_no_bisection():
    history = Watched({"large": {77: 4}, "small": {77: 1.1}}, unbuilt={64})
    # The diffs of another part of the range say nothing about this one.
    history.narrowing.candidates["small"].add(300)
    counts = history.search(points=2)
    assert (history.named, counts[Purpose.CONFIRM], counts[Purpose.NARROW]) == ([77, 77], 2, 0)


@pytest.mark.parametrize("wrong", [0.2, 1, 4])
def test_rough_looks_that_mislead_lose_no_step_and_blame_no_other_commit(wrong):
    history = History({"a": {77: 4}})

    def compare(purpose, old, new, names):
        if purpose == Purpose.TRY and new - old == 32:
            return {"a": outcome("a", "unsure", wrong)}
        return history.compare(purpose, old, new, names)

    narrowing = Narrowing(compare)
    survey(narrowing, 0, 256, ["a"], 2)
    narrowing.run()
    assert (list(narrowing.steps()), narrowing.doubts()) == ([("commit", 76, 77)], {})


def test_a_large_change_that_time_left_unconfirmed_is_undecided_and_no_step():
    history = Watched({"a": {77: 4}}, budget=3)
    history.search(points=2)
    assert (history.narrowing.steps(), list(history.narrowing.doubts())) == ({}, [(64, 128, "a")])


@pytest.mark.parametrize(
    ("steps", "candidates"), [({77: 4}, {200}), ({77: 4, 200: 1.1}, {200}), ({77: 1.15, 200: 1.15}, set())]
)
def test_a_large_change_that_guesses_leave_unexplained_is_reported_whenever_time_ends(steps, candidates):
    for budget in range(2, 5):
        history = Watched({"a": steps}, budget=budget)
        history.narrowing.candidates["a"] |= candidates
        history.search(points=2)
        spans = [*(span[1:] for span in history.narrowing.steps()), *(key[:2] for key in history.narrowing.doubts())]
        assert any(old < 77 <= new for old, new in spans), budget


def test_a_creep_that_is_seen_again_is_one_step():
    history = Watched({"a": dict.fromkeys(range(1, 257), 1.004)})
    history.search(points=2)
    history.narrowing.add(40, 90, history.compare(Purpose.VISIT, 40, 90, ["a"]), Standing.SUSPECTED)
    history.narrowing.run()
    assert list(history.narrowing.steps()) == [("creep", 0, 256)]


def test_each_visit_is_one_comparison_and_a_case_with_one_edit_needs_none():
    history = Watched({"a": {}, "b": {}, "once": {}})
    Walk(history.narrowing, 0, 99, {"a": [10, 20, 30, 40], "b": [10, 35], "once": [50]}, ()).run({})
    assert [ends for _, *ends in history.asked] == [[0, 19], [19, 29], [29, 39], [39, 99]]


def test_the_walk_finds_the_start_of_a_change_whose_diff_points_elsewhere():
    history = Watched({"a": {22: 2, 40: 0.5}, "b": {}})
    surveyed = history.compare(Purpose.PROBE, 0, 99, history.steps)
    Walk(history.narrowing, 0, 99, {"a": [10, 40], "b": [10, 20, 30, 40]}, ()).run(surveyed)
    assert history.named == [40, 22]


def test_a_budget_too_short_for_the_walk_names_the_largest_commits(tmp_path):
    true_value, edits = stepping({A: {20: 4}, B: {90: 1.3}, C: {150: 1 / 20}}), {"shared": range(5, 200, 5)}
    counts = set()
    for budget in range(3, 31, 3):
        (folder := tmp_path / str(budget)).mkdir()
        lab = lab_with_diffs(folder, [A, B, C], true_value, edits, 200, noise=Noise(0.01, 0.01))
        report, _ = run(lab, points=2, time_budget=budget, allow_incomplete=True)
        assert report["finished"] is False
        named = [step["commit"] for step in report["steps"] if step["kind"] == "commit"]
        assert named == ["r150", "r20", "r90"][: len(named)]
        counts.add(len(named))
    assert counts >= {1, 2, 3}


def test_a_commit_is_stored_and_said_before_the_search_goes_on(tmp_path, capsys):
    def true_value(position, case):
        if position == 16:
            raise SystemExit
        return stepping({A: {3: 4}})(position, case)

    with pytest.raises(SystemExit):
        run(lab := lab_with_diffs(tmp_path, [A], true_value, {}, 17), points=3)
    assert [step.commit for step in open_store(lab).step_log().steps] == ["r3"]
    assert "Found r3 in 1 case: Change 3\n" in capsys.readouterr().err
