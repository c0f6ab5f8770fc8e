"""`opwatch coverage`: list the public functions of each framework that have no benchmark."""

from collections.abc import Sequence
from pathlib import Path

from ..builds.build import Build
from ..labs.frameworks import build_frameworks
from ..measure.client import CaseFailed, Worker
from ..measure.discovery import describe, report_import_errors
from ..measure.options import WorkerOptions
from ..model.coverage import Coverage
from ..project.project import Project
from ..report.coverage import coverage_text
from ..report.output import write_json
from ..system.console import show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode


def coverage(project: Project, frameworks: Sequence[str], json_file: Path | None = None) -> ExitCode:
    with project.exclusive(measures=False):
        builds = build_frameworks(project, frameworks)
        by_framework = {name: _coverage_of(build, project.benchmark_dir) for name, build in builds.items()}
    for one in by_framework.values():
        show(coverage_text(one))
    write_json(json_file, {"frameworks": by_framework})
    return ExitCode.OK if by_framework else ExitCode.COULD_NOT_MEASURE


def _coverage_of(build: Build, folder: Path) -> Coverage:
    with Worker(build, WorkerOptions(folder)) as worker:
        report_import_errors(describe(worker, folder))
        try:
            return worker.coverage()
        except CaseFailed as error:
            raise OpwatchError(f"Can't list the functions of {build.label}: {error}") from error
