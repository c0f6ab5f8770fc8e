"""bisect, hunt, explain and track's confirmation, on real Chainer."""

import csv
import json
import pstats
import sys

import pytest
from support import RELU

pytestmark = pytest.mark.real

TANH = "chainer/functions/activation/tanh.py"
FORWARD = "    def forward_cpu(self, x):\n"
SLEEP = "        __import__('time').sleep(0.003)\n"
CASES = ("--bench", r"\.(Relu|Tanh)\.time_forward.*cpu", "--factor", "1.5")


def exported(workspace, *options):
    workspace.run("opwatch", "export", "rows.csv", *options)
    return list(csv.DictReader((workspace.folder / "rows.csv").read_text().splitlines()))


def summary(report):
    return {(s["kind"], s["commit"], c["operator"], c["verdict"]) for s in report["steps"] for c in s["cases"]}


@pytest.mark.slow
def test_bisect_names_a_slowdown_and_a_break_around_a_commit_that_does_not_build(workspace, repository):
    repository.replace(RELU, FORWARD, FORWARD + SLEEP)
    slow = repository.commit("Slow relu down")
    repository.git("rm", "--quiet", "chainer/__init__.py")
    repository.commit("Lose a file")
    repository.git("checkout", slow, "--", "chainer")
    repository.commit("Find it again")
    repository.replace(TANH, "numpy.tanh(", "numpy.sinh(")
    wrong = repository.commit("Break tanh")
    report = workspace.report("bisect", repository.first, "HEAD", "--repo", repository.folder, *CASES)
    assert summary(report) == {("commit", slow, "relu", "slower"), ("commit", wrong, "tanh", "broken")}
    assert report["steps"][1]["after"] == repository.first
    assert "Slow relu down" in workspace.output
    assert "ReLU.forward_cpu" in workspace.output


def test_bisect_says_that_there_is_no_step(workspace, repository):
    repository.commit("Nothing")
    assert workspace.report("bisect", "HEAD^", "HEAD", "--repo", repository.folder, *CASES)["steps"] == []
    assert "no step" in workspace.output
    assert "older revision first" in workspace.run(
        "opwatch", "bisect", "HEAD", "HEAD^", "--repo", repository.folder, expect=2
    )


@pytest.mark.slow
def test_hunt_sees_an_undone_regression_stores_it_and_resumes(workspace, repository):
    repository.git("rm", "--quiet", "chainer/__init__.py")
    unbuilt = repository.commit("Lose a file")
    repository.git("checkout", repository.first, "--", "chainer")
    start = repository.commit("Find it again")
    repository.replace(RELU, FORWARD, FORWARD + SLEEP)
    slow = repository.commit("Slow relu down")
    repository.replace(RELU, SLEEP, "")
    mended = repository.commit("Revert")
    arguments = ("hunt", f"{unbuilt}..HEAD", "--repo", repository.folder, *CASES)
    assert workspace.report(*arguments, "--time-budget", "0.01", expect=2)["finished"] is False
    report = workspace.report(*arguments)
    assert summary(report) == {("commit", slow, "relu", "slower"), ("commit", mended, "relu", "faster")}
    assert {step["commit"]: step["cases"][0]["undone_by"] for step in report["steps"]} == {slow: mended, mended: None}
    rows = exported(workspace, "--repo", repository.folder)
    assert {row["revision"] for row in rows} == {start, slow, mended}
    assert {row["revision"] for row in rows if row["measured"]} == set(workspace.stored()) == {start}
    (log,) = (workspace.folder / "results").rglob("steps-*")
    assert {step["commit"] for step in json.loads(log.read_text())["steps"]} == {slow, mended}
    again = workspace.report(*arguments)
    assert (summary(again), again["builds"]) == (summary(report), 0)


@pytest.mark.slow
def test_a_slow_hour_never_shows_as_a_regression(workspace, repository, tmp_path):
    flag = tmp_path / "slow hour"
    repository.replace(RELU, FORWARD, f"{FORWARD}        if __import__('os').path.exists({str(flag)!r}):\n    {SLEEP}")
    old, new = repository.commit("Be slow when the machine is"), repository.commit("Nothing")
    workspace.configure(repo=repository.folder)
    only_relu = ("--bench", r"\.Relu\.time_forward.*cpu")
    workspace.run("asv", "run", f"{old}^!", *only_relu)
    flag.touch()
    assert "No change was confirmed" in workspace.run("opwatch", "track", *only_relu, "--factor", "1.5")
    values = {row["revision"]: float(row["value"]) for row in exported(workspace)}
    assert values[new] == pytest.approx(values[old], rel=0.5)


@pytest.mark.slow
def test_explain_ranks_the_planted_function_first_and_marks_it(workspace, repository):
    repository.replace(RELU, FORWARD, FORWARD + "        _dawdle()\n")
    repository.append(RELU, f"\ndef _dawdle():\n{SLEEP}")
    repository.commit("Slow relu down, through a new helper")
    functions = workspace.report("explain", "HEAD^", "HEAD", "--repo", repository.folder, *CASES)["functions"]
    assert (functions[0]["name"], functions[0]["file"], functions[0]["touched"]) == ("ReLU.forward_cpu", RELU, True)
    assert functions[0]["added_seconds"] >= 0.0025
    assert not any(one["touched"] for one in functions[1:])
    assert "_dawdle" in {name for _, _, name in pstats.Stats(str(workspace.folder / "profiles/head.prof")).stats}


@pytest.mark.slow
def test_explain_compares_what_pytorch_dispatches(workspace):
    workspace.configure(opwatch={"framework": "torch"})
    name = "activation.Relu.time_forward('64x256', 'cpu')"
    report = workspace.report("explain", sys.executable, sys.executable, "--bench", name, "--factor", "2")
    calls = {one["name"]: (one["base_calls"], one["head_calls"]) for one in report["dispatches"]}
    assert calls["aten::relu"] == (1, 1)
    assert json.loads((workspace.folder / "profiles/base.trace.json").read_text())["traceEvents"]


@pytest.mark.slow
def test_hunt_finds_a_regression_between_two_points_from_the_diffs(workspace, repository):
    repository.append("chainer/knobs.py", "IS_SLEEPY = False\n")
    repository.append(RELU, "from chainer.knobs import IS_SLEEPY as _SLEEPS\n")
    repository.replace(RELU, FORWARD, f"{FORWARD}        if _SLEEPS:\n    {SLEEP}")
    start = repository.commit("Add a knob")
    for _ in range(3):
        repository.commit("Nothing")
    repository.replace("chainer/knobs.py", "False", "True")
    slow = repository.commit("Slow relu down")
    repository.replace("chainer/knobs.py", "True", "False")
    mended = repository.commit("Revert")
    for _ in range(3):
        repository.commit("Nothing")
    report = workspace.report("hunt", f"{start}..HEAD", "--repo", repository.folder, "--points", 2, *CASES)
    assert summary(report) == {("commit", slow, "relu", "slower"), ("commit", mended, "relu", "faster")}
    assert report["builds"] == 5
