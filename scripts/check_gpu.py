"""`make gpu-check`: prove the GPU code on this device, offline, and write one report. See docs/reference/gpus.md.

This file needs only the standard library, because opwatch's own dependencies may have come as wheels.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from ctypes.util import find_library
from pathlib import Path

from gpu_check import ROOT, WHEELS, WORK

# Ten minutes, less a margin.
_BUDGET_SECONDS = 570
_NO_GPU = "There is no GPU: NVIDIA's driver is missing, or lists none. Nothing was checked."


def unpack_wheels() -> None:
    """Each folder of wheels gets one of its own, so that none hides a package from the frameworks under test."""
    shutil.rmtree(WORK / "packages", ignore_errors=True)
    for folder in sorted({wheel.parent for wheel in WHEELS.glob("*/*.whl")}):
        options = ["--quiet", "--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check"]
        target = ["--target", str(WORK / "packages" / folder.name)]
        command = [sys.executable, "-m", "pip", "install", *options, *target, *map(str, folder.glob("*.whl"))]
        if subprocess.run(command).returncode:
            sys.exit(f"This Python needs pip, and wheels for its version in {folder}. `make gpu-wheels` fetches those.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help="Or `all`. Other parts' earlier results stay in the report.")
    parser.add_argument("--budget", type=float, default=_BUDGET_SECONDS, help="For the whole command, in seconds.")
    parser.add_argument("--in-this-process", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    end = time.monotonic() + arguments.budget
    if not arguments.in_this_process:
        unpack_wheels()
    # PYTHONPATH comes before the wheels, as it would before installed packages. The simulated device relies on that.
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[1:1] = [str(ROOT / "src"), *given, str(WORK / "packages" / "host")]
    try:
        from gpu_check import parts
        from gpu_check.report import Report
        from gpu_check.schedule import run_parts

        from opwatch.system.nvml import gpus
    except ImportError as error:
        advice = f"{error}. Run `make gpu-wheels` where there is a network, and bring {WHEELS.name}/ here."
        sys.exit(advice if find_library("nvidia-ml") else f"{_NO_GPU}\n{advice}")
    if not gpus():
        sys.exit(_NO_GPU)
    if arguments.in_this_process:
        name, deadline, file = arguments.in_this_process
        return parts.run_here(name, float(deadline), Path(file))
    command = [sys.executable, __file__, "--in-this-process"]
    return run_parts(parts.chosen(arguments.parts), Report(WORK, parts.PARTS), command, end)


if __name__ == "__main__":
    sys.exit(main())
