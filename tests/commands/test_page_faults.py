"""Every search finds a commit whose only cost is page faults."""

import platform
import re
import subprocess

import pytest
from chainer_repository import BIN
from support import Workspace

pytestmark = [
    pytest.mark.real,
    pytest.mark.slow,
    pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc"),
]

PYPROJECT = '[project]\nname = "scratch"\nversion = "1"\n[tool.setuptools]\npackages = ["scratch"]\n'
LIBRARY = """
import numpy as np
KEPT = np.ones((12, 1 << 18))
def negate(x):
    for array in {arrays}:
        array.fill({value})
    return -x
"""
REUSED, NEW = "KEPT", "[np.empty(1 << 18) for _ in range(12)]"
OPERATOR = """
import scratch
from ._harness import Case, Operator

class Negate(Operator):
    cases = [Case((8,))]
    reference = lambda x: -x
    xp = lambda xp, x: scratch.negate(x)
"""


@pytest.fixture
def project(tmp_path):
    """A project, and its library's three commits. The second starts to allocate."""
    repo, commits = tmp_path / "repo", []
    (repo / "scratch").mkdir(parents=True)
    (repo / "pyproject.toml").write_text(PYPROJECT)

    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.run(["git", *identity, *arguments], cwd=repo, check=True, capture_output=True, text=True)

    git("init", "-b", "main")
    for value, arrays in enumerate((REUSED, NEW, NEW), start=1):
        (repo / "scratch/__init__.py").write_text(LIBRARY.format(arrays=arrays, value=value))
        git("add", ".")
        git("commit", "-m", f"Fill with {value}")
        commits.append(git("rev-parse", "HEAD").stdout.strip())
    workspace = Workspace.__new__(Workspace)
    workspace.folder = tmp_path / "speed"
    init = ["init", workspace.folder, "--framework", "numpy", "--repo", repo, "--package", "scratch"]
    subprocess.run([BIN / "opwatch", *init], check=True)
    workspace.write("mine.py", OPERATOR)
    return workspace, commits


def test_compare_bisect_track_and_hunt_see_it(project):
    workspace, (first, guilty, last) = project
    options = ("--tier", "standard", "--metric", "time", "--factor", "1.5")
    [case] = workspace.report("compare", first, last, *options, expect=1)["cases"]
    assert case["verdict"] == "slower"
    assert [one["commit"] for one in workspace.report("bisect", first, last, *options)["steps"]] == [guilty]
    for command in (("track", "main"), ("hunt", f"{first}..{last}")):
        output = workspace.run("opwatch", *command, *options)
        assert re.search(rf"{guilty[:8]}  Fill with 2\n  negate\n +[\d.]+x slower", output), output
