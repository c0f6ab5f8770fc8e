"""What the host learns from a user's files, before anything runs."""

import ast
import json
import textwrap

import pytest

from opwatch.contract import envvars
from opwatch.contract.own_work import Harness
from opwatch.own_work.code import WorkCode
from opwatch.own_work.settings import SideSettings
from opwatch.own_work.work import script_work
from opwatch.project.source_tree import SourceTree
from opwatch.system.errors import OpwatchError


def write(folder, **files):
    for name, text in files.items():
        path = folder / (name.replace("__", "/") + ".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))


def notebook(folder, *cells):
    listed = [{"cell_type": "code", "source": cell.splitlines(keepends=True), "outputs": []} for cell in cells]
    content = {"nbformat": 4, "cells": [{"cell_type": "markdown", "source": "Not *code*"}, *listed]}
    (folder / "it.ipynb").write_text(json.dumps(content))
    return WorkCode(script_work(str(folder / "it.ipynb")))


def test_a_notebooks_cells_run_in_order_without_its_installs(tmp_path, monkeypatch):
    monkeypatch.setenv("SET_BY_CELL", "")
    cells = [
        "!pip install scipy==1.14.1\n%matplotlib inline\nimport os",
        "# Timed\n%%time\nx = (17\n% 5)",
        "%env SET_BY_CELL=yes\nif x:\n    %pip install more\ny = %time x + 1\ndisplay(y)",
        "calls = []",
        "%%timeit -n 5 z = 4\ncalls.append(z)",
    ]
    exec(notebook(tmp_path, *cells).source, found := {})
    assert (found["x"], found["y"], found["os"].environ["SET_BY_CELL"]) == (2, 3, "yes")
    assert set(found["calls"]) == {4}


def test_a_shell_command_that_may_be_part_of_the_work_is_refused(tmp_path):
    with pytest.raises(OpwatchError, match=r"(?s)only %timeit.*!python train\.py"):
        notebook(tmp_path, "!python train.py").required_imports()


def test_a_file_that_is_no_notebook_is_named(tmp_path):
    (tmp_path / "it.ipynb").write_text("<html>")
    with pytest.raises(OpwatchError, match=r"it\.ipynb is not a notebook"):
        WorkCode(script_work(str(tmp_path / "it.ipynb"))).required_imports()


def test_only_imports_that_it_cannot_do_without_are_required(tmp_path):
    script = """
        import json, scipy.linalg, helper
        from tools.used import thing
        try:
            import optional
        except ImportError:
            pass
        if json.loads("0"):
            import cupy
        def main():
            from sklearn import svm
    """
    helper = "import pandas\ndef plot():\n    import seaborn"
    write(tmp_path, run=script, helper=helper, tools__used="import yaml", tools__unused="import django")
    required = WorkCode(script_work(str(tmp_path / "run.py"))).required_imports()
    assert required == {"scipy", "sklearn", "pandas", "yaml"}


def test_a_module_that_the_script_puts_on_its_path_is_not_fetched_from_the_index(tmp_path):
    write(tmp_path, bin__run="import sys\nsys.path.append('../lib')\nimport utils, scipy", lib__utils="")
    code = WorkCode(script_work(str(tmp_path / "bin" / "run.py")))
    assert (code.may_find_nearby("utils"), code.may_find_nearby("scipy")) == (True, False)


def test_the_files_with_benchmarks_are_found_however_they_get_the_fixture(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    write(
        tmp_path,
        tests__conftest="import pytest\n@pytest.fixture\ndef timed(benchmark): return benchmark",
        tests__test_direct="def test_a(benchmark): pass",
        tests__test_through="def test_a(timed): pass",
        tests__test_marked="import pytest\npytestmark = pytest.mark.benchmark\ndef test_a(): pass",
        tests__test_broken="def test_a(benchmark):\n  if",
        tests__test_plain="import heavy\ndef test_a(): pass",
        micro="def test_a(benchmark): pass",
        library="def bench(benchmark): pass",
    )
    work = script_work(str(tmp_path))
    names = ["micro.py", *(f"tests/test_{name}.py" for name in ("broken", "direct", "marked", "through"))]
    assert (work.harness, list(work.test_files)) == (Harness.PYTEST, names)
    assert "heavy" not in WorkCode(work).required_imports()


@pytest.mark.parametrize("separator", [":", "::"])
def test_one_test_can_be_named(tmp_path, separator):
    write(tmp_path, test_it="def test_a(benchmark): pass")
    work = script_work(f"{tmp_path}/test_it.py{separator}test_a")
    assert (work.harness, work.test_name, work.function) == (Harness.PYTEST, "::test_a", None)
    assert script_work(work.options[1]) == work


def test_a_folder_without_benchmarks_is_refused(tmp_path):
    with pytest.raises(OpwatchError, match="has no pytest test that uses the `benchmark` fixture"):
        script_work(str(tmp_path))


@pytest.mark.parametrize(
    ("setup", "early", "late"),
    [
        ("import os; os.nice(0)", "import os; os.nice(0)", ""),
        ("torch.set_num_threads(1)", "import torch\ntorch.set_num_threads(1)", ""),
        ("model.half()", "", "model.half()"),
        ("x = x.copy()", "", "x = x.copy()"),
        ("import os\nx = x.copy()", "", "import os\nx = x.copy()"),
        ("n = 3\nn = n + 1", "n = 3\nn = n + 1", ""),
        ("size = 9", "", "size = 9"),
        ("size *= 2", "", "size *= 2"),
    ],
)
def test_a_sides_setup_runs_as_early_as_its_names_allow(setup, early, late):
    found = json.loads(
        SideSettings(setup=setup).for_worker(["import torch"], ast.parse("size = 5"), True)[envvars.SETUP]
    )
    assert (found["early"], found["late"]) == (early, late)


def test_a_librarys_groups_for_tests_are_followed_and_its_others_are_not(tmp_path):
    text = """
        [project]
        name = "My_Lib"
        optional-dependencies = {fast = ["orjson>=3"], docs = ["sphinx"], test = ["my-lib[fast]", "pytest"]}
        [dependency-groups]
        bench = [{include-group = "data"}, {include-group = "bench"}]
        data = ["pooch"]
    """
    (tmp_path / "pyproject.toml").write_text(textwrap.dedent(text))
    tree = SourceTree(tmp_path)
    assert (tree.name, tree.benchmark_requirements()) == ("my-lib", ["orjson>=3", "pooch", "pytest"])


def test_a_whole_script_that_would_undo_a_sides_setup_is_refused():
    settings = SideSettings(setup="torch.set_num_threads(1)")
    with pytest.raises(OpwatchError, match=r"its own torch\.set_num_threads"):
        settings.for_worker(["import torch"], ast.parse("torch.set_num_threads(4)"), False)


def test_a_librarys_own_module_is_not_fetched_from_the_index(tmp_path):
    for name in (".git", "pyproject.toml"):
        (tmp_path / name).touch()
    (tmp_path / "src" / "inner").mkdir(parents=True)
    (tmp_path / "src" / "inner" / "__init__.py").touch()
    write(tmp_path, scripts__run="import inner")
    assert WorkCode(script_work(str(tmp_path / "scripts" / "run.py"))).may_find_nearby("inner")
