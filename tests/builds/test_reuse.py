"""Which commits may take another's build, when the build has no recipe."""

import os
import subprocess
import sys

import pytest
from c_library import Library

from opwatch.builds.histories.git import GitHistory
from opwatch.builds.source.reuse import RECORD, WatchedBuild, reuse_build

FILES = {
    "README.md": "Old",
    "docs/guide.md": "Old",
    "docs/conf.py": "old = 1",
    "tests/test_a.py": "old = 1",
    "notes.txt": "Old",
}
DESCRIBES = "with open('README.md') as file:\n    long_description = file.read()\n"


def is_reused(folder, script, edits, commands=None):
    """The build is a script that runs in the checkout, and has its output in `site`."""
    library = Library(folder)
    start = "import os, shutil, subprocess, sys; site = sys.argv[1]\n"
    library.commit("old", {**FILES, "build.py": start + script})
    library.commit("new", edits)
    history, checkout, site = GitHistory(str(library.repo)), folder / "checkout", folder / "old/site"
    old = history.resolve("old")
    history.check_out(old, checkout)
    site.mkdir(parents=True)
    (site / "built.so").write_text("code")
    watched = WatchedBuild(history, old, checkout, commands)
    with watched.reads:
        subprocess.run([sys.executable, "build.py", site], cwd=checkout, env=os.environ | {"AT": old}, check=True)
    watched.record(site.parent / RECORD, site)
    (folder / "new").mkdir()
    reused = reuse_build(history, history.resolve("new"), [site.parent / RECORD], folder / "new")
    assert (folder / "new/site/built.so").exists() == reused
    return reused


@pytest.mark.parametrize(
    ("script", "edits"),
    [
        ("", {"README.md": "New", "docs/conf.py": "", "tests/test_a.py": ""}),
        ("", {"docs/new.md": "", "tests/test_b.py": ""}),
        (DESCRIBES + "dict(long_description=long_description)", {"README.md": "New"}),
        ("open('docs/conf.py')", {"docs/guide.md": "New"}),
    ],
)
def test_what_the_build_never_read_or_only_describes_itself_with_costs_no_build(tmp_path, script, edits):
    assert is_reused(tmp_path, script, edits)


@pytest.mark.parametrize(
    ("script", "edits"),
    [
        pytest.param("", {"notes.txt": "New"}, id="an unknown kind of file"),
        pytest.param("", {"tests/__init__.py": ""}, id="a new package"),
        pytest.param("subprocess.run(['cat', 'docs/guide.md'])", {"docs/guide.md": "New"}, id="a generator's input"),
        pytest.param("os.link('docs/guide.md', '../x'); open('../x')", {"docs/guide.md": "New"}, id="a hard link"),
        pytest.param("shutil.copytree('tests', site + '/t')", {"tests/test_a.py": ""}, id="shipped tests"),
        pytest.param("os.listdir('docs')", {"docs/new.md": ""}, id="a listed folder"),
        pytest.param("open('README.md')", {"README.md": "New"}, id="code from the README"),
        pytest.param(DESCRIBES + "print(long_description)", {"README.md": "New"}, id="code from the description"),
        pytest.param(
            "[shutil.copy(one, site) for one in os.listdir() if one[0] == 'R']", {"README.md": ""}, id="shipped README"
        ),
        pytest.param("subprocess.run(['git', 'describe', '--tags'])", {"docs/guide.md": ""}, id="a version from git"),
        pytest.param("open(site + '/v', 'w').write(os.environ['AT'][:8])", {"docs/guide.md": ""}, id="a stamp"),
    ],
)
def test_any_doubt_means_a_build(tmp_path, script, edits):
    assert not is_reused(tmp_path, script, edits)


def test_a_command_that_is_told_the_commit_always_runs(tmp_path):
    assert not is_reused(tmp_path, "", {"README.md": "New"}, commands=["fetch-wheel {commit}"])
