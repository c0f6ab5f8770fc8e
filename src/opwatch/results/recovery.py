"""Repairs the two files that all results depend on: the list of benchmarks, and each machine's description."""

import contextlib
from dataclasses import fields
from pathlib import Path

from asv.util import UserError

from ..asv_compat.results import load_results
from ..measure.discovery import declared_suite, report_import_errors
from ..model.measurement import Machine
from ..model.suite import Suite
from ..project.project import Project
from ..system.console import say
from ..system.errors import OpwatchError
from ..system.files import Conflicted, Damaged, has_conflict
from ..system.hardware import Hardware
from .benchmark_list import load_suite, read_entries
from .machines import BENCHMARKS_FILE, load_machine, machine_folders, result_files, save_machine
from .notes import SUFFIX

_MACHINE_KEYS = {"machine", *(field.name for field in fields(Hardware))}


def recover(results_dir: Path) -> None:
    """Call this before a run writes. Any other damaged file is set aside when the run opens it."""
    _set_aside_damaged_list(results_dir)
    for folder in machine_folders(results_dir):
        try:
            load_machine(folder)
        except Damaged as damage:
            machine = _machine_from_results(folder)
            say(damage.set_aside())
            if machine:
                save_machine(machine, results_dir)


def require_no_conflict(results_dir: Path) -> None:
    """For a command that needs all results, and would otherwise show a part of them as the whole."""
    paths = (path for pattern in ("*", "*/*") for path in sorted(results_dir.glob(pattern)))
    stored = (path for path in paths if path.suffix in (".json", SUFFIX) and path.is_file())
    if conflicted := list(filter(has_conflict, stored)):
        raise Conflicted(*conflicted)


def stored_suite(project: Project) -> Suite:
    """Results can't be read without their list of benchmarks, so the declarations stand in for a lost one."""
    try:
        if (project.results_dir / BENCHMARKS_FILE).exists():
            return load_suite(project.results_dir)
    except Damaged as damage:
        say(damage.left_out())
    if project.framework is None:
        raise OpwatchError(f"{project.results_dir} has no sound {BENCHMARKS_FILE}. `asv run` writes one.")
    return report_import_errors(declared_suite(project.benchmark_dir, project.framework.name))


def _set_aside_damaged_list(results_dir: Path) -> None:
    try:
        with contextlib.suppress(FileNotFoundError):
            read_entries(results_dir)
    except Damaged as damage:
        say(damage.set_aside())


def _machine_from_results(folder: Path) -> Machine | None:
    """Each result file repeats its machine's description."""
    for path in result_files(folder):
        with contextlib.suppress(UserError):
            params = load_results(path).params
            return Machine(folder.name, {key: value for key, value in params.items() if key in _MACHINE_KEYS})
    return None
