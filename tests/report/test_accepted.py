"""The project's one list of accepted regressions."""

import json

import pytest
from made_up_results import MadeUp, operator
from site_files import changes_of

from opwatch.project.config_files import open_project


@pytest.fixture
def reason_on_site(tmp_path, monkeypatch):
    """Publishes a regression at r3 through one of the project's configs, and returns why it is accepted."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "configs").mkdir()

    def publish(framework, entry, file="accepted.json", **main_settings):
        for path, name, up in (("asv.conf.json", "chainer", ""), ("configs/numpy.json", "numpy", "../")):
            folders = {f"{kind}_dir": up + kind for kind in ("benchmark", "env", "results", "html")}
            settings = {"framework": name, **({} if up else main_settings)}
            config = {"version": 1, "project": name, "repo": "releases", "opwatch": settings, **folders}
            (tmp_path / path).write_text(json.dumps(config))
        (tmp_path / file).write_text(json.dumps([{"commit": "r3", "reason": "Needed.", **entry}]))
        made = MadeUp(tmp_path, [operator("a")], 6)
        results = made.project.results_dir
        made.project = open_project(framework=framework)
        results.rename(made.project.results_dir)
        (change,) = changes_of(made.store([1] * 3 + [2] * 3).publish().project.html_dir)
        return change["accepted"]

    return publish


@pytest.mark.parametrize(
    ("framework", "entry", "where"),
    [
        ("numpy", {"history": "numpy"}, {}),
        ("numpy", {}, {"file": "known.json", "accepted": "known.json"}),
        ("numpy", {}, {"file": "configs/accepted.json"}),
        ("chainer", {"history": "Chainer"}, {}),
    ],
)
def test_an_entry_is_found_whichever_config_is_used(reason_on_site, capsys, framework, entry, where):
    assert reason_on_site(framework, entry, **where) == "Needed."
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("entry", "warning"),
    [
        ({"history": "nmpy"}, "No history is named 'nmpy'. This one is 'numpy'."),
        ({"commit": "r1"}, "r1 matches no regression"),
        ({"bench": "softmax"}, "no name matches 'softmax'"),
    ],
)
def test_an_entry_that_matches_nothing_gets_a_warning(reason_on_site, capsys, entry, warning):
    assert reason_on_site("numpy", entry) is None
    assert warning in capsys.readouterr().err
