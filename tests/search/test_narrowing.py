"""The search, on made-up histories whose steps are known."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opwatch.model.question import Purpose
from opwatch.model.steps import Step, mark_undone
from opwatch.model.verdict import Outcome
from opwatch.results.steps import StepLog
from opwatch.search.positions.narrowing import Narrowing
from opwatch.search.positions.questions import changed
from opwatch.search.positions.survey import survey
from opwatch.system.errors import OutOfTime

FACTOR = 1.03


def outcome(name, verdict, ratio=None, reason=None):
    interval = ratio and (ratio / 1.01, ratio * 1.01)
    facts = {"metric": "time", "unit": "seconds", "version": "v", "factor": FACTOR}
    return Outcome(name=name, verdict=verdict, ratio=ratio, interval=interval, reason=reason, **facts)


class History:
    def __init__(self, steps, unbuilt=(), fails=None):
        """`steps` is {case: {position: ratio}}, and `fails(case, position)` gives a reason or None."""
        self.steps, self.unbuilt, self.fails = steps, set(unbuilt), fails or (lambda name, position: None)
        self.built = set()

    def compare(self, purpose, old, new, names):
        self.built |= {old, new}
        return {} if self.unbuilt & {old, new} else {name: self._outcome(name, old, new) for name in names}

    def _outcome(self, name, old, new):
        for position, verdict in ((old, "skipped"), (new, "broken")):
            if reason := self.fails(name, position):
                return outcome(name, verdict, reason=reason)
        ratio = math.prod(r for position, r in self.steps[name].items() if old < position <= new)
        verdict = "slower" if ratio > FACTOR else "faster" if ratio < 1 / FACTOR else "same"
        return outcome(name, verdict, ratio)

    def bisect(self, last):
        narrowing = Narrowing(self.compare)
        narrowing.add(0, last, changed(self.compare("check", 0, last, self.steps)))
        narrowing.run()
        return {key: set(cases) for key, cases in narrowing.steps().items()}

    def hunt(self, count):
        narrowing = Narrowing(self.compare)
        survey(narrowing, 0, count - 1, self.steps, 17)
        narrowing.run()
        return {key: set(cases) for key, cases in narrowing.steps().items()}


def test_cases_share_builds_and_split_where_other_commits_are_to_blame():
    history = History({"a": {300: 2}, "b": {300: 1.1}, "c": {700: 0.5}, "d": {}, "e": {10: 1.2, 900: 1.2}})
    assert history.bisect(1000) == {
        ("commit", 299, 300): {"a", "b"},
        ("commit", 699, 700): {"c"},
        ("commit", 9, 10): {"e"},
        ("commit", 899, 900): {"e"},
    }
    assert len(history.built) <= 4 * 10


def test_a_culprit_among_broken_commits_is_a_range():
    assert History({"a": {50: 2}}, unbuilt=range(45, 53)).bisect(100) == {("range", 44, 53): {"a"}}


@pytest.mark.parametrize("each", [1.002, 1.01, 1.02, 1.029, 1 / 1.01])
def test_creep_is_not_pinned_on_a_commit(each):
    ((kind, old, new),) = History({"a": dict.fromkeys(range(31, 71), each)}).bisect(100)
    assert kind == "creep"
    assert min(new, 70) - max(old, 30) >= 30


@pytest.mark.parametrize("beside", [49, 51])
def test_a_confirmed_commit_gives_way_to_a_creep_only_if_more_than_the_factor_is_left(beside):
    assert History({"a": {50: 1.05, beside: 1.02}}).bisect(100) == {("commit", 49, 50): {"a"}}
    ((kind, _, _),) = History({"a": {**dict.fromkeys(range(40, 60), 1.02), beside: 1.05}}).bisect(100)
    assert kind == "creep"


def test_a_step_is_told_from_the_creep_beside_it():
    steps = History({"a": {**dict.fromkeys(range(1, 40), 1.005), 80: 2}}).bisect(100)
    assert sorted(kind for kind, _, _ in steps) == ["commit", "creep"]
    assert ("commit", 79, 80) in steps


def test_the_commit_that_broke_a_case_is_not_one_that_failed_in_another_way():
    history = History({"a": {}}, fails=lambda name, at: "wrong answer" if at >= 70 else "typo" if at == 50 else None)
    assert history.bisect(100) == {("commit", 69, 70): {"a"}}


@given(
    st.lists(st.integers(2, 850), min_size=3, max_size=3, unique=True),
    st.integers(100, 149),
    st.randoms(use_true_random=True),
)
def test_a_hunt_names_every_step_of_a_thousand_commits_in_few_builds(culprits, lasts, chance):
    a, b, c = culprits
    spared = {0, 999, *(p - back for p in (a, b, c, c + lasts) for back in (0, 1))}
    broken = [position for position in chance.sample(range(1000), 50) if position not in spared]
    unimportable = set(broken[25:])
    steps = {"a": {a: 1.1}, "b": {b: 10}, "c": {c: 2, c + lasts: 0.5}, "d": {}}
    history = History(steps, broken[:25], lambda name, at: "SyntaxError" if at in unimportable else None)
    expected = {}
    for name, own in steps.items():
        for position in own:
            expected.setdefault(("commit", position - 1, position), set()).add(name)
    assert history.hunt(1000) == expected
    assert len(history.built) <= 80


def test_the_largest_step_comes_first_and_the_rest_stay_known_as_ranges():
    history = History({"small": {20: 1.1}, "large": {80: 5}})

    def until_a_step_is_confirmed(*arguments):
        if any(kind == "commit" for kind, _, _ in narrowing.steps()):
            raise OutOfTime
        return history.compare(*arguments)

    narrowing = Narrowing(until_a_step_is_confirmed)
    narrowing.add(0, 100, history.compare("check", 0, 100, history.steps))
    with pytest.raises(OutOfTime):
        narrowing.run()
    assert {key: set(cases) for key, cases in narrowing.steps().items()} == {
        ("commit", 79, 80): {"large"},
        ("range", 0, 100): {"small"},
    }


def test_a_survey_that_runs_out_of_time_leaves_what_it_saw_to_be_narrowed():
    history = History({"early": {20: 5}, "late": {80: 5}})

    def probes_until_halfway(purpose, old, new, names):
        if purpose == Purpose.PROBE and new > 50:
            raise OutOfTime
        return history.compare(purpose, old, new, names)

    narrowing = Narrowing(probes_until_halfway)
    with pytest.raises(OutOfTime):
        survey(narrowing, 0, 99, history.steps, 17)
    narrowing.run()
    assert list(narrowing.steps()) == [("commit", 19, 20)]


def step(commit, ratio, name="a"):
    return Step.of(
        "commit", f"before {commit}", commit, "", [outcome(name, "slower" if ratio > 1 else "faster", ratio)]
    )


def test_a_step_is_undone_once_what_is_left_is_no_change():
    steps = [step("one", 4), step("other", 0.1, "b"), step("half", 0.5), step("rest", 0.52)]
    assert [one.cases[0].undone_by for one in mark_undone(steps)] == ["rest", None, None, None]


@pytest.mark.parametrize(
    ("slowdown", "later", "is_undone"), [(100, 1 / 33, False), (100, 1 / 98, True), (1.04, 0.99, False)]
)
def test_undone_means_nearly_back_and_at_least_half_gone(slowdown, later, is_undone):
    """Most of a large slowdown may be won back while the case is still three times as slow."""
    steps = mark_undone([step("one", slowdown), step("two", later)])
    assert (steps[0].cases[0].undone_by == "two") == is_undone


@pytest.mark.parametrize(
    ("ends", "third", "undone_by"),
    [("same", [], "two"), ("slower", [], None), ("slower", [step("three", 1.5)], "two"), ("faster", [], "two")],
)
def test_a_rough_undoing_gives_way_to_ends_that_no_other_step_explains(ends, third, undone_by):
    steps = [step("one", 2.85), step("two", 1 / 2.52), *third]
    rough = [
        one.with_cases(case.model_copy(update={"interval": (case.ratio / 1.2, case.ratio * 1.2)}) for case in one.cases)
        for one in steps
    ]
    assert mark_undone(rough, [outcome("a", ends, 1.13)])[0].cases[0].undone_by == undone_by


def test_the_log_keeps_the_latest_result_of_each_case(tmp_path):
    StepLog(tmp_path / "steps").add([step("one", 4), step("one", 2, "b")])
    StepLog(tmp_path / "steps").add([step("one", 3)])
    (stored,) = StepLog(tmp_path / "steps").steps
    assert {case.name: case.ratio for case in stored.cases} == {"a": 3, "b": 2}
