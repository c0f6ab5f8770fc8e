"""Runs the catalogue's GPU probe in a process of its own, since the host never imports a framework or starts CUDA."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal

from ..model.base import Record
from ..system.text import one_line
from .build import CATALOGUE, Build

# Starting CUDA and compiling a kernel take seconds. A driver that hangs never answers.
_TIMEOUT_SECONDS = 300
_SCRIPT = """
import dataclasses, json, sys
catalogue, function, answer = sys.argv[1:]
sys.path.append(catalogue)
import _frameworks.gpu_probe as probe
fault = probe.driver_fault() if function == "driver" else probe.first_fault(sys.modules["_frameworks"].under_test())
with open(answer, "w") as file:
    json.dump({"fault": fault and dataclasses.asdict(fault)}, file)
"""


class Fault(Record):
    """`benchmarks/_frameworks/gpu_diagnosis.py` explains the kinds."""

    cause: str
    remedy: str
    kind: Literal["no_gpu", "cpu_only", "no_cudnn", "unusable", "unexplained"]


class _Answer(Record):
    fault: Fault | None


def driver_fault() -> Fault | None:
    """What keeps CUDA from starting on this machine, in any environment."""
    return _ask(Build("opwatch", sys.executable, {}), "driver")


def kernel_fault(build: Build) -> Fault | None:
    """None if a kernel ran in this build and gave the right result, and a comparison could run there too."""
    return _ask(build, "kernel")


def _ask(build: Build, function: str) -> Fault | None:
    with tempfile.TemporaryDirectory(prefix="opwatch-probe-") as folder:
        answer = Path(folder, "answer.json")
        # A kernel from CuPy's cache would run even if no other could be compiled.
        environ = build.with_variables(CUPY_CACHE_DIR=folder).environ()
        command = [build.python, "-c", _SCRIPT, str(CATALOGUE), function, str(answer)]
        try:
            done = subprocess.run(
                command, env=environ, cwd=folder, capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            cause = f"the GPU gave no answer in {_TIMEOUT_SECONDS} seconds"
            return Fault(cause=cause, remedy="See what nvidia-smi and dmesg report.", kind="unexplained")
        if answer.exists():
            return _Answer.model_validate_json(answer.read_text()).fault
    ending = f"was killed by signal {-done.returncode}" if done.returncode < 0 else f"exited with {done.returncode}"
    last_line = one_line(done.stderr.strip().rpartition("\n")[2])
    cause = ": ".join(filter(None, [f"Python {ending}", last_line]))
    return Fault(cause=cause, remedy="Check that NumPy and the framework can be imported there.", kind="unexplained")
