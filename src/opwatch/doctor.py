"""`opwatch doctor`: what would stop a run here or spoil its timings, and what to do about it."""

import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
from asv.util import UserError
from filelock import Timeout

from .builds.recipes import RECIPES
from .console import counted, one_line
from .lock import project_lock
from .machine import gpus, hardware, name_for
from .project import RELEASES, NoProject, Project
from .scaffold import PLUGIN

OK, WARNING, PROBLEM = "ok", "warning", "problem"
_LEAST_FREE_GB = 1
_BUSY_PERCENT = 20
_STEADY_SCATTER = 0.05
_CPU_FOLDER = Path("/sys/devices/system/cpu")


@dataclass(frozen=True)
class Diagnosis:
    topic: str
    status: str
    finding: str
    advice: str | None = None


def examine(open_project: Callable[[], Project]) -> Iterator[Diagnosis]:
    """The machine is examined even if there is no project."""
    project = None
    try:
        project = open_project()
    except UserError as error:
        status = WARNING if isinstance(error, NoProject) else PROBLEM
        yield Diagnosis("config", status, str(error), "Until then, only the machine is examined.")
    yield _git()
    if project:
        yield _plugin(project)
        yield _attempt("python", lambda: _interpreters(project), "Install it, or change `pythons` in the config.")
        yield _attempt("history", lambda: _history(project), "Check `repo`, the network and pip's index-url.")
        yield from _stored(project)
    yield from _disks(project)
    yield _gpu(project)
    yield Diagnosis("machine", OK, f"results are stored as {name_for(hardware())}")
    yield from _noise(project)


def _attempt(topic: str, look: Callable[[], str], advice: str) -> Diagnosis:
    try:
        return Diagnosis(topic, OK, look())
    except (UserError, OSError) as error:
        return Diagnosis(topic, PROBLEM, one_line(str(error)), advice)


def _git() -> Diagnosis:
    if shutil.which("git") is None:
        return Diagnosis("git", PROBLEM, "git is not on PATH", "Install git. Only published releases work without it.")
    return Diagnosis("git", OK, subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip())


def _plugin(project: Project) -> Diagnosis:
    if PLUGIN in (project.conf.plugins or ()):
        return Diagnosis("config", OK, f"{project.package}, with the plugin")
    return Diagnosis("config", PROBLEM, f'"plugins" lacks "{PLUGIN}", so asv runs without it', "Run `opwatch init`.")


def _interpreters(project: Project) -> str:
    return ", ".join(dict.fromkeys(f"Python {environment.python}" for environment in project.environments()))


def _history(project: Project) -> str:
    history = project.history
    newest = [history.label(history.get_hash_from_name(branch)) for branch in project.conf.branches]
    if project.location == RELEASES:
        history.index.listings()  # The releases seen before would hide an index that is out of reach.
    elif history.is_shallow():
        return f"a shallow clone at {newest[0]}; `git fetch --unshallow` brings older commits"
    return f"{project.location}, up to {', '.join(newest)}"


def _stored(project: Project) -> Iterator[Diagnosis]:
    if kept := sorted(project.results_dir.rglob("*.damaged*")):
        finding = f"{counted(len(kept), 'damaged file')} set aside, such as {kept[0]}"
        yield Diagnosis("results", WARNING, finding, "Restore what matters from a backup, then delete them.")


def _disks(project: Project | None) -> Iterator[Diagnosis]:
    # Each folder with the gigabytes that it may come to need.
    needs = {Path(tempfile.gettempdir()): 0.0}
    if project:
        two_builds = 2 * RECIPES[project.framework].build_gb if project.framework else 0
        needs |= {project.results_dir: 0.0, Path(project.conf.env_dir): two_builds}
    for folder, need in needs.items():
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        free = shutil.disk_usage(existing).free / 1e9
        finding = f"{free:.1f} GB free for {folder}"
        if not os.access(existing, os.W_OK) or not existing.is_dir():
            yield Diagnosis("disk", PROBLEM, f"can't write in {existing}", "Mend that, or name another folder.")
        elif free < _LEAST_FREE_GB + need:
            advice = f"Free {_LEAST_FREE_GB + need:g} GB. Anything under env/builds can be deleted between runs."
            yield Diagnosis("disk", PROBLEM if free < _LEAST_FREE_GB / 10 else WARNING, finding, advice)
        else:
            yield Diagnosis("disk", OK, finding)


