"""Calls a source tree's build backend, in a virtualenv of build tools that is kept between commits."""

import os
import shutil
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, HookMissing

from ...project.toml import read_toml
from ...system.errors import BuildError, OpwatchError
from ..uv import InstallRequest, Uv
from . import note_copies
from .build_log import BuildLog

_SETUP_PY = "setuptools.build_meta:__legacy__"


@dataclass(frozen=True)
class BuildSystem:
    """The table of that name in pyproject.toml."""

    requires: tuple[str, ...]
    backend: str
    backend_path: tuple[str, ...]

    @classmethod
    def of(cls, source: Path) -> "BuildSystem":
        path = source / "pyproject.toml"
        try:
            table = (read_toml(path) if path.is_file() else {}).get("build-system", {})
            requires = tuple(table.get("requires", ("setuptools>=40.8", "wheel")))
            return cls(requires, table.get("build-backend", _SETUP_PY), tuple(table.get("backend-path", ())))
        except (OpwatchError, TypeError, AttributeError) as error:
            raise BuildError(f"its pyproject.toml can't be read: {error}") from error


class Tools:
    """Build isolation would put these in a new folder each time, which makes every object look out of date."""

    def __init__(self, folder: Path, base_python: str, log: BuildLog, environ: Mapping[str, str]) -> None:
        self.folder, self.python = folder, str(folder / "bin" / "python")
        self._base_python, self._log, self._environ = base_python, log, environ
        self._record = folder / "requirements.txt"

    @property
    def site_packages(self) -> Path:
        return next(self.folder.glob("lib/python*/site-packages"))

    def provide(self, requirements: Sequence[str]) -> None:
        """Start again unless exactly these were asked for last time."""
        wanted = "\n".join(
            [f"# for {os.path.realpath(self._base_python)}, with notes {note_copies.VERSION}", *sorted(requirements)]
        )
        if not (self._record.exists() and self._record.read_text("utf-8") == wanted):
            shutil.rmtree(self.folder, ignore_errors=True)
            create = [self._base_python, "-m", "venv", "--without-pip", str(self.folder)]
            self._log.run("making a virtualenv for the build tools", create, self.folder.parent, self._environ)
            self._install(requirements)
            shutil.copy(note_copies.__file__, self.site_packages / f"{note_copies.MODULE}.py")
            (self.site_packages / "opwatch.pth").write_text(f"import {note_copies.MODULE}\n")
            self._record.write_text(wanted, "utf-8")

    def add(self, requirements: Sequence[str]) -> None:
        """The record is away meanwhile, so that an installation that is cut short is not trusted."""
        recorded = self._record.read_bytes()
        self._record.unlink()
        self._install(requirements)
        self._record.write_bytes(recorded)

    def versions(self) -> list[str]:
        return sorted(f"{one.name}=={one.version}" for one in distributions(path=[str(self.site_packages)]))

    def _install(self, requirements: Sequence[str]) -> None:
        if requirements:
            self._log.note(f"Installing the build tools {' '.join(requirements)}")
            try:
                Uv(self.python, self._environ, self._log.timeout).install(InstallRequest(requirements))
            except BuildError as error:
                self._log.note(str(error))
                raise BuildError(f"its build tools can't be installed: {error}") from error


class Backend:
    def __init__(self, source: Path, tools: Tools, log: BuildLog, environ: Mapping[str, str]) -> None:
        self._source, self._tools, self._log, self._environ = source, tools, log, environ

    def install_own_requirements(self, options: Mapping[str, list[str] | str]) -> None:
        """Those that the backend only names when it is asked, such as `setup_requires`."""
        self._tools.add(self._call("preparing", "get_requires_for_build_wheel", options))

    def build_wheel(self, folder: Path, options: Mapping[str, list[str] | str]) -> None:
        self._log.note(f"Build tools: {' '.join(self._tools.versions())}")
        self._call("compiling", "build_wheel", str(folder), options)

    def _call(self, doing: str, hook: str, *arguments: object) -> Sequence[str]:
        def run(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
            self._log.run(doing, cmd, self._source, {**self._environ, **(extra_environ or {})})

        system = BuildSystem.of(self._source)
        try:
            hooks = BuildBackendHookCaller(
                str(self._source), system.backend, system.backend_path, run, self._tools.python
            )
            # The caller repeats the backend's warnings in this process, as if they were ours.
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                result = getattr(hooks, hook)(*arguments)
        except (BackendUnavailable, HookMissing, ValueError) as error:
            raise BuildError(f"its build backend {system.backend} can't be used: {error}") from error
        for warning in caught:
            self._log.note(f"Warning: {warning.message}")
        return result
