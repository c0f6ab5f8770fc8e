"""What a `Lab` promises holds on this machine and on a cluster alike."""

import sys

import pytest
from asv.config import Config

from opwatch.builds.configured import configured
from opwatch.builds.targets import InterpreterTarget
from opwatch.labs import open_lab
from opwatch.model.comparison import Finding, Plan
from opwatch.model.sampling import Sampling
from opwatch.project.project import Project

pytestmark = pytest.mark.real

BENCHMARKS = """
import os

def track_size():
    return int(os.environ["SIZE"])

def track_twice():
    return 2 * track_size()

class Noted:
    number, repeat, warmup_time = 1, 2, 0

    def time_call(self):
        with open(os.environ["NOTES"], "a") as notes:
            print(hash("differs from one interpreter to the next"), file=notes)

class Absent:
    def setup(self):
        raise NotImplementedError

    def time_call(self):
        pass
"""
PYTHON = InterpreterTarget(sys.executable)


@pytest.fixture(scope="module", params=["this machine", "cluster"])
def lab(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "benchmark").mkdir()
    (folder / "benchmark" / "__init__.py").touch()
    (folder / "benchmark" / "plain.py").write_text(BENCHMARKS)
    folders = {f"{kind}_dir": str(folder / kind) for kind in ("benchmark", "env", "results", "html")}
    project = Project(Config.from_json({"repo": "releases", "opwatch": {"framework": "numpy"}, **folders}))
    with open_lab(project, request.getfixturevalue("address") if request.param == "cluster" else None) as lab:
        yield lab


@pytest.fixture(scope="module")
def cases(lab):
    return {case.name.removeprefix("plain."): case for case in lab.discover([PYTHON], in_build=True).cases}


def test_any_two_cases_can_be_paired_and_each_side_has_its_own_variables(lab, cases):
    size, twice = cases["track_size"], cases["track_twice"]
    pairs = [Finding(size, twice, 1.1), Finding(twice, twice, 1.1), Finding(twice, size, 1.1)]
    sides = configured(PYTHON, SIZE="10"), configured(PYTHON, SIZE="30")
    findings = lab.compare(sides, pairs, Plan(max_rounds=1)).findings
    assert [(one.base_value, one.head_value) for one in findings] == [(10, 60), (20, 60), (20, 30)]


def test_each_independent_round_has_an_interpreter_of_its_own(lab, cases, tmp_path):
    target = configured(PYTHON, NOTES=str(tmp_path / "notes"), PYTHONHASHSEED="random")
    ((_, (measured,)),) = lab.measure({target: [cases["Noted.time_call"]]}, Sampling(independent_rounds=3))
    assert (len(measured.round_medians), len(measured.samples)) == (3, 6)
    assert len(set((tmp_path / "notes").read_text().split())) == 3


def test_checking_finds_what_cannot_run_and_times_nothing(lab, cases, tmp_path):
    target, both = configured(PYTHON, NOTES=str(tmp_path / "notes")), ["Absent.time_call", "Noted.time_call"]
    checked = lab.measure({target: [cases[name] for name in both]}, Sampling(checks_only=True))
    absent, noted = (one for _, finished in checked for one in finished)
    assert (absent.failure.is_skip, noted.failure, (tmp_path / "notes").exists()) == (True, None, False)
