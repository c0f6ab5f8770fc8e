"""Nightly wheels as a history, and the commits that wheels record. The indexes are on loopback."""

import hashlib
import re
import shutil
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

import numpy
import pytest
from asv.config import Config
from chainer_repository import ROOT
from nightly_support import Upstream, serve_wheels

from opwatch.builds.histories import open_history
from opwatch.builds.histories.git import GitHistory
from opwatch.builds.histories.nightlies import use_nightlies_if_named
from opwatch.builds.histories.ranges import including_start
from opwatch.builds.histories.source_commits import ends_on_main, fetch_originals, recorded_commit
from opwatch.project.nightlies import UPSTREAMS
from opwatch.project.pip_settings import PipSettings
from opwatch.project.project import Project
from opwatch.system.errors import BuildError, OpwatchError


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(PipSettings, "read", lambda: PipSettings())
    monkeypatch.chdir(tmp_path)
    with serve_wheels(tmp_path / "index") as index:
        yield index


def publish(index, name, *versions):
    for version in versions:
        index.add(name, version)


def project_for(index, *typed, framework="torch", repo="releases", **settings):
    own = {"framework": framework, "index_url": index.url, **settings}
    project = Project(Config.from_json({"repo": repo, "opwatch": own}))
    use_nightlies_if_named(project, typed)
    return project


def names_in(history, range_spec):
    return [history.name(commit) for commit in including_start(history, range_spec)]


def measure(project, *names):
    """Stores what a run stores about the revisions that it measures."""
    project.is_measuring = True
    history = open_history(project)
    return history.describe([history.resolve(name) for name in names])


def test_nightlies_are_a_history_apart_from_the_releases(index, tmp_path):
    publish(index, "torch", "2.5.0+cpu", "2.6.0rc1+cpu", "2.6.0.dev20241111+cpu", "2.7.0.dev20241112+cpu")
    [release] = measure(project_for(index, "HEAD"), "HEAD")
    assert (release.name, release.id) == ("2.5.0", hashlib.sha1(b"torch==2.5.0").hexdigest())
    stored = {path: path.read_bytes() for path in (tmp_path / "results/torch").iterdir()}

    project = project_for(index, "2024-11-11..")
    old, new = measure(project, "2024-11-11", "HEAD")
    assert (old.name, new.name, new.follows) == ("2.6.0.dev20241111+cpu", "2.7.0.dev20241112+cpu", True)
    assert new.date == 1000 * datetime(2024, 11, 12, tzinfo=timezone.utc).timestamp()
    assert project.results_dir.name == "torch-nightly-cpu"
    assert project.options == ("--framework", "torch", "--repo", "nightlies+cpu")
    assert {path: path.read_bytes() for path in (tmp_path / "results/torch").iterdir()} == stored
    assert names_in(open_history(project_for(index)), "HEAD") == ["2.5.0"]


@pytest.mark.parametrize("name", ["2024-11-12", "2.6.0.dev20241112", "v2.6.0.dev20241112+cpu", "2024-11-13^"])
def test_each_name_of_a_nightly_gives_the_same_wheel_and_folder(index, name):
    publish(index, "torch", "2.6.0.dev20241112+cpu", "2.6.0.dev20241113+cpu")
    project = project_for(index, name, history="mine")
    history = open_history(project)
    assert str(history.published_version(history.resolve(name))) == "2.6.0.dev20241112+cpu"
    assert project.results_dir.name == "mine-nightly-cpu"


def test_names_that_had_a_meaning_keep_it(index, tmp_path):
    publish(index, "torch", "2.6.0.dev20241111", "2.6.0.dev20241112")
    measure(project_for(index, "2.6.0.dev20241112", prereleases=True), "2.6.0.dev20241112")
    assert project_for(index, "2.6.0.dev20241112").results_dir.name == "torch"
    assert project_for(index, "2.6.0.dev20241111").results_dir.name == "torch-nightly"
    (tmp_path / "2024-11-12").mkdir()
    assert project_for(index, "2024-11-12").location == "releases"
    Upstream(tmp_path / "nightlies", "torch")
    assert project_for(index, "2024-11-11", repo="nightlies").location == str(tmp_path / "nightlies")


