"""The real programs, on a Python that is told that it runs elsewhere."""

import json
import shutil
import subprocess
import sys

import pytest
from chainer_repository import ROOT

# Libraries such as psutil would not import on the pretended system, so only the module that asks is deceived.
PRETEND = """
import os, sys, types
import opwatch.system.platforms
opwatch.system.platforms.sys = types.SimpleNamespace(platform={platform!r})
del os.sched_getaffinity, os.sched_setaffinity
"""
PROGRAMS = {
    "opwatch": "from opwatch.cli import main; main()",
    "asv": "from asv.main import main; main()",
    "versus": "opwatch.versus([abs], inputs=lambda: 1 / 0)",
}


@pytest.fixture
def project(tmp_path):
    config = {"version": 1, "project": "chainer", "repo": "releases", "environment_type": "virtualenv"}
    config |= {"benchmark_dir": str(ROOT / "benchmarks"), "plugins": [".opwatch.plugin"]}
    (tmp_path / "asv.conf.json").write_text(json.dumps(config | {"opwatch": {"framework": "chainer"}}))
    return tmp_path


def run_on(platform, command, folder):
    program, *arguments = command.split()
    code = PRETEND.format(platform=platform) + PROGRAMS[program]
    done = subprocess.run([sys.executable, "-c", code, *arguments], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "opwatch compare 2.1.0 3.0.0",
        "opwatch compare 1.0 2.0 --package six --stmt 1",
        "opwatch doctor",
        "asv run",
        "versus",
    ],
)
def test_macos_is_refused_before_anything_is_built(project, command):
    code, output = run_on("darwin", command, project)
    assert "opwatch measures only on Linux, and this is macOS." in output
    assert code == (1 if command == "versus" else 2)
    assert not list(project.rglob("pyvenv.cfg"))


@pytest.mark.real
def test_stored_results_are_still_read_and_published_on_macos(project):
    shutil.copytree(ROOT / "results/chainer", project / "results/chainer")
    code, output = run_on("darwin", "opwatch export --bench Relu.time_forward", project)
    assert (code, "activation.Relu.time_forward" in output) == (0, True), output
    code, output = run_on("darwin", "asv publish --no-pull 7.8.1^!", project)
    assert (code, any(project.glob("html/**/index.html"))) == (0, True), output


@pytest.mark.parametrize("command", ["opwatch export", "asv publish", "versus"])
def test_windows_is_refused_whatever_the_command(project, command):
    code, output = run_on("win32", command, project)
    assert "opwatch does not run on Windows" in output
    assert code == (1 if command == "versus" else 2)
