"""Changes that come and go between the points of a search, and what it says of the revisions that it passed over."""

import json
from pathlib import Path

import pytest
from chainer_repository import Repository
from quick_environment import QUICK_ENVIRONMENT
from simulation.projects import MILLISECOND, memory_lab, stepping
from support import Workspace
from test_walk import A, B, lab_with_diffs, run

from opwatch.commands.bisect import bisect
from opwatch.commands.merge import merge_reports
from opwatch.contract.messages import Status
from opwatch.model.footprint import CodeList
from opwatch.model.measurement import Failure
from opwatch.model.selection import Selection
from opwatch.model.shards import Shard
from opwatch.report.output import ReportFiles

ONLY_AT_R2 = stepping({A: {2: 10, 3: 0.1}})
FOUND = {("commit", "r2", A, "r3"), ("commit", "r3", A, None)}
BETWEEN_POINTS = ["r1", "r2", "r3", "r5", "r6", "r7"]


def not_measured(report, reason):
    return [gap["commit"] for gap in report["not_measured"] if gap["reason"] == reason]


def lab_that_edits(folder, path, usual, at_r2):
    lab = lab_with_diffs(folder, [A], ONLY_AT_R2, {}, revisions=9)
    lab.history.files = lambda position: {path: (at_r2 if position == 2 else usual).encode()}
    return lab


@pytest.mark.real
def test_a_python_edit_that_comes_and_goes_is_found_beside_compiled_files(tmp_path):
    (tmp_path / "source/mine").mkdir(parents=True)
    (tmp_path / "source/mine/__init__.py").write_text("def work():\n    return 1\n")
    (tmp_path / "source/mine/_speedups.so").write_bytes(b"\x7fELF")
    repository = Repository(tmp_path / "repository", tmp_path / "source")
    repository.replace("mine/__init__.py", "return 1", "return 10")
    slow = repository.commit("Do more work")
    repository.replace("mine/__init__.py", "return 10", "return 1")
    mended = repository.commit("Revert")
    install = "import shutil, site; shutil.copytree('mine', site.getsitepackages()[0] + '/mine', dirs_exist_ok=True)"
    workspace = Workspace(tmp_path / "project", tmp_path / "env")
    (workspace.folder / "own").mkdir()
    (workspace.folder / "own/__init__.py").write_text("")
    (workspace.folder / "own/work.py").write_text("import mine\ndef track_work(): return mine.work()\n")
    commands = {"build_command": [], "install_command": [f'in-dir={{build_dir}} python -c "{install}"']}
    workspace.configure(
        project="mine", repo=repository.folder, benchmark_dir="own", opwatch={}, uninstall_command=[], **commands
    )
    (workspace.folder / "quick.py").write_text(QUICK_ENVIRONMENT)
    workspace.configure(environment_type="quick", plugins=[".quick", ".opwatch.plugin"])
    report = workspace.report("hunt", f"{repository.first}..trunk", "--points", 2)
    assert {(step["commit"], step["cases"][0]["verdict"]) for step in report["steps"]} == {
        (slow, "slower"),
        (mended, "faster"),
    }


@pytest.mark.parametrize(
    ("path", "usual", "at_r2"),
    [
        ("chainer/far_away.py", "DELAY_slow = 1", "DELAY_slow = 10"),
        ("chainer/far_away.py", "def fill(): return 1\nTABLE = fill()", "def fill(): return 10\nTABLE = fill()"),
        ("chainer/data/table.json", "1", "10"),
    ],
)
def test_an_edit_that_reaches_a_case_indirectly_is_found(tmp_path, path, usual, at_r2):
    assert run(lab_that_edits(tmp_path, path, usual, at_r2), points=3)[1] == FOUND


def test_a_case_that_works_out_of_the_tracers_sight_watches_every_edit(tmp_path):
    lab = lab_that_edits(tmp_path, "chainer/pool.py", "def job(): return 1", "def job(): return 10")
    lab.code_of = lambda case: CodeList(functions={}, names=set(), is_partial=True)
    assert run(lab, points=3)[1] == FOUND


