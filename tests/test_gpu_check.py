"""`make gpu-check`, in a copy of what it needs."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from chainer_repository import ROOT
from gpu_wheels import lacking_dependencies
from support import SIMULATED_CUDA

pytestmark = pytest.mark.real


@pytest.fixture
def gpu_check(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / "Makefile", tmp_path)

    def run(parts, **variables):
        command = [shutil.which("make"), "gpu-check", f"PYTHON={sys.executable}", f"PARTS={parts}"]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)

    return run


def test_it_fails_without_a_gpu(gpu_check, fake_driver):
    fake_driver(count=0)
    done = gpu_check("")
    assert (done.returncode, "There is no GPU" in done.stderr) == (2, True)


@pytest.mark.parametrize(("python", "lacking"), [("3.10", ["tomli>=1"]), ("3.12", [])])
def test_wheels_for_an_older_python_bring_what_only_it_needs(tmp_path, python, lacking):
    needs = ['tomli>=1; python_version < "3.11"', 'Own; python_version < "3.11"', 'pytest; extra == "test"']
    with zipfile.ZipFile(tmp_path / "own-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("own-1.dist-info/METADATA", "".join(f"Requires-Dist: {one}\n" for one in needs))
    assert lacking_dependencies(tmp_path, python) == lacking


@pytest.mark.slow
def test_it_goes_on_past_a_failure_and_writes_one_report(gpu_check, tmp_path):
    done = gpu_check("answers-chainer bicubic", OPWATCH_WORKLOAD_TIER="smoke", PYTHONPATH=SIMULATED_CUDA)
    assert (done.returncode, "1 of 2 parts hold" in done.stdout) == (2, True), done.stdout + done.stderr
    report = (tmp_path / "gpu-check/report.md").read_text()
    for row in ("| answers-chainer | FAILS |", "| bicubic | holds |", "| roi | not run |", "| torch channels_last |"):
        assert row in report
