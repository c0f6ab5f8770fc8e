"""`opwatch doctor`: find what would stop a run here, or disturb its timings, and say what to do about it."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import psutil
from asv.util import UserError

from ..builds.environments import open_environments, operator_environments
from ..builds.environments.installed import InstalledEnvironment
from ..builds.histories import open_history
from ..builds.histories.git_command import git
from ..gpu.health import examine_driver, try_kernel
from ..model.diagnosis import Diagnosis, Health, ok, problem, warning
from ..project.config_files import NoProject
from ..project.project import PLUGIN, Project
from ..report.output import write_json
from ..results.access import prepare_to_read, writing_in
from ..system.console import show
from ..system.errors import require_linux
from ..system.exits import ExitCode
from ..system.hardware import Hardware
from ..system.lock import is_locked
from ..system.noise import loop_time_spread, noise_sources
from ..system.nvml import gpus
from ..system.text import counted, one_line

_WARN_BELOW_GB = 1
_STOP_BELOW_GB = 0.1
_STEADY_SPREAD = 0.05


def doctor(
    open_project: Callable[[], Project],
    json_file: Path | None = None,
    environments: Sequence[str] = (),
    may_build: bool = False,
) -> ExitCode:
    require_linux()
    diagnoses = []
    for one in _examine(open_project, environments, may_build):
        diagnoses.append(one)
        show(f"{one.status:8} {one.topic:8} {one.finding}" + (f"\n{'':18}{one.advice}" if one.advice else ""))
    write_json(json_file, {"checks": diagnoses})
    return ExitCode.COULD_NOT_MEASURE if any(one.status == Health.PROBLEM for one in diagnoses) else ExitCode.OK


def _examine(open_project: Callable[[], Project], specifiers: Sequence[str], may_build: bool) -> Iterator[Diagnosis]:
    """The machine is examined even if there is no project."""
    project = None
    try:
        project = open_project()
    except UserError as error:
        report = warning if isinstance(error, NoProject) else problem
        yield report("config", str(error), "Until then, only the machine is examined.")
    yield _git()
    if project:
        yield _plugin(project)
        yield _attempt(
            "python", lambda: _interpreters(project, specifiers), "Install it, or change `pythons` in the config."
        )
        yield _attempt("history", lambda: _history(project), "Check `repo`, the network and pip's index-url.")
        yield from _damaged_files(project)
    yield from _disks(project)
    yield examine_driver(project.framework if project else None)
    if project and project.framework and project.framework.can_use_gpu and (gpus() or specifiers or may_build):
        yield from _kernels(project, specifiers, may_build)
    yield ok("machine", f"results are stored as {Hardware.detect().name}")
    yield from _noise(project)


def _attempt(topic: str, look: Callable[[], str], advice: str) -> Diagnosis:
    try:
        return ok(topic, look())
    except (UserError, OSError) as error:
        return problem(topic, one_line(str(error)), advice)


def _git() -> Diagnosis:
    if shutil.which("git") is None:
        return problem("git", "git is not on PATH", "Install git. Only published releases work without it.")
    return ok("git", git(Path(), "--version"))


def _plugin(project: Project) -> Diagnosis:
    if PLUGIN in (project.conf.plugins or ()):
        settings = project.settings
        fixed = f" on {settings.framework} {settings.framework_version}" if project.is_library else ""
        return ok("config", f"{project.package}{fixed}, with the plugin")
    return problem("config", f'"plugins" lacks "{PLUGIN}", so asv runs without it', "Run `opwatch init`.")


def _interpreters(project: Project, specifiers: Sequence[str]) -> str:
    return ", ".join(
        dict.fromkeys(f"Python {environment.python}" for environment in open_environments(project, specifiers or None))
    )


def _history(project: Project) -> str:
    history = open_history(project)
    newest = ", ".join(history.label(history.resolve(branch)) for branch in project.branches)
    return "; ".join(filter(None, [f"{project.location}, up to {newest}", history.limitation()]))


def _damaged_files(project: Project) -> Iterator[Diagnosis]:
    prepare_to_read(project)
    if files := sorted(project.results_dir.rglob("*.damaged*")):
        finding = f"{counted(len(files), 'damaged file')} set aside, such as {files[0]}"
        yield warning("results", finding, "Restore what matters from a backup, then delete them.")


def _disks(project: Project | None) -> Iterator[Diagnosis]:
    gb_needed = {Path(tempfile.gettempdir()): 0.0}
    if project:
        copies = 1 if project.is_library else 2
        for_builds = copies * project.framework.build_gb if project.framework else 0
        gb_needed |= {project.results_dir: 0.0, project.env_dir: for_builds}
    for folder, needed in gb_needed.items():
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        free = shutil.disk_usage(existing).free / 1e9
        finding = f"{free:.1f} GB free for {folder}"
        if not os.access(existing, os.W_OK) or not existing.is_dir():
            yield problem("disk", f"can't write in {existing}", "Mend that, or name another folder.")
        elif free < _WARN_BELOW_GB + needed:
            advice = f"Free {_WARN_BELOW_GB + needed:g} GB. Anything under env/builds can be deleted between runs."
            yield (problem if free < _STOP_BELOW_GB else warning)("disk", finding, advice)
        else:
            yield ok("disk", finding)


def _kernels(project: Project, specifiers: Sequence[str], may_build: bool) -> Iterator[Diagnosis]:
    with ExitStack() as stack:
        try:
            environments = operator_environments(project, specifiers)
            if project.env_dir.is_dir() and is_locked(project.env_dir):
                yield warning(
                    "kernel", "none was launched, since that would disturb another run", "Try again after it."
                )
                return
            if not all(isinstance(one, InstalledEnvironment) for one in environments):
                stack.enter_context(writing_in(project, measures=False))
        except (UserError, OSError) as error:
            yield problem("kernel", f"none was launched: {one_line(str(error))}", "Mend that, and try again.")
            return
        for environment in environments:
            yield try_kernel(project, environment, may_build)


def _noise(project: Project | None) -> Iterator[Diagnosis]:
    if project and project.env_dir.is_dir() and os.access(project.env_dir, os.W_OK) and is_locked(project.env_dir):
        # Timing a loop now would disturb that run.
        yield warning("noise", "another run is at work in this project", "A new one will wait for it.")
        return
    for source in noise_sources():
        yield warning("noise", source.finding, source.advice)
    if project and project.settings.threads > (cpus := psutil.cpu_count() or 1):
        yield warning(
            "noise", f"{project.settings.threads} threads on {counted(cpus, 'CPU')}", "Lower `opwatch.threads`."
        )
    spread = loop_time_spread()
    finding = f"a fixed loop's time scatters by {spread:.1%}"
    if spread > _STEADY_SPREAD:
        yield warning("noise", finding, "Run `opwatch calibrate` to see which --factor holds here.")
    else:
        yield ok("noise", finding)
