"""What a search concludes from gaps, values without a ratio, noise and too little time."""

import json
from dataclasses import replace

import pytest
from simulation.projects import FIRST_CALL, MILLISECOND, entry, memory_lab, stepping

from opwatch.commands.bisect import bisect
from opwatch.commands.hunt import hunt
from opwatch.commands.merge import merge_reports
from opwatch.contract.messages import Status
from opwatch.model.measurement import Failure
from opwatch.model.selection import Selection
from opwatch.model.shards import Shard
from opwatch.model.verdict import Verdict
from opwatch.report.output import ReportFiles
from opwatch.system.errors import OpwatchError

A, B = "ops.time_a", "ops.time_b"
both_commands = pytest.mark.parametrize("command", [bisect, hunt])


def search(command, lab, expect=0, **options):
    last, path = f"r{len(lab.history.commits) - 1}", lab.project.results_dir.parent / "report.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    ends = ("r0", last) if command is bisect else (f"r0..{last}",)
    assert command(lab, *ends, Selection(), 1.1, json_file=path, **options) == expect
    return json.loads(path.read_text())


def found(report):
    return {(s["kind"], s["commit"], c["verdict"], c["undone_by"]) for s in report["steps"] for c in s["cases"]}


def too_noisy(lab, when, is_noisy=lambda case: True):
    """Makes the comparisons unsure for which `when` holds of the distance between their revisions."""
    compare = type(lab).compare

    def noisy(sides, selection, plan, on_finished):
        old, new = (lab.history.position(side.commit) for side in sides)
        comparison = compare(lab, sides, selection, plan)
        if when(new - old):
            comparison = comparison.with_findings(
                replace(one, verdict=Verdict.UNSURE) if is_noisy(one.case) else one for one in comparison.findings
            )
        on_finished(comparison)
        return comparison

    lab.compare = noisy


@pytest.mark.parametrize("afterwards", [1, 2])
def test_the_commit_that_mends_a_case_is_found_by_halving(tmp_path, afterwards):
    def true_value(position, case):
        if 36 <= position < 407:
            return Failure(Status.SKIPPED, "it has no such function")
        return MILLISECOND * (afterwards if position > 36 else 1)

    report = search(hunt, memory_lab(tmp_path, [A], true_value, revisions=2900))
    across = {("range", "r407", "slower", None)} if afterwards > 1 else set()
    assert found(report) == {("commit", "r36", "broken", "r407"), *across}
    # The survey and the neighbours of its two failing points, two bisections, and a few commits inside the gap.
    assert report["builds"] <= 17 + 2 * 4 + 2 * 8 + 4


def test_a_commit_that_does_not_build_is_not_taken_for_the_end_of_a_failure(tmp_path):
    def true_value(position, case):
        return Failure(Status.FAILED, "typo") if case.name == A and 20 <= position < 53 else MILLISECOND

    lab = memory_lab(tmp_path, [A, B], true_value, revisions=101, unbuildable={62})
    assert found(search(hunt, lab, points=5)) == {("commit", "r20", "broken", "r53")}


@both_commands
@pytest.mark.parametrize(
    ("before", "after", "higher_is_better", "verdict"),
    [
        (0, 50, False, "slower"),
        (2, 0, False, "faster"),
        (-3, 3, True, "faster"),
        (-300, -100, False, "slower"),
        (100, 50, True, "slower"),
    ],
)
def test_any_value_is_narrowed_to_its_commit(tmp_path, command, before, after, higher_is_better, verdict):
    benchmark = entry("ops.track_n", higher_is_better=higher_is_better)
    lab = memory_lab(tmp_path, [benchmark], lambda position, case: after if position >= 29 else before, revisions=40)
    report = search(command, lab, **({"points": 3} if command is hunt else {}))
    assert found(report) == {("commit", "r29", verdict, None)}


def test_a_count_that_returns_to_zero_is_undone(tmp_path):
    lab = memory_lab(tmp_path, ["ops.track_n"], lambda position, case: 50 * (3 <= position < 7), revisions=9)
    assert found(search(hunt, lab, points=3)) == {("commit", "r3", "slower", "r7"), ("commit", "r7", "faster", None)}


def test_a_profile_is_printed_under_its_own_case(tmp_path, capsys):
    search(bisect, memory_lab(tmp_path, [A, B], stepping({A: {1: 5}, B: {1: 2}})))
    first, profile, second = (line for line in capsys.readouterr().out.splitlines() if line.startswith("    "))
    assert (first.endswith(A), profile.endswith(f"in {A}"), second.endswith(B)) == (True, True, True)