def test_a_failure_that_comes_and_goes_is_found(tmp_path):
    def true_value(position, case):
        return Failure(Status.FAILED, "typo") if case.name == A and 100 <= position < 103 else MILLISECOND

    report, steps = run(lab_with_diffs(tmp_path, [A, B], true_value, {"time_a": [100, 103]}))
    assert (steps, not_measured(report, "fails")) == ({("commit", "r100", A, "r103")}, [])


@pytest.mark.parametrize("why", ["sweep only", "releases", "no trace"])
def test_a_hunt_without_a_walk_passes_but_names_what_it_did_not_look_at(tmp_path, capsys, why):
    lab = lab_with_diffs(tmp_path, [A], ONLY_AT_R2, {"time_a": [2, 3, 6]}, revisions=9)
    if why == "releases":
        lab.history.files, lab.history.published_version = lambda position: {}, lambda commit: "1.0"
    elif why == "no trace":
        lab.code_of = None
    report, steps = run(lab, points=3, sweep_only=why == "sweep only")
    assert "There is no step" not in (said := capsys.readouterr().out)
    assert "r1 to r3, r5 to r7" in said
    assert (steps, report["finished"], not_measured(report, "not_looked_at")) == (set(), True, BETWEEN_POINTS)
    # The report's advice.
    assert "--points 9" in said
    report, steps = run(lab, points=9)
    assert (steps, report["not_measured"]) == (FOUND, [])


def test_there_is_no_step_only_if_every_revision_was_measured(tmp_path, capsys):
    run(memory_lab(tmp_path / "whole", [A], stepping({}), revisions=4))
    assert capsys.readouterr().out.startswith("There is no step. It took ")

    def true_value(position, case):
        return Failure(Status.FAILED, "typo") if position == 3 else MILLISECOND

    report, _ = run(memory_lab(tmp_path / "holes", [A], true_value, revisions=8, unbuildable={0, 5}))
    assert "There is no step" not in capsys.readouterr().out
    assert (not_measured(report, "no_build"), not_measured(report, "fails")) == (["r0", "r5"], ["r3"])


def test_cases_that_did_not_watch_shared_code_are_owned_up_to(tmp_path):
    names = [f"ops.time_{number}" for number in range(60)]
    report, _ = run(lab_with_diffs(tmp_path, names, stepping({}), {"shared": [2, 4]}, revisions=6), points=2)
    assert not_measured(report, "some_cases") == ["r2", "r3"]


def test_bisect_names_the_commits_between_ends_that_agree(tmp_path, capsys):
    lab = memory_lab(tmp_path, [A], ONLY_AT_R2, revisions=5)
    assert bisect(lab, "r0", "r4", Selection(), 1.1, json_file=tmp_path / "a.json") == 0
    assert "There is no step" not in capsys.readouterr().out
    assert not_measured(json.loads((tmp_path / "a.json").read_text()), "not_looked_at") == ["r1", "r2", "r3"]


def test_merged_shards_name_what_any_of_them_did_not_look_at(tmp_path, capsys):
    lab = lab_with_diffs(tmp_path, [A, B], stepping({}), {}, revisions=9)
    paths = [tmp_path / "1.json", tmp_path / "2.json"]
    for index, path in enumerate(paths, 1):
        path.write_text(json.dumps(run(lab, points=3, shard=Shard(index, 2), sweep_only=index == 2)[0]))
    capsys.readouterr()
    assert merge_reports(paths, ReportFiles(tmp_path / "all.json")) == 0
    assert "r1 to r3, r5 to r7" in capsys.readouterr().out
    assert not_measured(json.loads((tmp_path / "all.json").read_text()), "not_looked_at") == BETWEEN_POINTS


def test_shards_of_an_earlier_release_claim_no_more_than_they_record(capsys):
    merge_reports(sorted((Path(__file__).parents[1] / "samples/shards-format-1").glob("hunt-*.json")), ReportFiles())
    assert "does not record which revisions" in capsys.readouterr().out
