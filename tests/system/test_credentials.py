"""Credentials in URLs: none is shown or stored, and those that release 0.1.0 stored are removed. All are made up."""

import json
import shutil

import pytest
from asv.config import Config
from chainer_repository import ROOT
from hypothesis import given
from hypothesis import strategies as st

from opwatch.plugin.credentials import keep_credentials_from_asv
from opwatch.project.location import git_history_name
from opwatch.project.project import Project
from opwatch.results.access import prepare_to_read, writing_in
from opwatch.system import credentials
from opwatch.system.credentials import hide, protect, with_credentials, without_credentials

TOKEN = "made-up-token"
URL = "https://example.invalid/team/x.git"
SAMPLE = ROOT / "tests/samples/format-1/chainer"


@pytest.fixture(autouse=True)
def forget_credentials(monkeypatch):
    monkeypatch.setattr(credentials, "_full_urls", {})
    monkeypatch.setattr(credentials, "_secrets", set())


@pytest.mark.parametrize(
    ("url", "public"),
    [
        (f"https://me:{TOKEN}@host/x.git", "https://host/x.git"),
        (f"https://{TOKEN}@host:8080/x.git", "https://host:8080/x.git"),
        (f"https://me@mail.invalid:{TOKEN}@host/x.git", "https://host/x.git"),
        (f"https://me:a/b#{TOKEN}@host/x.git", "https://host/x.git"),
        (f"http://me:{TOKEN}@[::1]:80/x", "http://[::1]:80/x"),
        (f"https://host/simple?token={TOKEN}", "https://host/simple"),
        (f"ssh://git:{TOKEN}@host/x.git", "ssh://git@host/x.git"),
    ],
)
def test_a_url_loses_its_credentials_alone_and_in_text(url, public):
    assert without_credentials(url) == public
    assert hide(f"fatal: '{url}' refused") == f"fatal: '{public}' refused"


@pytest.mark.parametrize("joint", [":", ",", "/", "?next=", ".."])
def test_a_url_inside_another_loses_its_credentials(joint):
    url, public = "http://me:short@host:80/x.git", "http://host:80/x.git"
    assert hide(f"Try {url}{joint}{url} now") == f"Try {public}{joint}{public} now"


@pytest.mark.parametrize("url", ["git@host:team/x.git", "ssh://git@host/x", "https://host:8080/@team/x", "/a/b@c"])
def test_a_location_without_credentials_stays_as_it_is(url):
    assert protect(url) == hide(url) == url


# After an unescaped @, a /, ? or # ends the host, so no program could log in with such a password.
@given(st.text("abc:/?#%=&+ '\"<", max_size=8) | st.text("abc:@%=&+ '\"<", max_size=8))
def test_any_password_is_hidden_and_still_logs_in(middle):
    url = f"https://me:x{middle}{TOKEN}@example.invalid/x.git"
    public = protect(url)
    assert TOKEN not in public + hide(f"Can't reach {url}.")
    assert with_credentials(public) == url


def with_token(number):
    return URL.replace("://", f"://me:{TOKEN}{number}@")


def project_at(folder, url, **config):
    folders = {f"{kind}_dir": str(folder / kind) for kind in ("env", "results", "html")}
    return Project(Config.from_json({"repo": url, "opwatch": {"framework": "chainer"}, **folders, **config}))


def migrate(project):
    with writing_in(project):
        pass


def store_as_released(folder, url, evidence, part=slice(None)):
    """Returns the history's results folder, which has that part of the sample's revisions."""
    name = git_history_name("chainer", url)
    results = shutil.copytree(SAMPLE, folder / "results" / name)
    files = sorted(results.glob("*/????????-*.json"))
    for path in set(files) - set(files[part]):
        path.unlink()
        path.with_suffix(".opwatch").unlink(missing_ok=True)
    places = {
        "site": (f"html/{name}/opwatch/data/site.json", json.dumps({"command": f"opwatch compare --repo {url} A B"})),
        "mirror": (f"env/mirrors/{name}/config", f'[remote "origin"]\n\turl = {url}\n'),
    }
    for path, text in (places[kind] for kind in evidence):
        (folder / path).parent.mkdir(parents=True)
        (folder / path).write_text(text)
    return results


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def values_in(history):
    """As text, so that a skipped case's NaN equals itself."""
    files = {path.name: json.loads(path.read_text()) for path in history.glob("*/????????-*.json")}
    return {(file, name): repr(row[0]) for file, data in files.items() for name, row in data["results"].items()}


def test_histories_of_old_tokens_join_without_loss(tmp_path, capsys):
    store_as_released(tmp_path, with_token(1), ["site"], slice(0, 1))
    store_as_released(tmp_path, with_token(2), ["mirror"], slice(1, None))
    project = project_at(tmp_path, with_token(3))
    migrate(project)
    assert [path.name for path in (tmp_path / "results").iterdir()] == [git_history_name("chainer", URL)]
    assert values_in(tmp_path / "results" / project.history_name) == values_in(SAMPLE) != {}
    assert TOKEN not in str(contents(tmp_path))
    assert "should be replaced" in capsys.readouterr().err
    migrate(project)
    assert capsys.readouterr().err == ""


def test_a_join_that_was_killed_is_finished(tmp_path):
    store_as_released(tmp_path, URL, [], slice(0, 1))
    old, name = store_as_released(tmp_path, with_token(1), [], slice(1, None)), git_history_name("chainer", URL)
    (tmp_path / "results/.joining").mkdir()
    old.rename(tmp_path / "results/.joining" / name)
    migrate(project_at(tmp_path, URL))
    assert values_in(tmp_path / "results" / name) == values_in(SAMPLE)
    assert not (tmp_path / "results/.joining").exists()


def test_reading_finds_the_old_folder_and_changes_nothing(tmp_path):
    old = store_as_released(tmp_path, with_token(1), ["site", "mirror"])
    before = contents(tmp_path)
    prepare_to_read(project := project_at(tmp_path, with_token(2)))
    assert project.results_dir == old
    assert contents(tmp_path) == before


def test_a_folder_of_unknown_origin_is_pointed_out_and_left(tmp_path, capsys):
    old = store_as_released(tmp_path, with_token(1), [])
    migrate(project_at(tmp_path, with_token(2)))
    assert values_in(old) == values_in(SAMPLE)
    assert f"If {old} holds" in capsys.readouterr().err


def test_a_config_keeps_no_credential_in_what_is_published(tmp_path):
    project = project_at(tmp_path, with_token(1), project_url=with_token(1), show_commit_url=f"{with_token(1)}/c?id=")
    assert TOKEN not in repr((vars(project.conf), project.options, project.location))
    assert project.conf.show_commit_url == f"{URL}/c?id="


@pytest.mark.parametrize("may_write", [False, True])
def test_asvs_own_site_is_cleaned_by_a_run_that_writes(tmp_path, may_write):
    parameter = "https://user:example@example.invalid/"
    (tmp_path / "index.json").write_text(json.dumps({"show_commit_url": with_token(1), "params": [parameter]}))
    keep_credentials_from_asv(Config.from_json({"repo": ".", "html_dir": str(tmp_path)}), may_write)
    link = URL if may_write else with_token(1)
    assert json.loads((tmp_path / "index.json").read_text()) == {"show_commit_url": link, "params": [parameter]}