def test_a_day_without_a_wheel_is_never_replaced_in_silence(index, capsys):
    publish(index, "torch", "2.6.0.dev20241110+cpu", "2.6.0.dev20241113+cpu")
    index.add("torch", "2.6.0.dev20241112+cpu", tag="cp27-none-any")
    history = open_history(project_for(index, repo="nightlies"))
    with pytest.raises(OpwatchError, match=r"no nightly of torch for 2024-11-11. .*20241110\+cpu and .*20241113\+cpu"):
        history.resolve("2024-11-11")
    with pytest.raises(OpwatchError, match="can't run on Python"):
        history.published_version(history.resolve("2024-11-12"))
    assert names_in(history, "2024-11-10..2024-11-13") == ["2.6.0.dev20241110+cpu", "2.6.0.dev20241113+cpu"]
    assert "Leaving out torch 2.6.0.dev20241112+cpu" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("2024-13-01", "is not a date"),
        ("2.5.0", "can't mix"),
        ("2.6.0.dev0", "overwrites"),
    ],
)
def test_a_wrong_name_is_explained(index, name, words):
    publish(index, "torch", "2.5.0", "2.6.0.dev20241110")
    with pytest.raises(OpwatchError, match=words):
        open_history(project_for(index, "2024-11-10")).resolve(name)


@pytest.mark.parametrize(
    ("name", "is_too_old"),
    [("2024-11-09", True), ("2.6.0.dev20240101+cpu", True), ("HEAD~3", True), ("2024-11-14", False)],
)
def test_a_nightly_beyond_the_index_is_answered_with_what_the_index_keeps(index, name, is_too_old):
    publish(index, "torch", *(f"2.6.0.dev202411{day}+cpu" for day in (10, 11, 13)))
    index.add("torch", "2.6.0.dev20241108+cpu", tag="cp27-none-any")
    with pytest.raises(OpwatchError, match=r"has 3, from 2.6.0.dev20241110\+cpu to 2.6.0.dev20241113\+cpu") as error:
        open_history(project_for(index, repo="nightlies")).resolve(name)
    assert (f"releases, or the commits with --repo {UPSTREAMS['torch'].repository}" in str(error.value)) == is_too_old


def test_a_measured_nightly_that_the_index_has_dropped_says_what_is_left(index):
    old = index.add("torch", "2.6.0.dev20241110+cpu")
    index.add("torch", "2.6.0.dev20241111+cpu")
    measure(project_for(index, repo="nightlies"), "HEAD^")
    old.unlink()
    history = open_history(project_for(index, repo="nightlies"))
    with pytest.raises(BuildError, match=r"no longer on the index. The index has only 2.6.0.dev20241111\+cpu. For an"):
        history.published_version(history.resolve("2024-11-10"))


def test_the_manuals_examples_need_no_particular_day(index):
    publish(index, "torch", *(f"9.0.dev{date(2099, 1, 1) + timedelta(day):%Y%m%d}+cpu" for day in range(60)))
    section = (ROOT / "docs/reference/revisions.md").read_text().partition("## Nightly wheels")[2]
    examples = re.findall(r"(?m)^opwatch (?:bisect|compare) (\S+) (\S+)(?: --repo (\w+))?", section)
    assert examples
    for old, new, repo in examples:
        history = open_history(project_for(index, old, new, repo=repo or "releases"))
        assert history.resolve(old) != history.resolve(new)


def test_kinds_of_build_are_never_mixed(index):
    publish(index, "torch", *(f"2.6.0.dev202411{end}" for end in ("10+cpu", "10+cu124", "11+cu124", "12+cpu", "12")))
    index.add("torch", "2.6.0.dev20241112+rocm6.2", tag="cp27-none-any")
    with pytest.raises(OpwatchError, match=r"cpu, cu124\. Choose one, as in --repo nightlies\+cpu"):
        open_history(project_for(index, "2024-11-10"))
    with pytest.raises(OpwatchError, match="different kinds of build"):
        project_for(index, "2.6.0.dev20241110+cpu..2.6.0.dev20241111+cu124")
    with pytest.raises(OpwatchError, match=r"no \+xpu nightlies of torch\. It has cpu, cu124"):
        open_history(project_for(index, repo="nightlies+xpu")).resolve("HEAD")
    cpu, cuda = project_for(index, "2.6.0.dev20241110+cpu"), project_for(index, repo="nightlies+cu124")
    assert names_in(open_history(cpu), "HEAD") == ["2.6.0.dev20241110+cpu", "2.6.0.dev20241112+cpu"]
    assert names_in(open_history(cuda), "HEAD") == ["2.6.0.dev20241110+cu124", "2.6.0.dev20241111+cu124"]
    assert cpu.results_dir != cuda.results_dir
    with pytest.raises(OpwatchError, match="no nightly"):
        open_history(cpu).resolve("2.6.0.dev20241110+cu124")


