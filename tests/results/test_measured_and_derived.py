"""What was measured stays as it was. The level line is derived from it and from paired ratios, when it is read."""

import json
from dataclasses import replace

import pytest
from simulation.projects import MILLISECOND, entry, memory_lab
from site_files import changes_of, points_of
from tracking import WRONG, A, exported, points, run_alone, run_track, site_changes, stored_files, values_of

from opwatch.commands.continuous import Display, continuous
from opwatch.commands.hunt import hunt
from opwatch.commands.publish import publish
from opwatch.commands.track import track
from opwatch.model.selection import Selection
from opwatch.results.merge import merge_results


def asv_files(lab):
    return {path: content for path, content in stored_files(lab).items() if path.suffix == ".json"}


def measured(lab):
    return [round(float(row["measured"]) / MILLISECOND) if row["measured"] else None for row in exported(lab)]


def compared_at(lab, share):
    """From now on, a comparison's times are this share of those that are measured alone."""
    compare, alone = lab.compare, lab.true_value

    def quicker(*arguments):
        lab.true_value = lambda position, case: alone(position, case) * share
        try:
            return compare(*arguments)
        finally:
            lab.true_value = alone

    lab.compare = quicker


@pytest.mark.parametrize("stored", [(12, 4, 4), (4, 12, 4), (4, 4, 12), (12, 4)])
def test_a_slow_hour_leaves_no_step_and_changes_nothing_that_was_measured(tmp_path, stored):
    lab = memory_lab(tmp_path, [A], values_of(4, 4, 4), revisions=len(stored))
    for position, value in enumerate(stored):
        run_alone(lab, position, value, record=True)
    before = asv_files(lab)
    assert run_track(lab) == 0
    assert asv_files(lab) == before
    assert (points(lab), measured(lab), site_changes(lab)) == ([4] * len(stored), list(stored), [])
    rows = exported(lab)
    assert rows[stored.index(12)]["value_from"] == "paired"
    assert [row["value_from"] == "measured" for row in rows] == [row["value"] == row["measured"] for row in rows]
    values, notes = points_of(lab.project.html_dir, "operators/0")
    assert values == pytest.approx([float(row["value"]) for row in rows])
    assert notes[stored.index(12)][0] == "paired"
    assert json.loads((lab.project.html_dir / "regressions.json").read_text())["regressions"] == []


@pytest.mark.parametrize("true_values", [(1, 5), (5, 1)])
def test_a_real_step_is_found_although_the_stored_values_are_equal(tmp_path, capsys, true_values):
    lab = memory_lab(tmp_path, [A], values_of(*true_values))
    for position in (0, 1):
        run_alone(lab, position, 5)
    run_track(lab)
    assert "r1  Change 1" in capsys.readouterr().out
    assert points(lab) == list(true_values)
    assert [change[:2] for change in site_changes(lab)] == [(0, 1)]


def test_a_step_is_found_across_revisions_that_lack_the_case(tmp_path):
    lab = memory_lab(tmp_path, [A, "ops.time_b"], values_of(1, 1, 5), revisions=3)
    both = lab.suite
    run_alone(lab, 0, 5)
    lab.suite = replace(both, cases=both.cases[1:])
    run_alone(lab, 1, 1)
    lab.suite = both
    run_track(lab, "r2^!")
    assert points(lab) == [1, 5]


def test_a_wrong_base_is_passed_over_in_the_run_that_finds_it(tmp_path):
    lab = memory_lab(tmp_path, [A], values_of(1, WRONG, 5), revisions=3)
    for position in range(3):
        run_alone(lab, position, 5)
    run_track(lab, "r2^!")
    assert points(lab) == [1, "wrong", 5]


def test_a_stored_ratio_is_taken_again_only_for_a_smaller_factor(tmp_path):
    lab = memory_lab(tmp_path, [A], values_of(1, 1.2, 3), revisions=3)
    track(lab, ["r0..r2"], Selection(), 1.5)
    seconds = lab.now()
    track(lab, [], Selection(), 1.5)
    assert lab.now() == seconds > 0
    track(lab, [], Selection(), 1.1)
    assert [one["after"] for one in changes_of(lab.project.html_dir) if one["confirmed"]] == [1, 0]


def test_a_new_pair_never_moves_the_level_of_points_that_go_on_from_others(tmp_path):
    lab = memory_lab(tmp_path, [A], values_of(1, 1, 1), revisions=3)
    for position in (0, 1):
        run_alone(lab, position, 3)
    run_track(lab, "r2^!")
    assert (points(lab), measured(lab)) == ([3, 3, 3], [3, 3, 1])


def test_the_times_of_a_hunt_make_no_step_in_a_measured_series(tmp_path):
    lab = memory_lab(tmp_path, [A], values_of(6, 6, 6, 12, 12), revisions=5)
    run_alone(lab, 0, 6)
    compared_at(lab, 2 / 3)
    hunt(lab, "r1..r3", Selection(), 1.1)
    run_alone(lab, 4, 12)
    assert points(lab) == [6, 6, 6, 12, 12]
    assert measured(lab) == [6, 6, None, None, 12]


def test_a_peak_of_memory_in_a_comparison_is_no_measured_value(tmp_path):
    name, facts = "ops.track_memory", {"operator": "a", "metric": "memory", "is_exact": True, "cases": [{}]}
    lab = memory_lab(tmp_path, [entry(name, unit="bytes", opwatch=facts)], lambda position, case: 1000 * (1 + position))
    compared_at(lab, 0.94)
    hunt(lab, "r0..r1", Selection(), 1.1)
    rows = exported(lab, name)
    assert [float(row["value"]) for row in rows] == pytest.approx([1000, 2000])
    assert [row["measured"] for row in rows] == ["1000.0", ""]


def test_the_times_of_a_comparison_are_shown_only_until_the_series_has_a_measured_value(tmp_path):
    lab = memory_lab(tmp_path, [A], values_of(6, 6, 12), revisions=3)
    compared_at(lab, 2 / 3)
    continuous(lab, "r1", "r2", Selection(), 1.1, Display())
    alone = points(lab)
    run_alone(lab, 0, 6)
    assert (alone, points(lab)) == ([4, 8], [6])
    publish(lab.project, lab.history)
    assert points_of(lab.project.html_dir, "operators/0")[1][1][0] == "only compared"
    run_track(lab)
    assert points(lab) == [6, 6, 12]


def test_a_carried_point_has_no_measured_value_and_is_not_measured_later(tmp_path, capsys):
    lab = memory_lab(tmp_path, [A], values_of(2, 2, 2), revisions=3, is_affected=lambda old, new, case: False)
    for _ in range(2):
        run_track(lab, "r0..r2")
    assert " 0 cases to measure" in capsys.readouterr().err
    assert measured(lab) == [2, None, None]
    assert [row["value_from"] for row in exported(lab)] == ["measured", "carried", "carried"]


def test_a_merge_brings_the_ratios(tmp_path):
    theirs, lab = (memory_lab(tmp_path / name, [A], values_of(4, 4)) for name in ("theirs", "ours"))
    for position, value in enumerate((12, 4)):
        run_alone(theirs, position, value)
    run_track(theirs)
    merge_results(lab.project, [theirs.project.results_dir])
    assert (points(lab), measured(lab)) == ([4, 4], [12, 4])
