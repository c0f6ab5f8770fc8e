"""Kills, a full disk, crashes and a second run: nothing is lost, and nothing is left running."""

import json
import random
import signal
import subprocess

import pytest
from chainer_repository import BIN
from kill_targets import SIGNALS, Trials, by_signal, commands, finished_values, plant_history, survivors
from support import Workspace, wait_for

pytestmark = pytest.mark.real

# The last one waits at a gate, so a test knows just what has been finished.
GATED = """
import os, subprocess, time
def note(name):
    with open(os.environ["NOTES"], "a") as stream:
        stream.write(f"{name}\\n")
    return 1
def track_a_first():
    return note("first")
def track_b_gate():
    if "GATE" in os.environ:
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        open(os.environ["GATE"], "w").close()
        while os.path.exists(os.environ["GATE"]):
            time.sleep(0.05)
    return note("gate")
"""
ONE_RELEASE = ("v2.1.0^!", "--bench", "gated")


@pytest.fixture
def gated(workspace, tmp_path, monkeypatch):
    workspace.write("gated.py", GATED)
    workspace.notes, workspace.gate = tmp_path / "notes", tmp_path / "gate"
    monkeypatch.setenv("NOTES", str(workspace.notes))
    return workspace


@pytest.mark.parametrize(("seed", "name"), [(0, "track"), (1, "hunt"), (2, "asv run -k")])
@pytest.mark.slow
def test_a_kill_at_a_random_moment_loses_nothing(workspace, repository, seed, name):
    plant_history(repository)
    workspace.configure(repo=repository.folder)
    workspace.run("asv", "setup")
    trials = Trials(workspace.folder, commands(repository, r"\.(Relu|Tanh)\.time_forward")[name])
    moment = random.Random(seed).uniform(0.2, 0.9) * trials.seconds
    assert trials.strike(by_signal(SIGNALS[seed], whole_group=False), moment).faults == []
    assert trials.finish() == []


@pytest.mark.parametrize(
    ("command", "number", "exit_code"),
    [
        (("opwatch", "track"), signal.SIGKILL, -9),
        pytest.param(("opwatch", "track"), signal.SIGTERM, 143, marks=pytest.mark.slow),
        pytest.param(("asv", "run", "-k"), signal.SIGTERM, 143, marks=pytest.mark.slow),
    ],
)
def test_a_killed_run_leaves_no_worker_and_resumes_case_by_case(gated, command, number, exit_code):
    with gated.start(*command, *ONE_RELEASE, GATE=str(gated.gate)) as process:
        wait_for(gated.gate, process)
        process.send_signal(number)
        # Its output is not read to the end, because a process that survived could hold the pipe open for ever.
        assert process.wait() == exit_code
        assert survivors("GATE", str(gated.gate)) == []
    assert list(gated.stored().values()) == [{"gated.track_a_first": 1}]
    gated.run(*command, *ONE_RELEASE)
    assert gated.notes.read_text().split() == ["first", "gate"]
    assert list(gated.stored().values()) == [{"gated.track_a_first": 1, "gated.track_b_gate": 1}]


def test_another_projects_run_keeps_its_finished_benchmarks(gated, tmp_path):
    other = Workspace(tmp_path / "other", "env", benchmark_dir="own", repo=".")
    del other.config["opwatch"]
    other.configure()
    (other.folder / "own").mkdir()
    (other.folder / "own/__init__.py").touch()
    (other.folder / "own/gated.py").write_text(GATED)
    for step in (
        ["init", "-qb", "master"],
        ["-c", "user.name=t", "-c", "user.email=t@t", "commit", "--allow-empty", "-qm."],
    ):
        subprocess.run(["git", *step], cwd=other.folder, check=True)
    command = ("asv", "run", "-k", "--python=same", "--set-commit-hash", "HEAD")
    with other.start(*command, GATE=str(gated.gate), HOME=str(tmp_path)) as process:
        wait_for(gated.gate, process)
        process.terminate()
    assert survivors("GATE", str(gated.gate)) == []
    assert list(other.stored().values()) == [{"gated.track_a_first": 1}]


def test_a_second_run_waits_and_then_finds_the_work_done(gated):
    with gated.start("opwatch", "track", *ONE_RELEASE, GATE=str(gated.gate)) as first:
        wait_for(gated.gate, first)
        with gated.start("asv", "run", "-k", *ONE_RELEASE) as second:
            assert "Waiting for another run" in second.stdout.readline()
            gated.gate.unlink()
            assert (first.wait(), second.wait()) == (0, 0)
    assert gated.notes.read_text().split() == ["first", "gate"]


def test_a_write_that_fails_leaves_every_file_as_it_was(gated):
    gated.run("opwatch", "track", *ONE_RELEASE)
    before = finished_values(gated.folder / "results")
    limited = ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", BIN / "asv", "run", *ONE_RELEASE]
    done = subprocess.run(limited, cwd=gated.folder, capture_output=True, text=True)
    assert (done.returncode, "Can't write" in done.stderr) == (2, True), done.stderr
    assert finished_values(gated.folder / "results") == before
    assert list((gated.folder / "results").rglob(".*")) == []


def test_a_closed_pipe_never_reads_as_slower(workspace):
    with workspace.start("opwatch", "list", "--framework", "chainer") as process:
        process.stdout.close()
    assert process.returncode == 2


def test_a_crash_a_hang_and_no_memory_each_cost_one_case(workspace):
    workspace.write(
        "faults.py",
        """
        import ctypes, os, time
        def track_segfault():
            ctypes.string_at(0)
        def track_hang():
            time.sleep(600)
        track_hang.timeout = 1
        def track_allocation():
            bytearray(2**60)
        def track_killed():
            os.kill(os.getpid(), 9)
        def track_well():
            return 7
        """,
    )
    workspace.run("asv", "run", "v2.1.0^!", "--bench", "^faults", expect=2)
    (path,) = workspace.result_files()
    notes = json.loads(path.with_suffix(".opwatch").read_text())["cases"]
    assert {name.removeprefix("faults.track_"): note["status"] for name, note in notes.items()} == {
        "segfault": "crashed",
        "hang": "timeout",
        "allocation": "out_of_memory",
        "killed": "out_of_memory",
    }
    assert "Segmentation fault" in notes["faults.track_segfault"]["reason"]
    assert [values["faults.track_well"] for values in workspace.stored().values()] == [7]