def test_numpys_nightlies_of_one_day_are_ordered_by_upload(index):
    versions = [f"2.3.0.dev0+git{stamp}" for stamp in ("20241111.ccccccc", "20241112.fffffff", "20241112.0123456")]
    for hour, version in enumerate(versions):
        index.add("numpy", version, uploaded=1731400000 + 3600 * hour)
    index.add("numpy", "2.3.0.dev0")
    project = project_for(index, "2024-11-11", framework="numpy")
    history = open_history(project)
    # A version drops the leading zero of a hash that has only digits.
    expected = [*versions[:2], "2.3.0.dev0+git20241112.123456"]
    assert names_in(history, "HEAD") == expected
    assert history.name(history.resolve(versions[2])) == expected[2]
    with pytest.raises(OpwatchError, match="ambiguous"):
        history.resolve("2024-11-12")
    measure(project, *versions)
    shutil.rmtree(index.folder / "numpy")
    assert names_in(open_history(project_for(index, "2024-11-11", framework="numpy")), "HEAD") == expected


@pytest.mark.parametrize(("version", "words"), [("2.3.0.dev0", "each new build overwrites it"), ("2.2.0", "index_url")])
def test_an_index_without_dated_nightlies_says_what_to_do(index, version, words):
    index.add("numpy", version)
    with pytest.raises(OpwatchError, match=words):
        open_history(project_for(index, "2024-11-11", framework="numpy")).resolve("2024-11-11")


def test_measured_nightlies_outlive_the_index(index):
    old = index.add("torch", "2.6.0.dev20241110+cpu")
    index.add("torch", "2.6.0.dev20241111+cpu")
    measured = measure(project_for(index, repo="nightlies"), "HEAD^", "HEAD")
    for remove in (old.unlink, lambda: shutil.rmtree(old.parent)):
        remove()
        project = project_for(index, repo="nightlies")
        history = open_history(project)
        assert history.on_branch(None) == [one.id for one in reversed(measured)]
        assert project.results_dir.name == "torch-nightly-cpu"


def test_the_commit_is_read_from_a_real_installation():
    site = Path(numpy.__file__).parent.parent
    assert recorded_commit(UPSTREAMS["numpy"], site) == numpy.version.git_revision


@pytest.mark.parametrize("value", ["'Unknown'", "''", "'--upload-pack=x'", f"'{'a' * 40}; ls'"])
def test_only_a_hash_counts_as_a_recorded_commit(tmp_path, value):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/version.py").write_text(f"git_version = {value}\n")
    assert recorded_commit(UPSTREAMS["torch"], tmp_path) is None


def test_commits_of_the_nightly_branch_lead_to_those_of_main(tmp_path, monkeypatch):
    upstream = Upstream(tmp_path / "upstream", "torch")
    for name, value in upstream.variables.items():
        monkeypatch.setenv(name, value)
    (old, old_copy), (new, new_copy) = (
        (upstream.commit(day), upstream.cut_nightly(day)) for day in ("2024-11-10", "2024-11-11")
    )
    assert fetch_originals(UPSTREAMS["torch"], [old_copy, new_copy]) == [old, new]
    assert fetch_originals(UPSTREAMS["torch"], [old_copy, "1" * 40]) is None

    project = Project(Config.from_json({"repo": str(upstream.folder), "opwatch": {"framework": "torch"}}))
    history = GitHistory(project.location)
    assert ends_on_main(project, history, old_copy, "nightly") == (old, new)
    assert ends_on_main(project, history, old, "main") == (old, "main")
    upstream.git("clone", "--quiet", "--single-branch", "-b", "nightly", upstream.folder.as_uri(), tmp_path / "alone")
    assert ends_on_main(project, GitHistory(str(tmp_path / "alone")), old_copy, new_copy) == (old_copy, new_copy)
