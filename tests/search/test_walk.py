"""How `hunt` uses the diffs of a history, and how it spends a short budget, in a simulated lab."""

import json
import random
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulation.projects import memory_lab, stepping

from opwatch.commands.hunt import hunt
from opwatch.contract.messages import Status
from opwatch.model.footprint import CodeList
from opwatch.model.measurement import Failure
from opwatch.model.selection import Selection
from opwatch.search.positions.walk import Stretch, choose_visits

A, B = "ops.time_a", "ops.time_b"


def lab_with_diffs(folder, names, true_value, edits, revisions=1000, **options):
    """Each case runs a function of its own name, and `shared`. `edits` is {function: positions that edit it}."""

    def files(position):
        versions = {name: sum(at <= position for at in positions) for name, positions in edits.items()}
        return {"src/chainer/lib.py": "".join(f"def {name}(): return {n}\n" for name, n in versions.items()).encode()}

    def code_of(case):
        return CodeList(functions={"chainer/lib.py": {case.name.removeprefix("ops."), "shared"}}, names=set())

    lab = memory_lab(folder, names, true_value, revisions, code_of=code_of, **options)
    lab.history.files = files
    return lab


def run(lab, expect=0, **options):
    path = lab.project.results_dir.parent / "report.json"
    assert hunt(lab, f"r0..r{len(lab.history.commits) - 1}", Selection(), 1.1, json_file=path, **options) == expect
    report = json.loads(path.read_text())
    return report, {(s["kind"], s["commit"], c["name"], c["undone_by"]) for s in report["steps"] for c in s["cases"]}


def test_a_regression_that_lasts_for_one_commit_is_found(tmp_path):
    edits = {"time_a": [100, 101, 700], "time_b": [90, 110]}
    report, steps = run(lab_with_diffs(tmp_path, [A, B], stepping({A: {100: 2, 101: 0.5}}), edits))
    assert steps == {("commit", "r100", A, "r101"), ("commit", "r101", A, None)}
    assert report["builds"] <= 17 + 4


def test_code_that_exists_only_between_two_points_is_watched_too(tmp_path):
    def files(position):
        helper = f"def helper(): return {int(103 <= position < 105)}" if 100 <= position < 110 else ""
        caller = f"def time_a(): return {'helper()' if helper else 0}"
        return {"chainer/lib.py": caller.encode(), "chainer/new.py": helper.encode()}

    lab = lab_with_diffs(tmp_path, [A], stepping({A: {103: 2, 105: 0.5}}), {})
    lab.history.files = files
    assert run(lab)[1] == {("commit", "r103", A, "r105"), ("commit", "r105", A, None)}


def test_the_survey_alone_misses_it(tmp_path):
    lab = lab_with_diffs(tmp_path, [A], stepping({A: {100: 2, 101: 0.5}}), {"time_a": [100, 101]})
    report, steps = run(lab, sweep_only=True)
    assert (steps, report["builds"]) == (set(), 17)


def test_a_lasting_step_costs_two_builds(tmp_path):
    report, steps = run(lab_with_diffs(tmp_path, [A], stepping({A: {333: 1.5}}), {"time_a": [333]}))
    assert (steps, report["builds"]) == ({("commit", "r333", A, None)}, 17 + 2)


@pytest.mark.parametrize("true_steps", [{340: 2}, {333: 2, 340: 2}, {333: 2, 340: 0.25}])
def test_a_commit_whose_diff_points_elsewhere_is_still_blamed(tmp_path, true_steps):
    _, steps = run(lab_with_diffs(tmp_path, [A], stepping({A: true_steps}), {"time_a": [320, 333, 360]}))
    assert {step[:2] for step in steps} == {("commit", f"r{position}") for position in true_steps}


def test_a_visit_steps_around_commits_that_fail(tmp_path):
    slow = stepping({A: {100: 2, 110: 0.5}})

    def true_value(position, case):
        return Failure(Status.FAILED, "typo") if position in (108, 104) else slow(position, case)

    _, steps = run(lab_with_diffs(tmp_path, [A], true_value, {"time_a": [100, 110]}, unbuildable={109}))
    assert ("commit", "r100", A) in {step[:3] for step in steps}


def test_a_step_soon_after_an_operator_is_added_is_found(tmp_path):
    fast = stepping({B: {105: 0.2}})

    def true_value(position, case):
        return (
            Failure(Status.SKIPPED, "no such function") if case.name == B and position < 100 else fast(position, case)
        )

    _, steps = run(lab_with_diffs(tmp_path, [A, B], true_value, {"time_b": [100, 105]}))
    assert steps == {("commit", "r105", B, None)}


def test_a_few_cases_watch_shared_code_and_a_lasting_step_there_lists_them_all(tmp_path):
    names = [f"ops.time_{number}" for number in range(60)]
    true_value = stepping({name: {20: 2, 22: 0.5, 70: 1.5} for name in names})
    lab = lab_with_diffs(tmp_path, names, true_value, {"shared": [10, 20, 22, 70, 80]}, revisions=101)
    report, _ = run(lab, points=3)
    assert {step["commit"]: len(step["cases"]) for step in report["steps"]} == {"r20": 3, "r22": 3, "r70": 60}


@pytest.mark.parametrize("seed", range(5))
def test_every_planted_step_is_found_among_harmless_edits(tmp_path, seed):
    chance = random.Random(seed)
    names = [f"ops.time_{letter}" for letter in "abcd"]
    edits = {name.removeprefix("ops."): chance.sample(range(1, 200), 12) for name in names}
    planted = {name: {at: chance.choice([0.5, 2]) for at in edits[name.removeprefix("ops.")][:4]} for name in names}
    _, steps = run(lab_with_diffs(tmp_path, names, stepping(planted), edits, revisions=200), points=4)
    assert {step[:3] for step in steps} == {("commit", f"r{at}", name) for name in names for at in planted[name]}


def test_a_short_budget_reaches_the_newest_commits_and_does_not_pass_for_finished(tmp_path):
    names = [f"ops.time_{number}" for number in range(100)]
    lab = memory_lab(tmp_path, names, stepping({names[0]: {990: 3}}), revisions=1000)
    report, steps = run(lab, time_budget=40)
    assert report["finished"] is False
    assert [(name, int(commit[1:]) >= 990) for _, commit, name, _ in steps] == [(names[0], True)]


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 3)), max_size=7))
def test_visits_serve_every_stretch_and_are_as_few_as_can_be(spans):
    stretches = [Stretch(str(number), start, start + length) for number, (start, length) in enumerate(spans)]
    visits = choose_visits(stretches)
    assert sorted(one for at, served in visits.items() for one in served if one.start <= at <= one.end) == stretches
    for fewer in combinations(range(12), len(visits) - 1) if visits else ():
        assert not all(any(one.start <= at <= one.end for at in fewer) for one in stretches)


def test_short_budgets_one_after_another_finish_the_search(tmp_path):
    names = [f"ops.time_{number}" for number in range(100)]
    lab = memory_lab(tmp_path, names, stepping({names[0]: {490: 3, 510: 1 / 3, 990: 2}}), revisions=1000)
    for _ in range(16):
        report, steps = run(lab, time_budget=40, allow_incomplete=True)
        if report["finished"]:
            break
    assert (report["finished"], {commit for _, commit, *_ in steps}) == (True, {"r490", "r510", "r990"})
