"""Names and versions follow everything that a declaration uses, and nothing else."""

import importlib
import itertools
import shutil
import subprocess
import sys

import pytest
from support import SUITE, host_build

from opwatch.measure.discovery import describe_build

SOURCE = """
import dataclasses, functools
import numpy as np
from ._harness import Case, Operator, normal

TABLE = np.arange(5000.0)
GAIN = np.float32(2)
PART = slice(0, 7)
SPEC = normal((4,), 0.25)
clipped = functools.partial(np.clip, a_min=0, a_max=6)

def _power(x, *, exponent=11):
    return x**exponent

powered = functools.partial(_power)

@dataclasses.dataclass
class Shift:
    by: float
    def __call__(self, x):
        return x + self.by

class Settings:
    offset = 13

shift = Shift(17)

class _Other(Operator):
    cases = [Case((23,))]
    reference = lambda x: x - 19

def used(x):
    return clipped(powered(shift(x[PART]))) * TABLE * GAIN + Settings.offset + _Other.reference(x) + below(x), SPEC

def halve(x):
    return x / 2

class Mine(Operator):
    cases = [Case((4,))]
    reference = used
    xp = lambda xp, x: used(x)

class WithFunctions(Operator):
    cases = [
        Case((4,), fn=halve),
        Case((4,), fn=lambda x: x / 3),
        Case((4,), fn=clipped),
        Case((4,), fn=np.sum),
        Case((4,), fn=np.add, table=TABLE, modes={"a", "b", "c", "d"}),
    ]
    reference = lambda x, fn: fn(x)
    xp = lambda xp, x, fn: fn(x)

LATE = 29

def below(x):
    return x * LATE + 31
"""
_numbers = itertools.count()


@pytest.fixture(scope="module")
def declare(tmp_path_factory):
    """Imports the source as a new file of a small suite."""
    folder = tmp_path_factory.mktemp("digests") / "digested"
    shutil.copytree(SUITE, folder, ignore=shutil.ignore_patterns(*(path.name for path in SUITE.glob("[!_]*.py"))))

    def declare(source):
        name = f"mine_{next(_numbers)}"
        (folder / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        return importlib.import_module(f"digested.{name}")

    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder.parent)
        patch.setenv("OPWATCH_FRAMEWORK", "numpy")
        patch.setenv("OPWATCH_DESCRIBE_ONLY", "1")
        yield declare


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("np.arange(5000.0)", "np.arange(5000.0); TABLE[2500] = 0", True),
        ("np.float32(2)", "np.float32(3)", True),
        ("slice(0, 7)", "slice(0, 8)", True),
        ("0.25", "0.5", True),
        ("a_max=6", "a_max=5", True),
        ("exponent=11", "exponent=12", True),
        ("offset = 13", "offset = 14", True),
        ("Shift(17)", "Shift(18)", True),
        ("x + self.by", "x - self.by", True),
        ("x - 19", "x - 20", True),
        ("LATE = 29", "LATE = 30", True),
        ("+ 31", "+ 32", True),
        ("Case((23,))", "Case((24,))", False),
        ("x / 2", "x / 4", False),
        ("def below(x):", "# A comment.\ndef below(x):", False),
    ],
)
def test_both_versions_follow_what_a_declaration_uses(declare, old, new, changes):
    assert old in SOURCE
    before, after = declare(SOURCE).Mine, declare(SOURCE.replace(old, new)).Mine
    assert (before.versions != after.versions, before.check_version != after.check_version) == (changes, changes)


def test_editing_a_reference_checks_again_and_keeps_the_series(declare):
    before, after = declare(SOURCE).Mine, declare(SOURCE.replace("reference = used", "reference = halve")).Mine
    assert before.versions == after.versions
    assert before.check_version != after.check_version


def test_editing_a_tolerance_checks_again(declare, monkeypatch):
    before = declare(SOURCE).Mine
    monkeypatch.setitem(sys.modules["digested._harness.check.tolerances"].TOLERANCES, "float32", 1e-5)
    assert declare(SOURCE).Mine.check_version != before.check_version


def test_a_case_with_a_function_has_one_name_in_every_process(declare, monkeypatch):
    module = declare(SOURCE)
    labels = module.WithFunctions.params[0]
    assert labels[0].startswith("4 fn=halve-") and labels[3] == "4 fn=sum"
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    code = f"import {module.__name__} as mine; print(mine.WithFunctions.params[0])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=sys.path[0], text=True).strip() == str(labels)


def test_editing_a_cases_function_ends_only_its_series(declare):
    before, after = (declare(one).WithFunctions for one in (SOURCE, SOURCE.replace("x / 2", "x / 4")))
    assert [old == new for old, new in zip(before.params[0], after.params[0], strict=True)] == [False, *[True] * 4]
    assert before.versions == after.versions


@pytest.mark.real
def test_a_file_lists_only_the_operators_that_it_declares(workspace):
    workspace.write("mine.py", "from .activation import Relu as Other, Tanh\nclass Narrow(Tanh): pass\n")
    suite = describe_build(host_build("numpy", OPWATCH_DESCRIBE_ONLY="1"), workspace.folder / "benchmarks")
    classes = {benchmark.name.rpartition(".")[0] for benchmark in suite.benchmarks}
    assert {name for name in classes if name.startswith("mine.")} == {"mine.Narrow"}
    assert "activation.Tanh" in classes


def test_kept_normal_values_are_those_that_the_generator_gives(declare):
    declare("")
    normals = importlib.import_module("digested._harness.declare.normals")
    whole = normals.generator("x").standard_normal(3003, "float32")
    assert all((normals.standard_normals("x", size) == whole[:size]).all() for size in (7, 1000, 3, 3003))


def test_restoring_an_input_is_not_timed(declare, monkeypatch):
    declare("")
    module, now = importlib.import_module("digested._clock"), [0.0]
    monkeypatch.setattr(module, "perf_counter", lambda: now[0])
    clock = module.Clock(lambda: None, is_asynchronous=False)

    def spend(seconds):
        now[0] += seconds

    clock.calibrate(lambda: (clock.run_untimed(lambda: spend(5e-3)), spend(1e-6)))
    assert (clock.seconds_a_call, clock.batch_size) == (pytest.approx(1e-6), 1)
