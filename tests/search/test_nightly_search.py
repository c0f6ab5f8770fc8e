"""Searches of wheels that end with a range of commits, and the printed command that goes on from source."""

import json
import os
import shlex
import subprocess

import pytest
from chainer_repository import BIN
from nightly_support import FAST, SLOW, Upstream, serve_wheels
from support import Workspace

from opwatch.cli import history as history_commands
from opwatch.cli.program import cli
from opwatch.model.steps import SearchReport
from opwatch.report.reproduce import bisect_from_source
from opwatch.report.steps import search_text

# Quotes, a second line, and text that a shell would run.
STATEMENT = "torch.work('$(touch ran)', \"`touch ran`; it's\")\ntorch.cuda"
WORK = ("--stmt", STATEMENT, "--setup", "import torch", "--factor", "2")


@pytest.fixture
def index(tmp_path):
    with serve_wheels(tmp_path / "index") as index:
        yield index


def workspace_on(index, tmp_path, env_dir, framework):
    copy = {"build_command": [], "install_command": [f"cp -r {{build_dir}}/{framework} {{site_dir}}"]}
    settings = {"framework": framework, "index_url": index.url}
    return Workspace(tmp_path / "my projé", env_dir, framework, opwatch=settings, **copy)


def run_printed(workspace, step, variables):
    command = step["source"]["command"]
    assert f"To go on from source:\n    {command}\n" in workspace.output
    environ = {**os.environ, **variables, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-c", f"{command} --json source.json"], cwd=workspace.folder, env=environ, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert not (workspace.folder / "ran").exists()
    return [(one["kind"], one["commit"]) for one in json.loads((workspace.folder / "source.json").read_text())["steps"]]


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize("is_reachable", [True, False])
def test_from_pytorchs_nightlies_to_the_commit_on_main(index, tmp_path, env_dir, is_reachable):
    upstream, main, copies, wheels = Upstream(tmp_path / "upstream", "torch"), {}, {}, {}
    # The builds are cached by version, so each run of this test has a month of its own.
    month = 11 if is_reachable else 12
    for day in range(10, 17):
        if day == 13:
            culprit = upstream.commit("Slow it down", SLOW)
        code = SLOW if day >= 13 else FAST
        main[day], copies[day] = upstream.commit(f"Day {day}", code), upstream.cut_nightly(f"2024-{month}-{day}")
        code = "raise ImportError('undefined symbol')" if day == 13 else code
        wheels[day] = index.add("torch", f"2.6.0.dev2024{month}{day}+cpu", code, copies[day])
        index.add("torch", f"2.6.0.dev2024{month}{day}+cu124", FAST, copies[day])
    wheels[12].unlink()
    wheels[14].write_bytes(b"cut short")
    workspace = workspace_on(index, tmp_path, env_dir, "torch")
    variables = {**upstream.variables, "no_proxy": "127.0.0.1", "OPWATCH_TIER": "standard"}
    first_variables = variables if is_reachable else variables | {"GIT_CONFIG_COUNT": "0"}

    ends = f"2.6.0.dev2024{month}10+cpu", f"2024-{month}-16"
    [step] = workspace.report("bisect", *ends, *WORK, "--metric", "time", **first_variables)["steps"]
    assert (step["kind"], step["after"][-6:], step["commit"][-6:]) == ("range", "11+cpu", "15+cpu")
    source, commits = step["source"], main if is_reachable else copies
    assert (source["after"], source["commit"], source["days"]) == (commits[11], commits[15], 4)
    assert source["on_nightly_branch"] is not is_reachable
    assert f"4 days apart: commits {commits[11][:8]}..{commits[15][:8]}" in workspace.output
    assert run_printed(workspace, step, variables) == [("commit", culprit)]


@pytest.mark.real
@pytest.mark.slow
@pytest.mark.parametrize(
    ("versions", "range_spec"),
    [
        (["90.0.dev0+git20241110.abcdef0", "90.0.dev0+git20241111.0123456"], "2024-11-10.."),
        (["90.0", "90.1"], "90.0..90.1"),
    ],
)
def test_hunt_goes_on_from_numpys_nightlies_and_releases(index, tmp_path, env_dir, versions, range_spec):
    upstream = Upstream(tmp_path / "upstream", "numpy")
    index.add("numpy", versions[0], FAST, upstream.commit("First"))
    culprit = upstream.commit("Slow it down", SLOW)
    index.add("numpy", versions[1], SLOW, upstream.commit("Last", SLOW))
    workspace = workspace_on(index, tmp_path, env_dir, "numpy")
    (workspace.folder / "my script.py").write_text("import numpy\ndef step():\n    numpy.work()\n")
    variables = {**upstream.variables, "no_proxy": "127.0.0.1"}
    options = ("--script", "my script.py:step", "--factor", "2", "--points", "2", "--metric", "time")
    [step] = workspace.report("hunt", range_spec, *options, **variables)["steps"]
    assert run_printed(workspace, step, variables) == [("commit", culprit)]


@pytest.mark.parametrize(("command", "ends"), [("bisect", ["1.0", "2.0"]), ("hunt", ["1.0..2.0", "--points=3"])])
def test_the_command_keeps_the_options_and_the_users_text(index, tmp_path, monkeypatch, command, ends):
    workspace, seen = workspace_on(index, tmp_path, tmp_path / "env", "torch"), []
    monkeypatch.chdir(workspace.folder)
    monkeypatch.setattr(os, "environ", {**os.environ, "OPWATCH_DEVICE": "cpu"})

    def search(lab, options, selection, factor, time_budget, allow_incomplete, json_file, **others):
        line = bisect_from_source(lab.project, options, str(tmp_path), "abc", "def")
        seen.append((line, (getattr(lab, "work", None), selection, factor, time_budget, allow_incomplete), json_file))

    monkeypatch.setattr(history_commands, f"run_{command}", search)
    monkeypatch.setattr(history_commands, "run_bisect", search)
    selection = ["-b", "a b|$c", "--bench=-d", "--op", "relu", "--pass", "forward", "--mode", "inference"]
    others = ["--all", "--threads", "2", "--time-budget", "9", "--allow-incomplete", "--with", "six<2", "--json", "x"]
    cli([command, *ends, *WORK, *selection, *others], standalone_mode=False)

    del os.environ["OPWATCH_DEVICE"], os.environ["OPWATCH_TIER"]
    words = shlex.split(seen[0][0])
    words = words[words.index("opwatch") + 1 :]
    assert words[:3] == ["bisect", "abc", "def"]
    assert {"--all", "--threads"} < set(words)
    cli(words, standalone_mode=False)
    assert seen[1] == (*seen[0][:2], None)
    assert seen[1][1][0].statement == STATEMENT


def test_two_wheels_of_one_commit_get_no_command_and_shards_keep_the_range():
    source = {"repository": "upstream", "after": "a" * 40, "commit": "a" * 40}
    case = {
        "name": "case",
        "metric": "time",
        "verdict": "slower",
        "ratio": 2.0,
        "factor": 1.03,
        "unit": "seconds",
        "version": "1",
    }
    step = {"kind": "commit", "after": "1.0", "commit": "1.1", "subject": "", "cases": [case], "source": source}
    shard = SearchReport(steps=[step], builds=2, finished=True)
    text = search_text(SearchReport.joined([shard, shard]))
    assert "One commit, aaaaaaaa, gave both 1.0 and 1.1" in text
    assert "from source" not in text
