"""Wrong revisions are findings, stale results are measured again, and weak measurements replace nothing."""

import json
from dataclasses import replace

import pytest
from simulation.pair import Noise
from simulation.projects import entry, memory_lab
from site_files import points_of
from tracking import WRONG, A, checked_by, declare, exported, points, run_track, site_changes, values_of

from opwatch.commands.hunt import hunt
from opwatch.contract.messages import Status
from opwatch.labs.protocol import open_store
from opwatch.model.measurement import Failure, Measurement
from opwatch.model.selection import Selection
from opwatch.results.benchmark_list import save_suite
from opwatch.results.merge import merge_results
from opwatch.results.notes import NOTES_FORMAT
from opwatch.results.record import record_measurements


def store(lab, *results):
    """Store a value in milliseconds, or a failure, for each of the first revisions."""
    save_suite(lab.project.results_dir, lab.suite)
    (case,) = lab.suite.cases
    for commit, one in zip(lab.history.commits, results, strict=False):
        failure, samples = (one, ()) if isinstance(one, Failure) else (None, (one / 1000,) * 3)
        record_measurements(open_store(lab).revision(commit), [Measurement(case, samples, 1, failure=failure)])


def forget_bases(lab):
    """Leave the files as release 0.1.0 wrote them."""
    for path in list(lab.project.results_dir.glob("*/*.opwatch")):
        stored = NOTES_FORMAT.unpack(json.loads(path.read_text()))
        path.write_text(json.dumps({key: one for key, one in stored.items() if key not in ("bases", "names")}))
        if path.name.startswith("basis-"):
            path.unlink()


def rebuild(lab, *milliseconds):
    lab.environment, lab.true_value = replace(lab.environment, build_method="other"), values_of(*milliseconds)


def test_a_wrong_revision_is_a_finding_until_it_is_mended(tmp_path, capsys):
    lab = memory_lab(tmp_path, [A], values_of(1, WRONG, WRONG, 1), revisions=4)
    for range_spec in ("r0..r2", "r2^!"):
        assert run_track(lab, range_spec) == 2
        summary = capsys.readouterr().out
        assert all(words in summary for words in ("not mended", "r1  Change 1", "broken", "off by one"))
        assert site_changes(lab) == [(0, 1, "broken", None)]
    assert run_track(lab) == 0
    assert "undone by r3" in capsys.readouterr().out
    assert site_changes(lab) == [(0, 1, "broken", 3)]


def test_a_revision_that_was_never_right_is_a_finding_unless_it_is_accepted(tmp_path):
    lab = memory_lab(tmp_path, [A], values_of(WRONG, WRONG))
    store(lab, WRONG, WRONG)
    assert run_track(lab) == 2
    assert site_changes(lab) == [(0, 0, "broken", None)]
    lab.project.accepted_file.write_text('[{"commit": "r0", "reason": "Known."}]')
    assert run_track(lab) == 0


def test_an_edited_reference_checks_stored_revisions_again_and_keeps_the_values_that_pass(tmp_path):
    lab = memory_lab(tmp_path, [checked_by("old")], values_of(1, 2, 4), revisions=3)
    run_track(lab, "r0..r2")
    before = exported(lab)
    declare(lab, checked_by("new"))
    lab.true_value = values_of(1, 2, WRONG)
    assert run_track(lab, "r1..r2") == 2
    assert points(lab) == ["stale", 2, "wrong"]
    assert [row["value"] for row in exported(lab)[:2]] == [row["value"] for row in before[:2]]
    assert site_changes(lab) == [(0, 1, "slower", None), (1, 2, "broken", None)]


def test_results_without_a_basis_stay_current_until_an_edit_and_a_retry_checks_them(tmp_path, capsys):
    lab = memory_lab(tmp_path, [checked_by("old")], values_of(1, 1))
    run_track(lab, "r0..r1")
    forget_bases(lab)
    lab.true_value = values_of(WRONG, 1)
    assert run_track(lab) == 0
    assert " 0 cases to measure" in capsys.readouterr().err
    run_track(lab, "r0^!", retry=True)
    assert points(lab) == ["wrong", 1]
    declare(lab, checked_by("new"))
    save_suite(lab.project.results_dir, lab.suite)
    assert points(lab) == ["stale", "stale"]


def test_a_series_never_joins_two_ways_of_building(tmp_path):
    lab = memory_lab(tmp_path, [A], values_of(1, 5, 5), revisions=3)
    run_track(lab, "r0..r2")
    rebuild(lab, 3, 3, 3)
    run_track(lab, "r2^!")
    assert (points(lab, ended=True), points(lab), site_changes(lab)) == (["stale"] * 3, [3], [])
    values, notes = points_of(lab.project.html_dir, "operators/0")
    assert values[:2] == [None, None]
    assert "build settings" in notes[0][1]
    run_track(lab)
    assert (points(lab), site_changes(lab)) == ([3, 3, 3], [])


