"""Names and ranges, in real repositories."""

import pytest
from git_graphs import START, Repo, line
from simulation.projects import memory_lab, stepping

from opwatch.builds.histories.asv_repo import AsvRepo
from opwatch.builds.histories.git_names import AmbiguousRevision
from opwatch.builds.histories.protocol import UnknownRevision
from opwatch.builds.targets import resolve_target

REFS = {"heads/main": 5, "heads/fix": 3, "tags/fix": 2, "heads/v1.0": 1, "tags/v1.0": 1, "heads/it's": 4}
REMOTE_REFS = {"remotes/origin/main": 4, "remotes/origin/theirs": 3, "remotes/origin/v2": 3, "tags/v2": 2}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("names") / "repo")
    repo.commits = repo.grow(line(6), REFS | REMOTE_REFS | {"heads/worktree": 1, "heads/team/x": 1})
    return repo


@pytest.mark.parametrize("text", ["fix", "fix^", "fix~1", "fix..main", "v1.0...fix", "fix^!", "main ^fix", "v2"])
def test_a_name_with_two_meanings_is_refused_wherever_it_stands(repo, text):
    with pytest.raises(AmbiguousRevision, match=r"is ambiguous.* refs/tags/\w+ .* or refs/"):
        repo.history().in_range(text)


def test_a_branch_named_like_another_commit_is_ambiguous(repo):
    name = repo.commits[0][:9]
    repo.git("branch", name, "main")
    with pytest.raises(AmbiguousRevision, match=repo.commits[0]):
        repo.history().resolve(name)


@pytest.mark.parametrize(
    ("text", "indices"),
    [
        ("tags/fix..refs/heads/fix", [3]),
        ("v1.0^!", [1]),
        ("theirs..main", [5, 4]),
        ("theirs~1...it's", [4, 3]),
        ("main ^theirs^", [5, 4, 3]),
        ("main~1..", [5]),
        ("-n 1 theirs", [3]),
    ],
)
def test_a_name_with_one_meaning_is_read(repo, text, indices):
    assert repo.history().in_range(text) == [repo.commits[index] for index in indices]


def test_a_name_that_is_known_to_be_a_branch_or_a_tag_is_not_ambiguous(repo):
    assert repo.history().on_branch("fix")[0] == repo.commits[3]
    assert AsvRepo(repo.history()).get_date_from_name("fix") == 1000 * (START + 2)
    assert repo.history().nickname(repo.commits[1]) == "v1.0"


@pytest.mark.parametrize(("text", "message"), [("v1.0...mian", "'mian'.*mean 'main'"), ("--nonsense", "the range")])
def test_a_bad_range_names_its_fault(repo, text, message):
    with pytest.raises(UnknownRevision, match=message):
        repo.history().in_range(text)


@pytest.mark.parametrize("name", ["worktree", "team/x", "fix"])
def test_a_side_that_is_both_a_revision_and_something_else_is_ambiguous(repo, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    project = memory_lab(tmp_path, ["ops.time_a"], stepping({})).project
    project.location = str(repo.folder)
    Repo(tmp_path / "team/x").commit()
    with pytest.raises(AmbiguousRevision):
        resolve_target(project, repo.history(), name)
