"""Points a project at a user's own work, and opens the lab that measures it."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..builds.histories import open_history
from ..contract import envvars
from ..labs.matrix import chosen_python
from ..project.project import Project
from ..project.source_tree import SourceTree
from ..results.access import writing_in
from ..system.credentials import remember_secrets, remember_variables
from ..system.errors import OpwatchError, require_linux
from .code import WorkCode
from .lab import WorkLab
from .protection import protection_for
from .suites import TIMINGS, write_work_suite
from .work import OwnWork


@contextmanager
def open_work_lab(
    project: Project, work: OwnWork, machine_name: str | None = None, specifiers: Sequence[str] = ()
) -> Iterator[WorkLab]:
    """The project is locked for as long as the lab is open. `specifiers` are the values of `-E`."""
    require_linux()
    code = WorkCode(work)
    project.require_device()
    with writing_in(project):
        # If the user's files can't be protected, it says so before anything is installed.
        protection_for(work)
        _point_at_work(project, code)
        # Under the lock, this folder is the run's own: only the user can read it, and it goes with the run.
        work_file = Path(tempfile.gettempdir()).resolve() / "work.json"
        lab = WorkLab(project, open_history(project, chosen_python(specifiers)), code, work_file, machine_name)
        try:
            yield lab
        finally:
            lab.kept.release()


def _point_at_work(project: Project, code: WorkCode) -> None:
    """Its results are kept apart from the project's own, in a folder for this version of the work."""
    work = code.work
    if work.packages and not project.released:
        raise OpwatchError("--with does not apply to an asv project's own environments. Add it to the `matrix`.")
    remember_secrets([code.source, work.setup, work.statement or "", *(one.setup for one in work.settings)])
    for settings in work.settings:
        remember_variables(dict(settings.variables))
    folder = project.env_dir / "work" / code.version
    write_work_suite(folder)
    project.extra_packages = work.packages
    if work.test_files and project.is_any_package and not project.tracks_releases:
        project.extra_packages += tuple(SourceTree(Path(work.folder)).benchmark_requirements())
    project.options = (*project.options, *work.options)
    # The work has the framework's own number of threads, unless a number is given.
    project.limits_threads = bool(os.environ.get(envvars.THREADS))
    # With so few cases, tracing which code they run would save nothing.
    project.settings = project.settings.model_copy(update={"measure_all": True})
    project.benchmark_dir = folder / TIMINGS
    if not is_tracked(project, work):
        project.results_root = folder / "results"
        project.results_dir = project.results_root / project.history_name
    project.conf.benchmark_dir, project.conf.results_dir = str(project.benchmark_dir), str(project.results_dir)
    project.use_history(project.history_name)


def is_tracked(project: Project, work: OwnWork) -> bool:
    """Whether it is the project's own suite as it stands, whose results the project stores."""
    tests = project.settings.tests
    is_changed = work.test_name or work.arguments or work.packages or any(work.settings) or project.threads
    return tests is not None and work.script == str((project.config_folder / tests).resolve()) and not is_changed
