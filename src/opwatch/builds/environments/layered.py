"""One virtualenv holds a framework's dependencies. Each build is a folder that goes ahead of it on the import path."""

import hashlib
import os
import re
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import python_discovery
from asv import util
from packaging.version import Version

from ...asv_compat.environments import CustomVirtualenv, MatrixRow, asv_variables
from ...project.project import Project
from ...system.console import say
from ...system.errors import BuildError, OpwatchError, stop_if_disk_is_full
from ..build import Build, path_with, suite_variables
from ..cache import BuildCache
from ..histories.asv_repo import AsvRepo
from ..histories.protocol import History
from .installer import Installer
from .integrity import incomplete_packages
from .processes import describe_failure, run_for_asv

HOST_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def pinned_numpy(python: str) -> str:
    """NumPy 1 wherever it has wheels, because PyTorch before 2.3 needs it. 2.1 can still promote types as 1 did."""
    minor = Version(python).minor
    return "1.26.4" if minor < 13 else "2.1.3" if minor == 13 else "2.3.5"


class LayeredEnvironment(CustomVirtualenv):
    def __init__(self, project: Project, row: MatrixRow) -> None:
        assert project.framework is not None
        self._framework, self._settings, self._conf = project.framework, project.settings, project.conf
        self._interpreter = _find_python(row.python)
        numpy = {"numpy": pinned_numpy(row.python)}
        # This replaces asv's own list, which leaves its runner unpinned and adds the working folder's build tools.
        self._packages = {**self._framework.requirements, **numpy, **row.requirements}
        self._packages |= {"asv_runner": version("asv_runner"), "pympler": ""}
        # These go into the environment's name. The pinned NumPy is left out when NumPy itself is under test.
        named = row.requirements if self._framework.name in numpy else {**numpy, **row.requirements}
        super().__init__(project.conf, MatrixRow(row.python, named, row.variables))
        self._installer = Installer(project, self)
        max_count = getattr(project.conf, "build_cache_size", None)
        self._builds = BuildCache(project.env_dir / "builds", self._settings.build_cache_gb * 1e9, max_count)
        self._current: tuple[History, str] | None = None

    @property
    def dir_name(self) -> str:
        contents = (self.python, sorted(self._packages.items()), sorted(self.build_env_vars.items()))
        return f"{self._framework.name}-py{self.python}-{_digest(contents)}"

    @property
    def build_method(self) -> str:
        return _digest((self._conf.build_command, self._conf.install_command, self._conf.repo_subdir))

    def check_presence(self) -> bool:
        """asv only checks that Python starts. If this returns False, the environment is made again."""
        if not super().check_presence():
            return False
        if lost := incomplete_packages(self.folder, [name.removeprefix("pip+") for name in self._packages]):
            say(f"The environment {self.folder} has lost files of {', '.join(lost)}, so it is made again.")
        return not lost

    def set_up(self) -> None:
        say(f"Making an environment for {self._framework.name} on Python {self.python}")
        pins = [
            name.removeprefix("pip+") + (f"=={pin}" if pin[:1].isdigit() else pin)
            for name, pin in self._packages.items()
        ]
        create = [sys.executable, "-m", "virtualenv", "--no-periodic-update", "-p", self._interpreter, str(self.folder)]
        try:
            util.check_output(create, display_error=False, dots=False)
            environ = os.environ | self.build_env_vars
            self.run_executable("python", ["-m", "pip", "install", *pins], env=environ, display_error=False)
        except util.ProcessError as error:
            raise OpwatchError(f"Can't make the environment: {describe_failure(error)}") from error

    def build(self, history: History, commit: str) -> Build:
        bare, label = self.bare_build(), history.label(commit)
        key = f"{self._framework.name}-{commit[:16]}-{_digest((self.dir_name, self._installer.method))}"

        def fill(folder: Path) -> None:
            self._installer.install(history, commit, folder)
            (folder / "checked").mkdir()

        try:
            folder = self._builds.get(key, fill)
        except (BuildError, OSError) as error:
            stop_if_disk_is_full(error, f"build {label}")
            raise BuildError(f"Can't build {self._framework.name} {label}: {error}") from error
        self._current = (history, commit)
        site = str(folder / "site")
        return Build(label, bare.python, bare.variables, Path(site)).with_variables(
            PYTHONPATH=site,
            OPWATCH_BUILD=site,
            OPWATCH_CHECKED=str(folder / "checked"),
            OPWATCH_RIGHT_ANSWERS=str(self.folder / "right-answers"),
            ASV_COMMIT=commit,
        )

    def bare_build(self) -> Build:
        self.create()
        python = self.find_executable("python")
        variables = {**asv_variables(self), **self.env_vars, **suite_variables(self._settings)}
        # Bytecode is always cached. Otherwise every new worker would compile the framework again.
        return Build(self.name, python, variables).with_variables(
            PATH=path_with(python), PYTHONPATH=None, PYTHONDONTWRITEBYTECODE=None
        )

    # asv's commands use the methods below.

    @property
    def installed_commit_hash(self) -> str | None:
        return self._current[1] if self._current else None

    def install_project(self, conf: Any, repo: AsvRepo, commit_hash: str) -> None:
        """Only notes the commit, so that a revision with nothing left to measure is never built."""
        self._current = (repo.history, commit_hash)

    def current_build(self) -> Build:
        return self.build(*self._current) if self._current else self.bare_build()

    def run(self, args: list[str], **options: Any) -> Any:
        return run_for_asv(self.current_build(), args, **options)


def _find_python(python: str) -> str:
    if python == HOST_PYTHON:
        return sys.executable
    found = python_discovery.get_interpreter(python) if re.fullmatch(r"3\.\d+(\.\d+)?", python) else None
    if found is None or found.executable is None:
        raise OpwatchError(f"Python {python} is not installed, or not on PATH.")
    return str(found.executable)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]
