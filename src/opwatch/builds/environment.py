"""One virtualenv holds a framework's dependencies, and each revision is a folder put in front of it."""

import atexit
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import python_discovery
from asv import util
from asv.environment import (
    Environment,
    EnvironmentUnavailable,
    ExistingEnvironment,
    _parse_matrix_entries,
    iter_matrix,
)
from asv.plugins.virtualenv import Virtualenv

from ..console import say
from ..errors import BuildError, OpwatchError, stop_if_disk_is_full
from ..settings import Settings
from .build import Build, suite_variables
from .cache import BuildCache
from .installer import Installer, failure_of
from .recipes import RECIPES, pinned_numpy

HOST_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def _with_threads(tagged_env_vars: Mapping[Any, str], settings: Settings) -> dict[Any, str]:
    """asv puts these in the environment's name, so each thread count has its own series."""
    return {**tagged_env_vars, ("nobuild", "threads"): str(settings.threads)}


def _run_in(build: Build, args: list[str], **options: Any) -> Any:
    """For the stock commands that start their own processes. asv's runner trusts only its own name for the path."""
    variables = {**build.variables, "ASV_PYTHONPATH": build.variables.get("PYTHONPATH")}
    merged = {**options.pop("env", os.environ), **variables}
    environ = {name: value for name, value in merged.items() if value is not None}
    return util.check_output([build.python, *args], env=environ, **options)


class LayeredEnvironment(Virtualenv):
    def __init__(self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: Any) -> None:
        self._settings: Settings = conf.opwatch
        assert self._settings.framework is not None
        self._executable = _find_python(python)
        recipe = RECIPES[self._settings.framework]
        numpy = {"numpy": pinned_numpy(python)}
        # Not asv's own list, which leaves its runner unpinned and adds the working folder's build tools.
        self._packages = {**recipe.requirements, **numpy, **requirements}
        self._packages |= {"asv_runner": version("asv_runner"), "pympler": ""}
        # Those that name the series. Beside a NumPy under test, the pinned one is only a spare.
        named = requirements if self._settings.framework == "numpy" else {**numpy, **requirements}
        self._python, self._requirements = python, named
        Environment.__init__(self, conf, python, named, _with_threads(tagged_env_vars, self._settings))
        self._installer = Installer(self, conf, recipe)
        self._builds = BuildCache(
            Path(conf.env_dir, "builds"),
            self._settings.build_cache_gb * 1e9,
            getattr(conf, "build_cache_size", None),
        )
        self._wanted: tuple[Any, str] | None = None

    @property
    def dir_name(self) -> str:
        contents = (self._python, sorted(self._packages.items()), sorted(self.build_env_vars.items()))
        return f"{self._settings.framework}-py{self._python}-{_digest(contents)}"

    @property
    def installed_commit_hash(self) -> str | None:
        return self._wanted[1] if self._wanted else None

    def _setup(self) -> None:
        say(f"Making an environment for {self._settings.framework} on Python {self._python}")
        pins = [
            name.removeprefix("pip+") + (f"=={pin}" if pin[:1].isdigit() else pin)
            for name, pin in self._packages.items()
        ]
        try:
            make = [sys.executable, "-m", "virtualenv", "--no-periodic-update", "-p", self._executable]
            util.check_output([*make, self._path], display_error=False, dots=False)
            self._run_pip(["install", *pins], env=os.environ | self.build_env_vars, display_error=False)
        except util.ProcessError as error:
            raise OpwatchError(f"Can't make the environment: {failure_of(error)}") from error

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        """Only takes note. A revision with nothing left to measure is then never built."""
        self._wanted = (repo, commit_hash)

    def current_build(self) -> Build:
        assert self._wanted is not None
        return self.build(*self._wanted)

    def build(self, history: Any, commit: str) -> Build:
        self.create()
        key = f"{self._settings.framework}-{commit[:16]}-{_digest((self.dir_name, self._installer.method))}"
        label = history.label(commit)

        def make(folder: Path) -> None:
            self._installer.install(history, commit, folder)
            (folder / "checked").mkdir()

        try:
            folder = self._builds.get(key, make)
        except (BuildError, OSError) as error:
            stop_if_disk_is_full(error, f"build {label}")
            raise BuildError(f"Can't build {self._settings.framework} {label}: {error}") from error
        self._wanted = (history, commit)
        site = str(folder / "site")
        own = {"PYTHONPATH": site, "OPWATCH_BUILD": site, "OPWATCH_CHECKED": str(folder / "checked")}
        bare = self.bare()
        return Build(label, bare.python, {**bare.variables, **own, "ASV_COMMIT": commit})

    def bare(self) -> Build:
        """Without the framework, which is enough to list the operators."""
        self.create()
        python = self.find_executable("python")
        path = os.pathsep.join([str(Path(python).parent), os.environ.get("PATH", "")])
        variables = {**self._global_env_vars, **self.env_vars, **suite_variables(self._settings)}
        # Without cached bytecode, every new worker would compile the framework again.
        return Build(
            self.name,
            python,
            {**variables, "PATH": path, "PYTHONPATH": None, "PYTHONDONTWRITEBYTECODE": None},
        )

    def run(self, args: list[str], **kwargs: Any) -> Any:
        return _run_in(self.current_build() if self._wanted else self.bare(), args, **kwargs)


