"""Runs the catalogue's GPU probe in a process of its own, since the host never imports a framework or starts CUDA."""

import subprocess
import sys
import tempfile
from pathlib import Path

from pydantic import TypeAdapter

from ..builds.build import Build
from ..contract import CATALOGUE
from ..contract.gpu_fault import FaultKind, GpuFault
from ..system.text import one_line

# Starting CUDA and compiling a kernel take seconds. A driver that hangs never answers.
_TIMEOUT_SECONDS = 300
# A bare package stands in for the catalogue, whose own `__init__.py` would import the framework.
_SCRIPT = """
import dataclasses, json, sys, types
folder, function, answer = sys.argv[1:]
catalogue = sys.modules["opwatch_catalogue"] = types.ModuleType("opwatch_catalogue")
catalogue.__path__ = [folder]
from opwatch_catalogue._frameworks import under_test
from opwatch_catalogue._gpu import probe
fault = probe.driver_fault() if function == "driver" else probe.first_fault(under_test().name, under_test().load)
with open(answer, "w") as file:
    json.dump(fault and dataclasses.asdict(fault), file)
"""


def driver_fault() -> GpuFault | None:
    """What keeps CUDA from starting on this machine, in any environment."""
    return _ask(Build("opwatch", sys.executable, {}), "driver")


def kernel_fault(build: Build) -> GpuFault | None:
    """None if a kernel ran in this build and gave the right result, and a comparison could run there too."""
    return _ask(build, "kernel")


def _ask(build: Build, function: str) -> GpuFault | None:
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
            return GpuFault(cause, "See what nvidia-smi and dmesg report.", FaultKind.UNEXPLAINED)
        if answer.exists():
            return TypeAdapter(GpuFault | None).validate_json(answer.read_text())
    ending = f"was killed by signal {-done.returncode}" if done.returncode < 0 else f"exited with {done.returncode}"
    last_line = one_line(done.stderr.strip().rpartition("\n")[2])
    cause = ": ".join(filter(None, [f"Python {ending}", last_line]))
    return GpuFault(cause, "Check that NumPy and the framework can be imported there.", FaultKind.UNEXPLAINED)