@both_commands
def test_an_undecided_search_does_not_pass_and_running_again_settles_it(tmp_path, capsys, command):
    lab = memory_lab(tmp_path, [A], stepping({A: {2: 2}}), revisions=4)
    too_noisy(lab, lambda distance: True)
    assert [doubt["case"]["name"] for doubt in search(command, lab, expect=2)["undecided"]] == [A]
    assert "no step" not in capsys.readouterr().out
    search(command, lab, allow_incomplete=True)
    del lab.compare
    assert found(search(command, lab)) == {("commit", "r2", "slower", None)}


def test_a_first_call_passes_no_bisection_whose_other_cases_are_all_unsure(tmp_path):
    lab = memory_lab(tmp_path, [A, FIRST_CALL], stepping({}), revisions=4)
    too_noisy(lab, lambda distance: True, lambda case: case.is_timing)
    assert [doubt["case"]["name"] for doubt in search(bisect, lab, expect=2)["undecided"]] == [A]


def test_a_change_that_no_commit_confirms_stays_a_range(tmp_path):
    lab = memory_lab(tmp_path, [A], stepping({A: {6: 2}}), revisions=17)
    too_noisy(lab, lambda distance: distance == 1)
    report = search(bisect, lab)
    assert [(step["kind"], step["after"], step["commit"]) for step in report["steps"]] == [("range", "r4", "r6")]
    assert [(doubt["after"], doubt["commit"]) for doubt in report["undecided"]] == [("r5", "r6")]


def test_a_hunt_that_runs_out_of_time_does_not_pass_in_a_shard_or_merged(tmp_path, capsys):
    lab = memory_lab(tmp_path, [A], stepping({A: {90: 2}}), revisions=100)
    (tmp_path / "1.json").write_text(json.dumps(search(hunt, lab, expect=2, time_budget=3, shard=Shard(1, 1))))
    assert merge_reports([tmp_path / "1.json"], ReportFiles()) == 2
    assert "no step" not in capsys.readouterr().out


def test_a_hunt_whose_newest_revisions_do_not_build_does_not_pass(tmp_path):
    lab = memory_lab(tmp_path, [A], stepping({}), revisions=41, unbuildable=range(25, 41))
    assert search(hunt, lab, expect=2, points=3)["omissions"] == [
        "Nothing after r20 was searched, because r40 does not build."
    ]


@both_commands
def test_a_benchmark_that_always_fails_does_not_pass(tmp_path, capsys, command):
    lab = memory_lab(tmp_path, [A, B], lambda at, case: Failure(Status.FAILED, "typo") if case.name == A else 1)
    search(command, lab, expect=2)
    assert "typo" in capsys.readouterr().out


@both_commands
def test_a_case_that_never_runs_is_named(tmp_path, capsys, command):
    skipped = Failure(Status.SKIPPED, "no such device")
    report = search(command, memory_lab(tmp_path, [A, B], lambda at, case: skipped if case.name == A else 1))
    assert list(report["never_ran"]) == [A]
    assert f"{A}: {report['never_ran'][A]}" in capsys.readouterr().out
    assert "no such device" in report["never_ran"][A]


@both_commands
def test_a_search_that_ends_without_a_report_leaves_no_older_one(tmp_path, command):
    search(command, lab := memory_lab(tmp_path, [A], stepping({})))
    skipping = memory_lab(tmp_path, [A], lambda at, case: Failure(Status.SKIPPED, "no such device"))
    with pytest.raises(OpwatchError, match="No selected case runs"):
        search(command, skipping, **({"resume": False} if command is hunt else {}))
    assert (lab.project.results_dir.parent / "report.json").read_text() == ""


def test_an_interrupted_search_reports_what_it_knows(tmp_path):
    def true_value(position, case):
        if position == 12:
            raise KeyboardInterrupt
        return stepping({A: {11: 2}})(position, case)

    with pytest.raises(KeyboardInterrupt):
        bisect(memory_lab(tmp_path, [A], true_value, 17), "r0", "r16", Selection(), 1.1, json_file=tmp_path / "a.json")
    report = json.loads((tmp_path / "a.json").read_text())
    assert (report["interrupted"], found(report)) == (True, {("range", "r16", "slower", None)})


@both_commands
def test_an_interrupt_while_profiling_loses_no_step(tmp_path, command):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    lab = memory_lab(tmp_path, [A], stepping({A: {11: 2}}), 17)
    lab.explain = interrupt
    with pytest.raises(KeyboardInterrupt):
        search(command, lab)
    report = json.loads((lab.project.results_dir.parent / "report.json").read_text())
    assert (report["finished"], report["interrupted"]) == (True, True)
    assert found(report) == {("commit", "r11", "slower", None)}


def test_steps_that_partly_cancel_come_with_the_change_from_end_to_end(tmp_path, capsys):
    report = search(bisect, memory_lab(tmp_path, [A], stepping({A: {1: 3, 2: 0.5}}), 3))
    assert found(report) == {("commit", "r1", "slower", None), ("commit", "r2", "faster", None)}
    assert "From end to end:\n  1.50x slower" in capsys.readouterr().out
