"""An edit ends a series and keeps it. No value that was measured leaves the results folder."""

import json
from dataclasses import replace

import pytest
from asv.results import Results
from simulation.projects import entry, memory_lab
from site_files import data_of, points_of
from tracking import WRONG, A, declare, exported, points, run_alone, run_track, stored_files, values_of

from opwatch.labs.protocol import open_store
from opwatch.model.measurement import Measurement
from opwatch.results.former_series import former_entries, remember_entries
from opwatch.results.merge import merge_results
from opwatch.results.record import record_measurements


def sized(*sizes):
    cases = [{"work": size, "device": "cuda"} for size in sizes]
    facts = {"operator": "a", "metric": "time", "cases": cases}
    return entry(A, params=[list(sizes)], param_names=["size"], opwatch=facts)


def has_samples_of(lab, milliseconds):
    sample = json.dumps(milliseconds * 1e-3 * 0.999).encode()
    return any(sample in content for content in stored_files(lab).values())


def edit_code(lab, is_undone=False):
    declare(lab, entry(A, version="1" if is_undone else "2"))


def edit_build(lab, is_undone=False):
    lab.environment = replace(lab.environment, build_method="first" if is_undone else "second")


@pytest.mark.parametrize("edit", [edit_code, edit_build])
def test_an_edit_ends_a_series_which_stays_and_goes_on_once_the_edit_is_undone(tmp_path, capsys, edit):
    def milliseconds(ended):
        return [round(float(row["measured"]) * 1e3) for row in exported(lab) if row["ended"] == str(ended)]

    lab = memory_lab(tmp_path, [A], values_of(1, 2))
    edit(lab, is_undone=True)
    for position in (0, 1):
        run_alone(lab, position, 1 + position, record=True)
    edit(lab)
    lab.true_value = values_of(7, 7)
    run_track(lab)
    assert has_samples_of(lab, 1) and has_samples_of(lab, 2)
    assert (milliseconds(ended=True), milliseconds(ended=False)) == ([1, 2], [7, 7])
    assert len({(row["version"], row["build"]) for row in exported(lab)}) == 2
    assert [one["ended"] for one in data_of(lab.project.html_dir, "operators/0.json")["series"]] == [False, True]
    assert points_of(lab.project.html_dir, "operators/0")[0] == pytest.approx([7e-3, 7e-3, 1e-3, 2e-3], rel=0.02)

    edit(lab, is_undone=True)
    lab.true_value = values_of(1, 2)
    capsys.readouterr()
    run_track(lab)
    assert " 0 cases to measure" in capsys.readouterr().err
    assert (milliseconds(ended=True), milliseconds(ended=False)) == ([7, 7], [1, 2])


def test_a_case_of_another_size_leaves_the_series_of_the_former_size(tmp_path):
    lab = memory_lab(tmp_path, [sized("8", "256")], values_of(3, 3))
    lab.has_gpu = True
    run_track(lab, "r0..r1")
    declare(lab, sized("8", "64"))
    run_track(lab)
    rows = [(row["ended"], row["work"], row["device"]) for row in exported(lab, f"{A}(256)")]
    assert rows == [("True", "256", "cuda")] * 2
    assert points(lab, f"{A}(64)") == points(lab, f"{A}(8)") == [3, 3]


def test_measuring_one_case_leaves_the_samples_of_the_others(tmp_path):
    lab = memory_lab(tmp_path, [sized("8")], values_of(3, 3))
    lab.has_gpu = True
    run_alone(lab, 0, 3, record=True)
    declare(lab, sized("8", "64"))
    run_track(lab)
    assert has_samples_of(lab, 3)


def test_a_value_that_is_replaced_stays_in_the_notes_and_never_comes_back(tmp_path):
    lab = memory_lab(tmp_path, [A], None)
    for value in (3, 5):
        run_alone(lab, 0, value, record=True)
    record_measurements(
        open_store(lab).revision(lab.history.commits[0]), [Measurement(*lab.suite.cases, failure=WRONG)]
    )
    assert has_samples_of(lab, 3) and has_samples_of(lab, 5)
    assert [row["status"] for row in exported(lab)] == ["wrong"]


def test_appended_samples_are_stored_once(tmp_path):
    lab = memory_lab(tmp_path, [A], None)
    for value in (3, 5):
        run_alone(lab, 0, value, record=True, append=True)
    assert sum(content.count(json.dumps(3e-3 * 0.999).encode()) for content in stored_files(lab).values()) == 1


def test_a_merge_keeps_the_values_of_another_version(tmp_path):
    theirs, lab = (
        memory_lab(tmp_path / "theirs", [A], None),
        memory_lab(tmp_path / "ours", [entry(A, version="2")], None),
    )
    run_alone(theirs, 0, 3)
    run_alone(lab, 0, 5)
    for _ in range(2):
        merge_results(lab.project, [theirs.project.results_dir])
    assert (points(lab, ended=True), points(lab)) == ([3], [5])


@pytest.mark.parametrize("writes", [1, 2])
def test_a_kill_between_the_writes_of_a_save_loses_no_value(tmp_path, monkeypatch, writes):
    lab = memory_lab(tmp_path, [A], values_of(7, 7))
    edit_build(lab, is_undone=True)
    run_alone(lab, 0, 1)
    edit_build(lab)
    save = Results.save

    def save_and_die(results, folder):
        if writes == 2:
            save(results, folder)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Results, "save", save_and_die)
        run_track(lab)
    run_track(lab)
    assert [round(float(row["value"]) * 1e3) for row in exported(lab)] == [1, 7, 7]


def test_the_description_of_an_ended_series_keeps_no_secret_that_an_earlier_release_listed(tmp_path):
    listed = {"name": "m.time_a", "params": [], "code": "def time_a(): login(token='made-up-4711')"}
    for _ in range(2):
        remember_entries(tmp_path, [listed])
    assert former_entries(tmp_path) == ({**listed, "code": "def time_a(): login(token='***')"},)
