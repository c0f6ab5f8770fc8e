"""`opwatch coverage`: list the public functions of each framework that have no benchmark."""

from collections.abc import Sequence
from pathlib import Path

from ..labs.protocol import Lab
from ..report.coverage import coverage_text
from ..report.output import write_json
from ..system.console import show
from ..system.exits import ExitCode
from .frameworks import build_frameworks


def coverage(lab: Lab, frameworks: Sequence[str], json_file: Path | None = None) -> ExitCode:
    by_framework = {name: lab.coverage(target) for name, target in build_frameworks(lab, frameworks).items()}
    for one in by_framework.values():
        show(coverage_text(one))
    write_json(json_file, {"frameworks": by_framework})
    return ExitCode.OK if by_framework else ExitCode.COULD_NOT_MEASURE
