"""Secrets in a config's `matrix` and in benchmarks reach no file name, result, site or report. All are made up."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import pytest
from asv.config import Config
from chainer_repository import BIN, ROOT
from test_other_projects_history import Theirs

from opwatch.builds.environments import open_environments
from opwatch.project.project import Project
from opwatch.results.access import writing_in
from opwatch.system.errors import OpwatchError

TOKEN = "made-up-4711"
HARMLESS = {"TOKENIZERS_PARALLELISM": ["false"], "MAX_TOKENS": ["128"], "OMP_NUM_THREADS": ["2"], "AUTH": ["kerberos"]}
SAMPLE, SAMPLES_NAME = ROOT / "tests/samples/format-1/chainer", "virtualenv-py3.11-numpy1.26.4-threads1"
BENCHMARKS = """\
import os

def track_length():
    login = dict(password="written-in-the-code-4712")
    return len(os.environ["HF_TOKEN"])

def track_refused():
    print("sending", os.environ["HF_TOKEN"])
    raise PermissionError(os.environ["HF_TOKEN"] + " is refused")
"""


@pytest.fixture(autouse=True)
def own_variables(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))


def holding(secret, *folders):
    paths = [path for folder in folders for path in folder.rglob("*")]
    return [path for path in paths if secret in path.name or (path.is_file() and secret.encode() in path.read_bytes())]


def migrate(project):
    with writing_in(project):
        pass


def project_with(folder, **config):
    folders = {f"{kind}_dir": str(folder / kind) for kind in ("env", "results", "html")}
    return Project(Config.from_json({"repo": "releases", "opwatch": {"framework": "chainer"}, **folders, **config}))


@pytest.fixture
def theirs(tmp_path):
    theirs = Theirs(tmp_path)
    theirs.write("asv_bench/benchmarks/work.py", BENCHMARKS)
    theirs.configure(matrix={"env": {"HF_TOKEN": [TOKEN]}, "env_nobuild": {"MAX_TOKENS": ["128"]}})
    return theirs


def asv(theirs, *arguments, expect=0):
    return theirs.run(BIN / "asv", *arguments, cwd=theirs.folder, expect=expect)


def exported(theirs):
    rows = csv.DictReader(io.StringIO(theirs.opwatch("export")))
    return [(row["environment"].partition("-")[2].partition("-")[2], row["value"]) for row in rows if row["value"]]


@pytest.mark.real
def test_benchmarks_get_the_token_and_nothing_keeps_it(theirs):
    asv(theirs, "run", "HEAD^^!", "--show-stderr", expect=2)
    printed = theirs.output
    theirs.opwatch("track", "HEAD^!", expect=2)
    assert "*** is refused" in printed
    assert TOKEN not in printed + theirs.output
    assert holding(TOKEN, theirs.results, theirs.html, theirs.folder / "env") == []
    assert holding("written-in-the-code", theirs.results, theirs.html) == []
    assert exported(theirs) == [("MAX_TOKENS128", f"{len(TOKEN)}.0")] * 2


@pytest.mark.real
@pytest.mark.slow
def test_results_that_asv_stored_with_a_token_are_read_and_published_without_it(theirs):
    config = json.loads((theirs.folder / "asv.conf.json").read_text())
    theirs.configure(**config | {"plugins": [".quick_environment"]})
    asv(theirs, "machine", "--yes")
    asv(theirs, "run", "HEAD^^!", "--bench", "length")
    asv(theirs, "publish")
    theirs.configure(**config)
    stored = holding(TOKEN, theirs.results)
    assert exported(theirs) == [("MAX_TOKENS128", f"{len(TOKEN)}.0")]
    assert holding(TOKEN, theirs.results) == stored != []
    assert "MAX_TOKENS128" in asv(theirs, "show", "HEAD^")
    assert TOKEN not in theirs.output
    assert holding(TOKEN, theirs.results, theirs.html, theirs.folder / "env") == []
    asv(theirs, "run", "HEAD^!", "--bench", "length")
    asv(theirs, "publish")
    assert holding(TOKEN, theirs.results, theirs.html) == []
    assert exported(theirs) == [("MAX_TOKENS128", f"{len(TOKEN)}.0")] * 2


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize("command", [("asv", "run"), ("opwatch", "track")])
def test_a_token_as_a_parameter_is_refused(theirs, command):
    theirs.write("asv_bench/benchmarks/work.py", BENCHMARKS + 'track_length.params = [os.environ["HF_TOKEN"]]\n')
    theirs.run(BIN / command[0], command[1], "HEAD^!", cwd=theirs.folder, expect=2 if command[0] == "opwatch" else 1)
    assert "A parameter of work.track_length is a secret" in theirs.output
    assert holding(TOKEN, theirs.results) == []


@pytest.mark.parametrize("kind", ["env", "env_nobuild"])
def test_harmless_variables_keep_their_series_and_a_token_does_not_change_it(tmp_path, kind):
    (plain,) = open_environments(project_with(tmp_path, matrix={kind: HARMLESS}))
    assert plain.name.endswith("-AUTHkerberos-MAX_TOKENS128-OMP_NUM_THREADS2-TOKENIZERS_PARALLELISMfalse-threads1")
    (with_token,) = open_environments(project_with(tmp_path, matrix={kind: {**HARMLESS, "HF_TOKEN": [TOKEN]}}))
    assert (with_token.name, os.environ["HF_TOKEN"]) == (plain.name, TOKEN)


@pytest.mark.parametrize(
    ("config", "remedy"),
    [
        ({"matrix": {"env_nobuild": {"HF_TOKEN": [TOKEN, None]}}}, "export HF_TOKEN="),
        ({"include": [{"python": "3.11", "env": {"HF_TOKEN": TOKEN}}]}, "export HF_TOKEN="),
        ({"matrix": {"env": {"PIP_INDEX_URL": [f"https://me:{TOKEN}@host/simple"]}}}, "Set PIP_INDEX_URL in the shell"),
        ({"matrix": {"env": {"CFLAGS": [f"-O2 -DAPI_TOKEN={TOKEN}"]}}}, "Set CFLAGS in the shell"),
        ({"matrix": {"req": {f"pip+git+https://{TOKEN}@host/x.git": []}}}, "~/.netrc"),
        ({"matrix": {"mine": [f" @ https://host/mine.whl?token={TOKEN}"]}}, "~/.netrc"),
        ({"include": [{"python": "3.11", "req": {f"git+https://{TOKEN}@host/x.git": ""}}]}, "~/.netrc"),
    ],
)
def test_a_secret_that_a_name_would_need_is_refused_before_anything_is_written(tmp_path, config, remedy):
    with pytest.raises(OpwatchError, match=remedy) as refusal:
        open_environments(project_with(tmp_path, **config))
    assert TOKEN not in str(refusal.value)
    assert list(tmp_path.iterdir()) == []


def store_under(folder, name, **tables):
    """The sample's results, as a release stored them in an environment with these further values."""
    for path in (path for path in SAMPLE.rglob("*") if path.is_file()):
        text, place = path.read_text(), folder / "results/chainer" / path.relative_to(SAMPLE)
        if SAMPLES_NAME in path.name and path.suffix == ".json":
            stored = json.loads(text)
            text = json.dumps(stored | {"env_name": name} | {key: stored[key] | tables[key] for key in tables})
        place.parent.mkdir(parents=True, exist_ok=True)
        place.with_name(place.name.replace(SAMPLES_NAME, name)).write_text(text)


