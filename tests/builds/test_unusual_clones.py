"""Every way of getting a commit's files works on the clones that people have: partial, sparse, or someone else's."""

import os
import shutil
import subprocess
import tarfile

import pytest
from git_graphs import Repo

from opwatch.builds.targets import RevisionTarget
from opwatch.labs.dask.payload import PackedRevision
from opwatch.system.errors import BuildError, OpwatchError

pytestmark = pytest.mark.real

FILES = ("top", "folder/deep", "library/inner")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files to another user")


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream")
    library, top = Repo(folder / "library"), Repo(folder / "top")
    library.commit(inner="old")
    top.git("submodule", "add", "../library", "library")
    (top.folder / "folder").mkdir()
    top.commit(**{"top": "old", "folder/deep": "old"})
    top.git("tag", "--annotate", "--message", "Release", "v1.0")
    library.commit(inner="new")
    top.git("submodule", "update", "--remote")
    top.commit(**{"top": "new", "folder/deep": "new"})
    for one in (library, top):
        one.git("config", "uploadpack.allowFilter", "true")
        one.git("config", "uploadpack.allowAnySHA1InWant", "true")
    return top


@pytest.fixture(autouse=True)
def gitconfig(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return tmp_path / "gitconfig"


def contents(history, commit, folder, how):
    if how == "pack":
        folder.mkdir()
        history = PackedRevision.of(RevisionTarget.at(history, commit)).unpack(folder, history).history
        folder, how = folder / "files", "check_out"
    getattr(history, how)(commit, folder)
    return [(folder / name).read_text() for name in FILES]


def give_away(folder):
    subprocess.run(["chown", "--recursive", "12345", folder], check=True)


@pytest.mark.parametrize("how", ["unpack_source", "check_out", "pack"])
@pytest.mark.parametrize("left_out", ["blob:none", "tree:0"])
def test_a_partial_clone_builds_a_commit_that_it_never_checked_out(upstream, tmp_path, how, left_out):
    options = (f"--filter={left_out}", "--origin=other", "--recurse-submodules", "--also-filter-submodules")
    history = upstream.clone(tmp_path / "clone", *options).history()
    assert contents(history, history.resolve("v1.0"), tmp_path / "build", how) == ["old"] * 3


def test_a_checkout_of_a_partial_clone_moves_to_another_commit_and_knows_its_version(upstream, tmp_path):
    history = upstream.clone(tmp_path / "clone", "--filter=blob:none", "--no-checkout").history()
    history.check_out(history.resolve("v1.0"), tmp_path / "build")
    assert contents(history, history.resolve("HEAD"), tmp_path / "build", "move_checkout") == ["new"] * 3
    build = Repo(tmp_path / "build", create=False)
    assert build.git("describe", "--dirty") == upstream.git("describe")


@pytest.mark.parametrize(("left_out", "downloads"), [("blob:none", 1), ("tree:0", 2)])
def test_the_edits_of_many_commits_are_downloaded_together(tmp_path, left_out, downloads):
    upstream = Repo(tmp_path / "upstream")
    upstream.git("config", "uploadpack.allowFilter", "true")
    commits = [upstream.commit(wanted=f"text {n}", other=f"other {n}") for n in range(5)]
    clone = upstream.clone(tmp_path / "clone", f"--filter={left_out}", "--no-checkout")
    edits = list(clone.history().edited_files(commits, lambda path: path == "wanted"))
    assert [(one.before, one.after) for one in edits] == [(b"text %d" % n, b"text %d" % (n + 1)) for n in range(4)]
    assert len(list(clone.folder.glob(".git/objects/pack/*.pack"))) == 1 + downloads
    assert clone.git("rev-list", "--objects", "--quiet", "--missing=print", "HEAD").count("?") == 5


def test_a_partial_clone_that_is_cut_off_from_its_server_says_so(upstream, tmp_path):
    clone = upstream.clone(tmp_path / "clone", "--filter=blob:none")
    clone.git("remote", "set-url", "origin", tmp_path / "nowhere")
    with pytest.raises(BuildError, match="is a partial clone, and can't download them from origin"):
        clone.history().check_out(clone.history().resolve("v1.0"), tmp_path / "build")


def test_the_working_tree_of_a_sparse_partial_clone_has_the_files_that_are_left_out(upstream, tmp_path):
    clone = upstream.clone(tmp_path / "clone", "--filter=blob:none", "--sparse")
    (clone.folder / "top").write_text("edited")
    history = clone.history()
    assert not (clone.folder / "folder").exists()
    assert contents(history, history.commit_working_tree(), tmp_path / "build", "check_out") == ["edited", "new", "new"]


@as_root
@pytest.mark.parametrize("how", ["unpack_source", "check_out", "pack"])
def test_a_safe_directory_of_another_user_builds_and_gains_no_file(upstream, tmp_path, gitconfig, how):
    clone = upstream.clone(tmp_path / "clone", "--filter=blob:none", "--recurse-submodules")
    for name in ("top", "library/inner"):
        (clone.folder / name).write_text("edited")
    give_away(clone.folder)
    gitconfig.write_text(f"[safe]\ndirectory = {clone.folder}\n")
    before, history = set(clone.folder.rglob("*")), clone.history()
    assert contents(history, history.commit_working_tree(), tmp_path / "a", how) == ["edited", "new", "edited"]
    assert contents(history, history.resolve("v1.0"), tmp_path / "b", how) == ["old"] * 3
    assert set(clone.folder.rglob("*")) == before


@as_root
def test_another_users_repository_that_is_not_declared_safe_is_refused_even_inside_ours(upstream, tmp_path):
    clone = upstream.clone(Repo(tmp_path / "ours").folder / "theirs")
    give_away(clone.folder)
    with pytest.raises(OpwatchError, match=r"git config --global --add safe\.directory .*theirs"):
        clone.history().resolve("HEAD")


def test_a_commit_unpacks_like_a_checkout_on_a_python_whose_tarfile_has_no_filters(tmp_path, monkeypatch):
    extract_all = tarfile.TarFile.extractall
    monkeypatch.setattr(tarfile.TarFile, "extractall", lambda self, path, members: extract_all(self, path, members))
    repo = Repo(tmp_path / "repo")
    shutil.copy(shutil.which("true"), repo.folder / "program")
    (repo.folder / "link").symlink_to("text")
    (repo.folder / "outside").symlink_to("/usr/include")
    commit = repo.commit(text="words")
    repo.history().unpack_source(commit, tmp_path / "a")
    repo.history().check_out(commit, tmp_path / "b")
    unpacked, checked_out = ({one.name: one.lstat().st_mode for one in (tmp_path / to).glob("[!.]*")} for to in "ab")
    assert unpacked == checked_out
    assert (tmp_path / "a/link").read_text() == "words"


def test_moving_a_checkout_keeps_the_time_of_a_file_that_was_touched_but_restores_one_that_was_edited(tmp_path):
    repo, build = Repo(tmp_path / "repo"), tmp_path / "build"
    old, new = repo.commit(header="same", edited="same", source="old"), repo.commit(source="new")
    repo.history().check_out(old, build)
    os.utime(build / "header", (1000, 1000))
    (build / "edited").write_text("else")
    repo.history().move_checkout(new, build)
    assert (build / "header").stat().st_mtime == 1000
    assert [(build / name).read_text() for name in ("edited", "source")] == ["same", "new"]
