"""Repairs the two files that all results depend on: the list of benchmarks, and each machine's description."""

import contextlib
from dataclasses import fields
from pathlib import Path

from asv.util import UserError

from ..asv_compat.results import load_results
from ..measure.discovery import declared_suite, report_import_errors
from ..model.measurement import Machine
from ..project.project import Project
from ..system.console import say
from ..system.files import Damaged
from ..system.hardware import Hardware
from .benchmark_list import BENCHMARKS_FILE, read_entries, save_suite
from .machines import load_machine, machine_folders, result_files, save_machine

_MACHINE_KEYS = {"machine", *(field.name for field in fields(Hardware))}


def recover(results_dir: Path) -> None:
    """Call this before a run writes. Any other damaged file is set aside when it is read."""
    _set_aside_damaged_list(results_dir)
    for folder in machine_folders(results_dir):
        try:
            load_machine(folder)
        except Damaged as damage:
            machine = _machine_from_results(folder)
            say(damage.set_aside())
            if machine:
                save_machine(machine, results_dir)


def recover_benchmark_list(project: Project) -> None:
    """Results can't be read without the list, so a lost one is made again from the declarations."""
    _set_aside_damaged_list(project.results_dir)
    if project.framework and not (project.results_dir / BENCHMARKS_FILE).exists():
        suite = declared_suite(project.benchmark_dir, project.framework.name)
        save_suite(project.results_dir, report_import_errors(suite))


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