def files_in(history):
    """Parsed and written again, so that NaN equals itself."""
    paths = (path for path in history.rglob("*") if path.is_file())
    return {str(path.relative_to(history)): json.dumps(json.loads(path.read_text()), sort_keys=True) for path in paths}


def store_with_token(folder, token):
    store_under(folder, SAMPLES_NAME.replace("-threads", f"-HF_TOKEN{token}-threads"), env_vars={"HF_TOKEN": token})


def test_results_that_were_stored_with_a_token_become_those_of_the_plain_environment(tmp_path, capsys):
    store_with_token(tmp_path, TOKEN)
    migrate(project_with(tmp_path))
    assert files_in(tmp_path / "results/chainer") == files_in(SAMPLE)
    assert "should be replaced" in capsys.readouterr().err
    migrate(project_with(tmp_path))
    assert capsys.readouterr().err == ""


def test_a_renaming_that_was_cut_short_is_finished(tmp_path, monkeypatch):
    store_with_token(tmp_path, TOKEN)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        unlink = Path.unlink
        patch.setattr(Path, "unlink", lambda path, **how: unlink(path, **how) or 1 / (path.suffix != ".json"))
        migrate(project_with(tmp_path))
    migrate(project_with(tmp_path))
    assert files_in(tmp_path / "results/chainer") == files_in(SAMPLE)


def test_a_requirements_url_loses_its_login(tmp_path):
    name = SAMPLES_NAME.replace("-threads", "-pip+git+https___{}host_x.git-threads")
    store_under(tmp_path, name.format(f"{TOKEN}@"), params={f"pip+git+https://{TOKEN}@host/x.git": ""})
    store_under(tmp_path / "expected", name.format(""), params={"pip+git+https://host/x.git": ""})
    migrate(project_with(tmp_path))
    assert files_in(tmp_path / "results/chainer") == files_in(tmp_path / "expected/results/chainer")


def test_results_of_one_revision_under_two_tokens_are_both_kept(tmp_path):
    store_with_token(tmp_path, f"{TOKEN}-old")
    for path in tmp_path.glob("results/chainer/*/????????-*.json"):
        path.write_text(path.read_text().replace('"date": ', '"date": 1'))
    shutil.copytree(SAMPLE, tmp_path / "results/chainer", dirs_exist_ok=True)
    migrate(project_with(tmp_path))
    kept, sample = files_in(tmp_path / "results/chainer"), files_in(SAMPLE)
    assert sample.items() < kept.items() and holding(TOKEN, tmp_path) == []
    for name in (name for name in sample if SAMPLES_NAME in name):
        other = json.loads(kept[name.replace(SAMPLES_NAME, f"{SAMPLES_NAME}-series2")])
        assert json.dumps(other.get("results")) == json.dumps(json.loads(sample[name]).get("results"))
