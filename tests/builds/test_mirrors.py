"""A repository behind a password, served by the test itself."""

import base64
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from asv.config import Config
from git_graphs import Repo

from opwatch.builds.histories import open_history
from opwatch.builds.histories.git import GitHistory
from opwatch.builds.histories.mirrors import Remote
from opwatch.project.project import Project
from opwatch.results.access import writing_in
from opwatch.system.errors import OpwatchError

pytestmark = pytest.mark.real

SECRET = "s3cr3t"
PASSWORD = f"{SECRET}=/+"


class Guarded(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == f"Basic {base64.b64encode(f'name:{PASSWORD}'.encode()).decode()}":
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The repository, and its URL with a gap for the credentials."""
    (tmp_path / "gitconfig").write_text(
        f"[credential]\nhelper = store --file {tmp_path}/stored\n[core]\nlogAllRefUpdates = always\n"
    )
    for name, value in {"GIT_CONFIG_GLOBAL": tmp_path / "gitconfig", "GIT_TERMINAL_PROMPT": 0, "no_proxy": "*"}.items():
        monkeypatch.setenv(name, str(value))
    library, repo = Repo(tmp_path / "served/library"), Repo(tmp_path / "served/repo")
    library.commit(file="text")
    repo.git("submodule", "add", "../library", "library")
    repo.git("config", "--file", ".gitmodules", "submodule.library.url", "../../library/.git")
    repo.commit()
    for one in (library, repo):
        one.git("update-server-info")
    with HTTPServer(("127.0.0.1", 0), partial(Guarded, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield repo, f"http://{{}}@127.0.0.1:{server.server_port}/repo/.git"
        server.shutdown()


def leaks(folder):
    return [path for path in folder.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


def test_cloning_fetching_and_building_store_no_credentials(served, tmp_path, capsys):
    (repo, url), mirror = served, tmp_path / "mirrors/repo"
    GitHistory(url.format(f"name:{PASSWORD}"), mirror).resolve("HEAD")
    new = repo.commit()
    repo.git("update-server-info")
    history = GitHistory(url.format(f"name:{PASSWORD}"), mirror)
    history.fetch()
    assert history.resolve("HEAD") == new
    history.check_out(new, tmp_path / "build")
    assert (tmp_path / "build/library/file").read_text() == "text"
    assert leaks(tmp_path) == []
    assert SECRET not in capsys.readouterr().err


@pytest.mark.parametrize("credentials", [f"name:{SECRET}", SECRET])
def test_a_refusal_does_not_repeat_the_credentials(served, tmp_path, credentials):
    with pytest.raises(OpwatchError, match=r"Can't clone http://127") as caught:
        GitHistory(served[1].format(credentials), tmp_path / "mirrors/repo").resolve("HEAD")
    assert SECRET not in f"{caught.value} {caught.value.__cause__}"


@pytest.mark.parametrize("credentials", [f"name:{SECRET}", f"name:{PASSWORD}", f"a@b.c:p@{SECRET}", SECRET])
def test_a_mirror_that_stores_credentials_is_cleaned_whatever_its_name(served, tmp_path, capsys, credentials):
    repo, url = served
    old = repo.clone(tmp_path / "env/mirrors/by-old-token", "--mirror")
    old.git("config", "remote.origin.url", url.format(credentials))
    old.git("update-ref", "-m", f"clone: from {url.format(credentials)}", "refs/heads/logged", "HEAD")
    config = {"repo": url.format(f"name:{PASSWORD}"), "opwatch": {"framework": "chainer"}}
    with writing_in(project := Project(Config.from_json(config), folder=tmp_path)):
        assert open_history(project).resolve("HEAD") == repo.git("rev-parse", "HEAD")
    assert leaks(tmp_path) == []
    assert "token should be replaced" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://a@b.c:p@ss@host:8/x", "https://host:8/x"),
        ("https://name:p/w@host/x@y", "https://host/x@y"),
        ("ssh://git:word@host/x", "ssh://git@host/x"),
        *((url, url) for url in ("git@host:x", "https://host:8/x@y", "file:///a@b/c", "http://[::1]:8/x@y")),
    ],
)
def test_only_credentials_leave_a_url(url, public):
    assert Remote.at(url).url == public


def test_credentials_go_to_no_other_site():
    remote = Remote.at("https://name:word@host/x")
    assert [remote.beside(url).credentials for url in ("https://host/y", "https://host.org/y")] == ["name:word", ""]


def test_a_mirror_follows_deleted_and_renamed_branches(tmp_path):
    repo, mirror = Repo(tmp_path / "repo"), tmp_path / "mirrors/repo"
    commits = repo.grow([(), (0,), (0,)], {"heads/main": 1, "heads/draft": 2})
    GitHistory(repo.folder.as_uri(), mirror).resolve("draft")
    repo.git("branch", "-D", "draft")
    repo.git("branch", "--move", "main", "trunk")
    history = GitHistory(repo.folder.as_uri(), mirror)
    history.fetch()
    assert history.resolve(None) == commits[1]
    assert [one.is_gone for one in history.describe(commits)] == [False, False, True]


def test_a_mirror_holds_branches_tags_and_only_the_pull_requests_that_are_named(tmp_path):
    repo, mirror = Repo(tmp_path / "repo"), Repo(tmp_path / "mirrors/repo", create=False)
    refs = {"heads/main": 0, "heads/fix/it": 0, "tags/v1": 0, "remotes/origin/old": 0}
    commits = repo.grow([(), (0,), (0,), (0,), (0,)], refs | {f"pull/{n}/head": n for n in (1, 2, 3, 4)})

    def next_run():
        history = GitHistory(repo.folder.as_uri(), mirror.folder)
        history.fetch()
        return history

    def held():
        return set(mirror.git("for-each-ref", "--format=%(refname:lstrip=1)").split())

    for _ in ("clone", "fetch"):
        assert next_run().resolve("fix/it") == commits[0]
        assert held() == set(refs)
    history = next_run()
    assert history.describe([commits[1]])[0].is_gone
    assert history.in_range("main..pull/1/head") == [commits[1]]
    assert [history.resolve(name) for name in ("refs/pull/2/head~0", commits[3])] == commits[2:4]
    assert history.subject(commits[1]) == "Change 1"
    assert held() == {*refs, "pull/1/head", "pull/2/head"}

    repo.git("update-ref", "refs/pull/1/head", commits[4])
    repo.git("update-ref", "-d", "refs/pull/2/head")
    assert next_run().resolve("pull/1/head") == commits[4]
    with pytest.raises(OpwatchError, match="Can't fetch pull/2/head"):
        next_run().resolve("pull/2/head")
    with pytest.raises(OpwatchError, match="Did you mean 'fix/it'"):
        next_run().resolve("fix/ti")
    with pytest.raises(OpwatchError, match="that pull request is pull/3/head"):
        next_run().resolve("#3")
