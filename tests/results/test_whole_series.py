"""A series follows one branch, never vanishes without a word, and is not changed by reading it."""

import json
from dataclasses import replace
from unittest.mock import Mock

import pytest
from git_graphs import START, Repo, line
from hypothesis import given, settings
from hypothesis import strategies as st
from simulation.projects import entry, memory_lab
from site_files import changes_of
from tracking import A, B, declare, exported, points, run_track, site_changes, site_data, stored_files, values_of

from opwatch.builds.histories.git import GitHistory
from opwatch.commands.publish import publish
from opwatch.contract.messages import BrokenModule
from opwatch.labs.protocol import open_store
from opwatch.results.benchmark_list import save_suite
from opwatch.results.lineage import Lineage
from opwatch.system.errors import OpwatchError


class NumberedHistory(GitHistory):
    """Gives the simulated lab each commit's number, which `Repo.grow` puts in its subject."""

    def position(self, commit):
        return int(self.subject(commit).split()[-1])


def on_repository(lab, repo):
    lab.history = NumberedHistory(str(repo.folder))
    return lab


@pytest.fixture
def lab(tmp_path):
    """Two revisions are measured, and nothing is published."""
    lab = memory_lab(tmp_path, [A, B], values_of(1, 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("opwatch.commands.track.publish", lambda *args, **options: None)
        run_track(lab, "r0..r1")
    return lab


def test_a_stable_branch_is_compared_with_its_own_ancestors(tmp_path, capsys):
    repo = Repo(tmp_path / "repo")
    commits = repo.grow([(), (0,), (0,), (2,), (1,)], {"heads/main": 3, "tags/v1": 1, "tags/v2": 4})
    lab = on_repository(memory_lab(tmp_path, [A], values_of(4, 1, 4, 8, 1)), repo)
    run_track(lab, "main", "v2")
    assert site_changes(lab) == [(0, 1, "faster", None), (2, 3, "slower", None)]
    assert "undone" not in capsys.readouterr().out
    assert [row["parent"] for row in exported(lab)] == ["", *(commits[index] for index in (0, 0, 2, 1))]
    assert [one["line"] for one in site_data(lab, "site.json")["revisions"]] == [0, 1, 0, 0, 1]


@pytest.fixture
def release_branches(tmp_path):
    """Each tag lies on a branch of its own, and main gets slower between the forks of v1 and v2."""
    repo = Repo(tmp_path / "repo")
    parents = [(), (0,), (1,), (1,), (3,), (4,), (4,), ()]
    commits = repo.grow(parents, {"heads/main": 6, "tags/v1": 2, "tags/v2": 5, "tags/v3": 6, "tags/unrelated": 7})
    return on_repository(memory_lab(tmp_path, [A], values_of(1, 1, 1, 3, 3, 3, 3, 9)), repo), commits


@pytest.mark.parametrize(
    ("ranges", "steps", "measured", "slower_at"),
    [(["v1^!", "v2^!", "v3^!"], None, [1, 2, 4, 5, 6], 4), (["v1..v2"], 2, [1, 2, 5], 5)],
)
def test_tags_on_separate_branches_are_joined_where_they_fork(
    release_branches, capsys, ranges, steps, measured, slower_at
):
    lab, commits = release_branches
    run_track(lab, *ranges, max_revisions=steps)
    assert [commits.index(row["revision"]) for row in exported(lab)] == measured
    said = capsys.readouterr().out
    assert f"{commits[1][:8]}..{commits[slower_at][:8]}" in said
    assert [one["verdict"] for one in changes_of(lab.project.html_dir)] == ["slower"]
    assert "compared with nothing" not in said


@pytest.mark.parametrize(
    ("ranges", "alone", "has_pair"),
    [(["v2^!"], [5], False), (["v1^!", "unrelated^!"], [2, 7], False), (["v2^..v2", "unrelated^!"], [7], True)],
)
def test_a_revision_that_was_compared_with_nothing_is_named(release_branches, capsys, ranges, alone, has_pair):
    lab, commits = release_branches
    run_track(lab, *ranges)
    said = capsys.readouterr().out
    assert ("No change was confirmed" in said) == has_pair
    (warning,) = (text for text in said.splitlines() if "compared with nothing" in text)
    assert [number for number, commit in enumerate(commits) if commit[:8] in warning] == alone


@pytest.mark.parametrize(("steps", "measured"), [(2, [1, 9]), (3, [1, 5, 9]), (20, [*range(1, 10)])])
def test_steps_keep_both_ends_of_a_range(tmp_path, steps, measured):
    lab = memory_lab(tmp_path, [A], values_of(*range(1, 10)), revisions=9)
    run_track(lab, "r0..r8", max_revisions=steps)
    assert points(lab) == measured


def test_steps_without_a_range_reach_the_newest_revision(tmp_path):
    lab = memory_lab(tmp_path, [A], values_of(*range(1, 10)), revisions=9)
    run_track(lab, "r0^!")
    run_track(lab, max_revisions=2)
    assert points(lab) == [1, 9]


@settings(max_examples=10)
@given(data=st.data())
def test_each_commit_continues_its_nearest_first_parent(tmp_path_factory, data):
    parents = [(), *(data.draw(st.lists(st.integers(0, n), min_size=1, max_size=2, unique=True)) for n in range(8))]
    repo = Repo(tmp_path_factory.mktemp("graph") / "repo")
    commits = repo.grow(parents, {"heads/main": 8, **{f"tags/t{n}": n for n in range(8)}})
    chosen = sorted(data.draw(st.sets(st.integers(0, 8), min_size=2)))
    lineage = Lineage(repo.history(), [commits[n] for n in chosen], [None])
    for number in chosen:
        ancestors, at = [], number
        while parents[at]:
            at = parents[at][0]
            ancestors += [commits[at]] * (at in chosen)
        assert list(lineage.ancestors(commits[number])) == ancestors
        assert all(commits[number] in lineage.ancestors(one) for one in lineage.later_on_line(commits[number]))


def test_a_commit_that_is_rebased_away_is_kept_marked_and_not_open(tmp_path):
    repo = Repo(tmp_path / "repo")
    commits = repo.grow([(), (0,), (0,)], {"heads/main": 1, "heads/next": 2})
    lab = on_repository(memory_lab(tmp_path, [A], values_of(1, 3, 1)), repo)
    run_track(lab, "main")
    repo.git("update-ref", "refs/heads/main", commits[2])
    run_track(on_repository(lab, repo.clone(tmp_path / "clone")))
    revisions = site_data(lab, "site.json")["revisions"]
    assert [(one["id"], one["is_gone"]) for one in revisions] == list(zip(commits, [False, True, False], strict=True))
    assert (revisions[1]["date"], revisions[1]["subject"]) == (1000 * (START + 1), "Change 1")
    assert [(one["commit"], one["fate"] == "gone") for one in changes_of(lab.project.html_dir)] == [(1, True)]
    assert [row["gone"] for row in exported(lab)] == ["False", "True", "False"]


def test_a_shallow_clone_keeps_a_regression_open_while_the_head_has_it(tmp_path):
    repo = Repo(tmp_path / "repo")
    commits = repo.grow(line(3), {"heads/main": 2})
    lab = on_repository(memory_lab(tmp_path, [A], values_of(1, 3, 3)), repo)
    run_track(lab, "main~1")
    run_track(on_repository(lab, repo.clone(tmp_path / "clone", "--depth=1")))
    assert [row["revision"] for row in exported(lab)] == commits
    assert [(one["commit"], one["fate"] == "gone") for one in changes_of(lab.project.html_dir)] == [(1, False)]


def test_a_long_range_is_announced_without_a_git_call_for_each_commit(tmp_path, monkeypatch, capsys):
    repo = Repo(tmp_path / "repo")
    repo.grow(line(400), {"heads/main": 399})
    lab = on_repository(memory_lab(tmp_path, [A], None), repo)
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "calls"))
    monkeypatch.setattr(lab, "measure", Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        run_track(lab, "main~399..main")
    assert "400 cases to measure" in capsys.readouterr().err
    assert 0 < (tmp_path / "calls").read_text().count("built-in: git") < 50


def test_a_file_that_cannot_be_imported_keeps_its_history(lab, capsys):
    declare(lab, "other.time_c", broken=[BrokenModule("ops", "ops.py", "SyntaxError")])
    assert run_track(lab) == 2
    assert "ends" not in capsys.readouterr().err
    assert points(lab) == [1, 2]
    assert {A, B} <= {one["name"] for one in changes_of(lab.project.html_dir)}


def test_a_renamed_benchmark_says_so_stays_and_can_continue(lab, capsys):
    for _ in range(2):
        declare(lab, "new.time_a", B)
        save_suite(lab.project.results_dir, lab.suite)
    assert capsys.readouterr().err.count(f"The series of {A} (now new.time_a) ends, because it was renamed") == 1
    assert [row["ended"] for row in exported(lab)] == ["True", "True"]
    declare(lab, A, B)
    run_track(lab)
    assert " 0 cases to measure" in capsys.readouterr().err
    assert [row["ended"] for row in exported(lab)] == ["False", "False"]


def test_an_edit_or_another_environment_says_what_ends_and_how_to_continue(lab, capsys):
    declare(lab, entry(A, version="2"), B)
    save_suite(lab.project.results_dir, lab.suite)
    assert f"{A} ends, because the code that it times was edited. To continue" in capsys.readouterr().err
    lab.environment = replace(lab.environment, name="simulated-py3-six", requirements={"six": ""})
    for _ in range(2):
        open_store(lab).step_log()
    said = capsys.readouterr().err
    assert said.count("(it differs in six). Those of simulated-py3 (2 revisions) stay") == 1
    assert "To continue them" in said


@pytest.mark.parametrize(
    "pattern", ["benchmarks.json", "*/machine.json", "*/*-py3.json", "*/steps-*", "*/[0-9]*.opwatch"]
)
def test_a_conflict_stops_every_command_and_is_left_as_it_is(lab, pattern):
    path = next(lab.project.results_dir.glob(pattern))
    path.write_text(f"<<<<<<< HEAD\n{path.read_text()}\n=======\n{{}}\n>>>>>>> theirs\n")
    before = stored_files(lab)
    for command in (exported, run_track, lambda lab: publish(lab.project, lab.history)):
        with pytest.raises(OpwatchError, match=f"{path.name} has git conflict markers"):
            command(lab)
    assert stored_files(lab) == before


def test_reading_leaves_damaged_files_where_they_are(lab, capsys):
    damaged = [next(lab.project.results_dir.glob(pattern)) for pattern in ("*/*-py3.json", "*/steps-*", "*/basis-*")]
    for path in damaged:
        path.write_text("{")
    before = stored_files(lab)
    publish(lab.project, lab.history)
    assert len(exported(lab)) == 1
    said = capsys.readouterr().err
    assert all(f"{path} is damaged" in said for path in damaged)
    assert stored_files(lab) == before


@pytest.mark.parametrize("pattern", ["benchmarks.json", "*/*-py3.json"])
def test_a_file_of_a_newer_asv_is_refused_by_name(lab, pattern):
    path = next(lab.project.results_dir.glob(pattern))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 3}))
    before = stored_files(lab)
    for command in (exported, run_track):
        with pytest.raises(OpwatchError, match=f"{path.name} has format version 3, from a newer asv.*Upgrade"):
            command(lab)
    assert stored_files(lab) == before
