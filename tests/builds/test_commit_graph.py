"""The order, dates and ancestry of commits, in real repositories."""

import subprocess

import pytest
from git_graphs import START, Repo, line

from opwatch.builds.histories.asv_repo import AsvRepo
from opwatch.builds.histories.ranges import including_start, oldest_first


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


@pytest.mark.parametrize(("grew_from", "order"), [(0, [0, 3, 1, 2]), (1, [0, 1, 3, 2]), (2, [0, 1, 3, 2])])
def test_a_commit_that_was_rebased_or_reset_away_is_marked_and_comes_before_the_head(repo, grew_from, order):
    commits = repo.grow([*line(3), (grew_from,)], {"heads/main": 2, "stash": 3})
    history = repo.history()
    assert oldest_first(history, commits) == [commits[index] for index in order]
    assert [one.is_gone for one in history.describe(commits)] == [False, False, False, True]
    assert history.date(commits[3]) == 1000 * (START + 3)


def test_commits_that_a_shallow_clone_lacks_come_first_in_the_order_of_their_stored_dates(repo, tmp_path):
    commits = repo.grow(line(6), {"heads/main": 5})
    history = repo.clone(tmp_path / "shallow", "--depth=1").history()
    assert oldest_first(history, commits)[-1] == commits[-1]
    assert oldest_first(history, commits, {commit: repo.history().date(commit) for commit in commits}) == commits
    assert [one.is_gone for one in history.describe(commits)] == [True] * 5 + [False]
    assert not history.is_ancestor(commits[0], commits[5])
    assert sorted(AsvRepo(history).get_revisions(commits).values()) == list(range(6))


@pytest.mark.parametrize(("seconds", "place"), [(0.5, 1), (99, 2)])
def test_a_deleted_commit_is_placed_by_its_stored_date_but_never_last(repo, seconds, place):
    commits, deleted = repo.grow(line(3), {"heads/main": 2}), "d" * 40
    ordered = oldest_first(repo.history(), [deleted, *commits], {deleted: 1000 * (START + seconds)})
    assert ordered == [*commits[:place], deleted, *commits[place:]]


def test_a_commit_made_after_the_first_question_is_known(repo):
    history, first = repo.history(), repo.commit()
    assert history.subject(first) == "Change"
    assert history.is_ancestor(first, repo.commit())


def test_a_long_range_takes_a_few_git_calls(repo, monkeypatch):
    commits = repo.grow(line(4001), {"heads/main": 4000, "tags/v1": 7})
    calls, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *args, **options: calls.append(args) or run(*args, **options))
    history = repo.history()
    assert including_start(history, "main~4000..main") == commits
    for index, commit in enumerate(commits):
        assert (history.date(commit), history.subject(commit)) == (1000 * (START + index), f"Change {index}")
        assert history.is_ancestor(commits[max(index - 1, 0)], commit)
        assert history.fork_point(commits[max(index - 1, 0)], commit) == commits[max(index - 1, 0)]
    assert oldest_first(history, commits) == commits
    assert all(one.follows for one in history.describe(commits)[1:])
    assert len(calls) < 15