class InstalledEnvironment(ExistingEnvironment):
    """An interpreter that already has the framework: `--python=same`."""

    def __init__(self, conf: Any, executable: str, requirements: Any, tagged_env_vars: Any) -> None:
        self._settings: Settings = conf.opwatch
        try:
            super().__init__(conf, executable, requirements, _with_threads(tagged_env_vars, self._settings))
        except EnvironmentUnavailable:
            raise OpwatchError(f"{executable} is not a Python interpreter.") from None
        self._build = installed_build(self._executable, self._settings)

    def current_build(self) -> Build:
        return self._build

    def bare(self) -> Build:
        return self._build

    def run(self, args: list[str], **kwargs: Any) -> Any:
        return _run_in(self._build, args, **kwargs)


def operator_environments(conf: Any, specifiers: Sequence[str] | None) -> list[Any]:
    """Reads `-E` and the config's matrix as asv does."""
    if conf.environment_type != "virtualenv":
        raise OpwatchError(f"The operator suite needs environment_type virtualenv, not {conf.environment_type}.")

    def from_matrix(pythons: Sequence[str], explicit: bool) -> list[Any]:
        rows = iter_matrix("virtualenv", [str(python) for python in pythons], conf, explicit)
        return [LayeredEnvironment(conf, *_parse_matrix_entries(row)) for row in rows]

    found = []
    for specifier in specifiers or ["virtualenv"]:
        kind, _, python = specifier.partition(":")
        if kind == "existing" or python == "same" or (not kind and os.sep in python):
            found.append(InstalledEnvironment(conf, python or "same", {}, {}))
        elif kind in ("", "virtualenv"):
            found += from_matrix([python] if python else conf.pythons, explicit=bool(python))
        else:
            found += [one for one in from_matrix(conf.pythons, explicit=False) if one.name == specifier]
    return found


def installed_build(python: str, settings: Settings) -> Build:
    # What is installed may change at any time, so its passed checks last for one run.
    checked = tempfile.mkdtemp(prefix="opwatch-checked-")
    atexit.register(shutil.rmtree, checked, ignore_errors=True)
    return Build(python, python, {**suite_variables(settings), "OPWATCH_CHECKED": checked})


def _find_python(python: str) -> str:
    if python == HOST_PYTHON:
        return sys.executable
    found = python_discovery.get_interpreter(python) if re.fullmatch(r"3\.\d+(\.\d+)?", python) else None
    if found is None or found.executable is None:
        raise OpwatchError(f"Python {python} is not installed, or not on PATH.")
    return str(found.executable)


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]
