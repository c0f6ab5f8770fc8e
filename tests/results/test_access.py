"""Every command that writes first removes what earlier releases left behind. The tokens are made up."""

import json

import pytest
from asv.config import Config
from git_graphs import Repo
from support import Workspace

from opwatch.project.location import git_history_name
from opwatch.project.project import Project
from opwatch.results.access import writing_in

TOKEN = "made-up-token"
URL = "https://example.invalid/team/x.git"
WITH_TOKEN = URL.replace("://", f"://me:{TOKEN}@")


def mirror_as_released(upstream, env_dir, url):
    """With the URL in each place where some version of git writes it."""
    mirror = upstream.clone(env_dir / "mirrors" / git_history_name("chainer", url), "--mirror")
    mirror.git("config", "remote.origin.url", url)
    mirror.git("update-ref", "--create-reflog", "-m", f"clone: from {url}", "refs/heads/other", "HEAD")
    (mirror.folder / "FETCH_HEAD").write_text(f"{mirror.git('rev-parse', 'HEAD')}\t\tbranch 'main' of {url}\n")
    return mirror


def leaks(folder):
    return [path for path in folder.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


def migrate(folder):
    folders = {f"{kind}_dir": str(folder / kind) for kind in ("env", "results", "html")}
    with writing_in(Project(Config.from_json({"repo": URL, "opwatch": {"framework": "chainer"}, **folders}))):
        pass


@pytest.fixture
def upstream(tmp_path):
    repo = Repo(tmp_path / "upstream")
    repo.commit()
    return repo


@pytest.fixture
def old_project(tmp_path, upstream):
    """It now tracks a local repository, so no command reaches the mirror's URL."""
    mirror_as_released(upstream, tmp_path / "env", WITH_TOKEN)
    return Workspace(tmp_path / "project", tmp_path / "env", repo=upstream.folder)


@pytest.mark.parametrize(
    "url",
    [
        WITH_TOKEN,
        URL.replace("://", f"://{TOKEN}@"),
        URL.replace("://", f"://me@mail.invalid:{TOKEN}@"),
        URL.replace("://", f"://me:a/b#;{TOKEN}@"),
        f"{URL}?private_token={TOKEN}",
    ],
)
def test_a_mirror_loses_its_token_and_keeps_its_commits(tmp_path, upstream, url):
    mirror_as_released(upstream, tmp_path / "env", url)
    assert len(leaks(tmp_path)) == 3
    migrate(tmp_path)
    (folder,) = (tmp_path / "env/mirrors").iterdir()
    mirror = Repo(folder, create=False)
    assert (folder.name, leaks(tmp_path)) == (git_history_name("chainer", URL), [])
    assert mirror.git("config", "remote.origin.url") == URL
    assert mirror.git("rev-parse", "other") == upstream.git("rev-parse", "HEAD")


# Each ends at its unknown revision, or at the lack of results, before anything is built.
@pytest.mark.parametrize(
    "command",
    [
        "opwatch track unknown",
        "opwatch compare unknown HEAD",
        "opwatch compare unknown HEAD --stmt pass --framework chainer",
        "opwatch sweep relu unknown",
        "opwatch versus relu --framework chainer=unknown",
        "opwatch merge benchmarks",
        "asv continuous unknown HEAD",
        "asv publish unknown",
    ],
)
def test_whichever_command_writes_first_cleans_the_mirror(old_project, tmp_path, command):
    assert "should be replaced" in old_project.run(*command.split(), expect=2)
    assert leaks(tmp_path) == []


def test_a_command_that_only_reads_leaves_the_mirror(old_project, tmp_path):
    before = leaks(tmp_path)
    assert "has no results" in old_project.run("opwatch", "export", expect=2)
    assert leaks(tmp_path) == before != []


def test_own_work_moves_the_results_that_only_the_mirror_identifies(old_project):
    results = old_project.folder / "results"
    (results / git_history_name("chainer", WITH_TOKEN)).mkdir(parents=True)
    old_project.run("opwatch", "compare", "unknown", "HEAD", "--stmt", "pass", "--framework", "chainer", expect=2)
    assert [one.name for one in results.iterdir()] == [git_history_name("chainer", URL)]


def test_the_folders_of_own_work_lose_arguments_and_matrix_secrets(tmp_path):
    stored = {"env_name": f"py-HF_TOKEN{TOKEN}", "env_vars": {"HF_TOKEN": TOKEN}, "results": {"work.time": [[1.0]]}}
    files = {
        "old/opwatch_timings/work.py": f"WORK = {{'arguments': ('--token', '{TOKEN}')}}",
        "old/results/chainer/machine/machine.json": "{}",
        f"old/results/chainer/machine/01234567-{stored['env_name']}.json": json.dumps(stored),
        "new/opwatch_timings/work.py": "import os",
    }
    for name, text in files.items():
        (tmp_path / "env/work" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "env/work" / name).write_text(text)
    migrate(tmp_path)
    assert leaks(tmp_path) == []
    assert (tmp_path / "env/work/new/opwatch_timings/work.py").exists()
    renamed = tmp_path / "env/work/old/results/chainer/machine/01234567-py.json"
    assert json.loads(renamed.read_text())["results"] == stored["results"]