def _gpu(project: Project | None) -> Diagnosis:
    if not gpus():
        if project and project.framework and RECIPES[project.framework].needs_gpu:
            return Diagnosis("gpu", PROBLEM, "nvidia-smi finds no GPU", "CuPy needs an NVIDIA GPU and its driver.")
        if shutil.which("nvidia-smi"):
            return Diagnosis(
                "gpu", WARNING, "nvidia-smi finds no GPU", "Run it to see why. Until then, cuda cases skip."
            )
        return Diagnosis("gpu", OK, "no NVIDIA GPU, so cuda cases are skipped")
    finding = ", ".join(f"{name} (driver {driver})" for name, driver in gpus())
    query = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
    if users := re.findall(r"^\d+$", subprocess.run(query, capture_output=True, text=True).stdout, re.MULTILINE):
        advice = "Wait for them, or set CUDA_VISIBLE_DEVICES to an idle GPU."
        return Diagnosis("gpu", WARNING, f"{finding}, in use by process {', '.join(users)}", advice)
    return Diagnosis("gpu", OK, finding)


def _noise(project: Project | None) -> Iterator[Diagnosis]:
    if project and Path(project.conf.env_dir).is_dir() and os.access(project.conf.env_dir, os.W_OK):
        try:
            project_lock(Path(project.conf.env_dir)).acquire(blocking=False).lock.release()
        except Timeout:
            yield Diagnosis("noise", WARNING, "another run is at work in this project", "A new one will wait for it.")
            return
    if (busy := psutil.cpu_percent(interval=0.5)) > _BUSY_PERCENT:
        advice = "Stop them. `opwatch compare` withstands load, but `asv run` stores it."
        yield Diagnosis("noise", WARNING, f"other programs use {busy:.0f}% of the CPUs", advice)
    for path, quiet, finding, advice in _KERNEL_SETTINGS:
        if (_CPU_FOLDER / path).exists() and (value := (_CPU_FOLDER / path).read_text().strip()) != quiet:
            yield Diagnosis("noise", WARNING, finding.format(value), advice)
    battery = psutil.sensors_battery() if hasattr(psutil, "sensors_battery") else None
    if battery and battery.power_plugged is False:
        yield Diagnosis("noise", WARNING, "running on battery", "Plug it in.")
    if project and project.settings.threads > (cores := psutil.cpu_count() or 1):
        finding = f"{project.settings.threads} threads on {counted(cores, 'CPU')}"
        yield Diagnosis("noise", WARNING, finding, "Lower `opwatch.threads`.")
    scatter = _scatter_of_a_loop()
    finding = f"a fixed loop's time scatters by {scatter:.1%}"
    if scatter > _STEADY_SCATTER:
        yield Diagnosis("noise", WARNING, finding, "Run `opwatch calibrate` to see which --factor holds here.")
    else:
        yield Diagnosis("noise", OK, finding)


_TURBO_ADVICE = "Turn it off for steadier history: write {} to " + str(_CPU_FOLDER) + "/{}."
_KERNEL_SETTINGS = (
    (
        "cpu0/cpufreq/scaling_governor",
        "performance",
        "the CPU's frequency governor is '{}'",
        "Run `sudo cpupower frequency-set --governor performance`.",
    ),
    ("intel_pstate/no_turbo", "1", "turbo boost is on", _TURBO_ADVICE.format(1, "intel_pstate/no_turbo")),
    ("cpufreq/boost", "0", "turbo boost is on", _TURBO_ADVICE.format(0, "cpufreq/boost")),
)


def _scatter_of_a_loop() -> float:
    """The range of the middle 80% of its times, as a share of their median."""
    seconds = []
    for _ in range(100):
        started = time.perf_counter()
        sum(range(300_000))
        seconds.append(time.perf_counter() - started)
    deciles = statistics.quantiles(seconds, n=10)
    return (deciles[-1] - deciles[0]) / deciles[4]
