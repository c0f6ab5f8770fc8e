"""A build is made again whenever the last one may have depended on what has changed since."""

import ctypes
import json
import types

import pytest
from asv.config import Config
from tiny_projects import AT_FIRST, LIKE_TORCH, Bench, TinyRepo

from opwatch.builds.environments import open_environments
from opwatch.builds.histories import open_history
from opwatch.builds.source.recipes import TorchRecipe
from opwatch.project.project import Project

pytestmark = pytest.mark.real

# CMake reads these itself, so neither Python nor Ninja knows of them.
OPTION_FROM = {
    "a module": 'file(STRINGS torch/option.py line)\nstring(REGEX MATCH "[0-9]" OPTION "${line}")',
    "the docs": "execute_process(COMMAND cat ${CMAKE_SOURCE_DIR}/docs/option.txt OUTPUT_VARIABLE OPTION)",
    "a listing": "file(GLOB found docs/*.txt)\nlist(LENGTH found OPTION)",
    "a variable": "set(OPTION 1)\nif(DEFINED ENV{TINY_LEVEL})\nset(OPTION $ENV{TINY_LEVEL})\nendif()",
}
FILES = {"torch/option.py": "OPTION = 1\n", "docs/option.txt": "1"}
MODULES = {"modules": ["old", "option"]}
# These leave the value that the build saw in the environment.
BUILD = "python -c \"import os, sys; print(os.environ.get('TINY_LEVEL'), file=open(sys.argv[1], 'w'))\" "
COPY = 'python -c "import shutil, sys; shutil.copy(*sys.argv[1:])" '


def bench_with(tmp_path, source):
    cmake = LIKE_TORCH["CMakeLists.txt"].replace('set(OPTION 1 CACHE STRING "")', OPTION_FROM[source])
    bench = Bench(tmp_path, TinyRepo(tmp_path / "repo", LIKE_TORCH | FILES | {"CMakeLists.txt": cmake}), TorchRecipe)
    assert bench.report(bench.repo.first) == AT_FIRST | MODULES
    return bench


@pytest.mark.parametrize(
    ("source", "edit"),
    [
        ("a module", {"torch/option.py": ("1", "2")}),
        pytest.param("the docs", {"docs/option.txt": "2"}, marks=pytest.mark.slow),
        pytest.param("a listing", {"docs/other.txt": ""}, marks=pytest.mark.slow),
    ],
)
def test_a_file_that_only_another_program_reads_is_built_for_and_its_neighbours_are_not(tmp_path, source, edit):
    bench = bench_with(tmp_path, source)
    neighbours = bench.repo.change({"torch/__init__.py": ("PYTHON = 1", "PYTHON = 2"), "README.md": "New"})
    assert (bench.report(neighbours)["python"], bench.calls) == (2, [])
    assert bench.report(bench.repo.change(edit)) == AT_FIRST | MODULES | {"python": 2, "option": 2}


@pytest.mark.slow
def test_where_reads_cannot_be_watched_every_edit_is_built_for(tmp_path, monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda name: types.SimpleNamespace(inotify_init1=lambda flags: -1))
    bench = bench_with(tmp_path, "a module")
    assert bench.report(bench.repo.change({"torch/option.py": ("1", "2")}))["option"] == 2


@pytest.mark.slow
def test_a_framework_is_built_again_under_an_unknown_variable_but_not_in_another_terminal(tmp_path):
    bench = bench_with(tmp_path, "a variable")
    harmless = {"SHLVL": "9", "SSH_TTY": "/dev/pts/9", "GITHUB_RUN_ID": "7", "HF_TOKEN": "made-up-4711"}
    assert (bench.report(bench.repo.first, **harmless)["option"], bench.calls) == (1, [])
    assert bench.report(bench.repo.first, TINY_LEVEL="2")["option"] == 2


def opened(folder, **config):
    folders = {f"{kind}_dir": str(folder / kind) for kind in ("env", "results", "html")}
    project = Project(Config.from_json({"repo": str(folder / "repo"), **folders, **config}))
    return open_environments(project)[0], open_history(project)


def test_a_librarys_cached_build_is_not_that_of_another_variable(tmp_path, monkeypatch):
    commit = TinyRepo(tmp_path / "repo", {"setup.py": ""}).first

    def key():
        settings = {"framework": "numpy", "framework_version": "1.26.4", "package": "mine"}
        environment, history = opened(tmp_path, opwatch=settings)
        return environment._key(history, commit), environment.build_method

    first = key()
    monkeypatch.setenv("TMUX_PANE", "%9")
    assert key() == first
    monkeypatch.setenv("TINY_LEVEL", "2")
    # The series goes on: a step in it is blamed on a commit only after both sides are built under today's variables.
    assert (key()[0] == first[0], key()[1]) == (False, first[1])


@pytest.mark.slow
def test_another_projects_wheel_is_not_reused_under_another_variable(tmp_path, monkeypatch, capsys):
    commit = TinyRepo(tmp_path / "repo", {"setup.py": ""}).first
    commands = {"build_command": [BUILD + "{build_cache_dir}/level"], "uninstall_command": []}
    commands["install_command"] = [COPY + "{build_cache_dir}/level {env_dir}/level"]
    found = []
    for level in ("1", "2"):
        monkeypatch.setenv("TINY_LEVEL", level)
        environment, history = opened(tmp_path, project="mine", environment_type="virtualenv", **commands)
        found.append(json.loads((environment.build(history, commit).root / "level").read_text()))
    assert found == [1, 2]
    assert "may depend on TINY_LEVEL" in capsys.readouterr().err