def test_a_hunt_does_not_resume_from_another_build_even_after_a_merge(tmp_path):
    first, lab = (memory_lab(tmp_path / name, [A], values_of(1, 5)) for name in ("first", "second"))

    def steps(lab):
        hunt(lab, "r0..r1", Selection(), 1.1, json_file=tmp_path / "hunt.json")
        return json.loads((tmp_path / "hunt.json").read_text())["steps"]

    assert len(steps(first)) == 1
    merge_results(lab.project, [first.project.results_dir])
    rebuild(lab, 1, 1)
    assert (steps(lab), points(lab), open_store(lab).step_log().steps) == ([], [1, 1], [])


def test_an_undecided_ratio_replaces_no_point_and_is_tried_again(tmp_path, capsys):
    lab = memory_lab(tmp_path, [A], values_of(1, 1.1), noise=Noise(turns=2, children=2))
    store(lab, 1, 2)
    run_track(lab)
    assert points(lab) == [1, 2]
    assert "1 comparison could not be decided" in capsys.readouterr().out
    lab.noise, lab.true_value = Noise(), values_of(1, 1)
    run_track(lab)
    assert points(lab) == [1, 1]


def test_track_leaves_small_doubts_until_it_is_told_to_retry_and_still_confirms_steps(tmp_path, capsys):
    ratios = {f"time_{index}": ratio for index, ratio in enumerate([1.025] * 20 + [1.06, 1.11, 0.9])}
    lab = memory_lab(
        tmp_path, list(ratios), lambda at, case: ratios[case.name] ** at, noise=Noise(turns=0.015, children=0.005)
    )
    run_track(lab, factor=1.03)
    assert "ruled out a change of 9%, but not one of 3%" in capsys.readouterr().out
    (step,) = open_store(lab).step_log().steps
    assert {"time_20", "time_21", "time_22"} <= {one.name for one in step.cases}
    first_run = lab.now()
    run_track(lab, factor=1.03)
    assert lab.now() == first_run
    run_track(lab, factor=1.03, retry=True)
    assert lab.now() > 2 * first_run


def test_a_timeout_while_confirming_erases_no_value(tmp_path):
    lab = memory_lab(tmp_path, [A], values_of(1, Failure(Status.TIMEOUT, "no answer"), 2), revisions=3)
    store(lab, 1, 2, 2)
    assert run_track(lab) == 2
    assert points(lab) == [1, 2, 2]
    assert "broken" not in [change[2] for change in site_changes(lab)]


@pytest.mark.parametrize("status", [one for one in Status if one not in (Status.MEASURED, Status.WRONG)])
def test_only_a_wrong_answer_replaces_a_value_and_only_a_value_replaces_a_wrong_answer(tmp_path, status):
    lab, weak = memory_lab(tmp_path, [A], None, revisions=4), Failure(status, "weak")
    store(lab, 1, WRONG, 1, WRONG)
    store(lab, weak, weak, WRONG, 2)
    assert points(lab) == [1, "wrong", "wrong", 2]


def test_a_count_is_stored_exactly_and_may_start_from_zero(tmp_path):
    name, counts = "ops.track_calls", [0, 11, 3, 123457]
    lab = memory_lab(tmp_path, [entry(name, unit="calls")], lambda position, case: counts[position], revisions=4)
    run_track(lab, "r0..r3")
    assert [(float(row["value"]), row["unit"]) for row in exported(lab, name)] == [(one, "calls") for one in counts]
    assert points_of(lab.project.html_dir, "operators/0")[0] == counts
    assert [change[1:3] for change in site_changes(lab)] == [(1, "slower"), (2, "faster"), (3, "slower")]


def test_a_reason_for_skipping_is_said_once(tmp_path, capsys):
    skip = Failure(Status.SKIPPED, "no CUDA device")
    assert run_track(memory_lab(tmp_path, [A], lambda position, case: skip, revisions=3), "r0..r2") == 2
    assert capsys.readouterr().err.count("no CUDA device") == 1


THROTTLED = Failure(Status.SKIPPED, "the GPU is throttled", is_machine_fault=True)


def test_a_fault_of_the_machine_fails_the_run_is_not_stored_and_is_tried_again(tmp_path):
    assert run_track(memory_lab(tmp_path, [A], values_of(1, THROTTLED, 1), revisions=3), "r0..r2") == 2
    mended = memory_lab(tmp_path, [A], values_of(1, 1, 1), revisions=3)
    assert (points(mended), site_changes(mended)) == ([1, 1], [])
    assert (run_track(mended, "r0..r2"), points(mended)) == (0, [1, 1, 1])


def test_a_search_that_met_a_fault_of_the_machine_is_incomplete_and_can_be_finished(tmp_path):
    def hunted(*values):
        lab = memory_lab(tmp_path, [A], values_of(*values), revisions=3)
        exit_code = hunt(lab, "r0..r2", Selection(), 1.1, json_file=tmp_path / "hunt.json")
        return exit_code, [step["commit"] for step in json.loads((tmp_path / "hunt.json").read_text())["steps"]]

    assert hunted(1, 1, THROTTLED) == (2, [])
    assert hunted(1, 1, 2)[1] == ["r2"]
