"""Every way of getting a commit's files brings those of its submodules."""

import shutil

import pytest
from git_graphs import Repo

from opwatch.builds.histories.git import GitHistory
from opwatch.builds.targets import RevisionTarget
from opwatch.labs.dask.payload import PackedRevision
from opwatch.system.errors import BuildError

pytestmark = pytest.mark.real

FILES = ("top", "the lib/middle", "the lib/inner/bottom")


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream")
    inner, library, top = (Repo(folder / name) for name in ("inner", "library", "top"))
    inner.commit(bottom="old")
    library.git("submodule", "add", "../inner", "inner")
    library.commit(middle="old")
    top.git("submodule", "add", "../library", "the lib")
    top.commit(top="old")
    return top


def contents(history, commit, folder, how="unpack_source"):
    getattr(history, how)(commit, folder)
    return [(folder / name).read_text() for name in FILES]


def test_edits_inside_submodules_reach_every_kind_of_build_and_nothing_is_changed(upstream, tmp_path):
    repo = upstream.clone(tmp_path / "clone", "--recursive", "--depth=1")
    history = repo.history()
    Repo(repo.folder / "the lib", create=False).commit(middle="committed")
    (repo.folder / FILES[2]).write_text("edited")
    status = repo.git("status", "--porcelain=2")
    commit, expected = history.commit_working_tree(), ["old", "committed", "edited"]
    assert (history.commit_working_tree(), repo.git("status", "--porcelain=2")) == (commit, status)
    assert contents(history, commit, tmp_path / "a") == expected
    assert contents(history, commit, tmp_path / "b", "check_out") == expected
    assert contents(history, history.resolve("HEAD"), tmp_path / "b", "check_out") == ["old"] * 3
    statuses = Repo(tmp_path / "b", create=False).git("submodule", "status", "--recursive").splitlines()
    assert [status[0] in "+-" for status in statuses] == [False, False]

    packed = PackedRevision.of(RevisionTarget.at(history, commit))
    shutil.rmtree(repo.folder)
    (tmp_path / "worker").mkdir()
    sent = packed.unpack(tmp_path / "worker", history).history
    assert contents(sent, commit, tmp_path / "c") == contents(sent, commit, tmp_path / "d", "check_out") == expected
    assert Repo(tmp_path / "d/the lib", create=False).git("log", "--format=%s") == "Working tree"


def test_only_the_needed_paths_are_unpacked_from_a_commit_and_its_submodules(upstream, tmp_path):
    history = upstream.history()
    history.unpack_source(history.resolve("HEAD"), tmp_path, [tmp_path / "the lib/inner", tmp_path / "to"])
    assert [name for name in FILES if (tmp_path / name).exists()] == ["the lib/inner/bottom"]


def test_a_mirror_fetches_submodules_once(upstream, tmp_path, capsys):
    history = GitHistory(upstream.folder.as_uri(), mirror=tmp_path / "mirrors/top")
    for name in "ab":
        assert contents(history, history.resolve("HEAD"), tmp_path / name) == ["old"] * 3
    assert capsys.readouterr().err.count("Fetching the submodule") == 2


def test_a_staged_pointer_to_a_commit_that_exists_nowhere_fails_the_build(upstream, tmp_path):
    repo = upstream.clone(tmp_path / "clone")
    repo.git("update-index", "--cacheinfo", f"160000,{'1' * 40},the lib")
    with pytest.raises(BuildError, match="its submodule the lib at 11111111 can't be fetched"):
        repo.history().unpack_source(repo.history().commit_working_tree(), tmp_path / "a")


def test_a_checkout_from_inside_a_git_hook_leaves_the_hooks_repository_alone(tmp_path, monkeypatch):
    repo = Repo(tmp_path / "repo")
    old, new = repo.commit(top="old"), repo.commit(top="new")
    monkeypatch.setenv("GIT_DIR", str(repo.folder / ".git"))
    repo.history().check_out(old, tmp_path / "a")
    assert ((tmp_path / "a/top").read_text(), repo.git("rev-parse", "HEAD")) == ("old", new)
