"""Builds one commit of a library against the environment's framework, and installs it into a folder of its own."""

import os
import pkgutil
from collections.abc import Callable, Sequence
from pathlib import Path

from asv import util
from packaging.requirements import InvalidRequirement, Requirement

from ...asv_compat.environments import CustomVirtualenv
from ...contract import CATALOGUE
from ...project.project import Project
from ...system.console import say
from ...system.errors import BuildError
from ..histories.protocol import History
from ..source import toolchain
from ..source.backend import BuildSystem
from ..source.build_log import BuildLog
from ..source.installer import SourceInstaller, placeholders
from ..source.workspace import outdate_build_output
from .processes import last_lines
from .site_packages import requirements_in

# It lies among the library's files, so that two builds with other dependencies are seen to differ.
_DEPENDENCIES_FILE = "opwatch-dependencies.txt"
_PIP_WHEEL = ("-m", "pip", "wheel", "--verbose", "--no-deps", "--no-build-isolation", "--wheel-dir")
# For a config's own commands. pip reads the 0 as the value of "build isolation", despite the variable's name.
_PIP_VARIABLES = {"PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}


def dependencies_in(site: Path) -> list[Requirement]:
    return [Requirement(line) for line in (site / _DEPENDENCIES_FILE).read_text("utf-8").splitlines()]


class LibraryInstaller(SourceInstaller):
    def __init__(
        self,
        project: Project,
        environment: CustomVirtualenv,
        folders_with: Callable[[Sequence[Requirement]], list[Path]],
    ) -> None:
        """`folders_with` gives the folders that hold some requirements and the framework."""
        super().__init__(project, environment)
        self._package, self._folders_with = project.package, folders_with

    def install(self, history: History, commit: str, site: Path, scratch: Path) -> None:
        say(f"Building {history.label(commit)}")
        if self._conf.build_command is None:
            # Nothing of the last build is kept. But with the same paths, a compiler cache knows the unchanged files.
            with (workspace := self._workspace).held():
                self._check_out_and_build(history, commit, workspace.checkout, site, scratch)
        else:
            self._check_out_and_build(history, commit, scratch / "source", site, scratch)
        self._require_only_library(site)
        needed = {line for line in requirements_in(site) if _is_always(line)}
        (site / _DEPENDENCIES_FILE).write_text("".join(f"{line}\n" for line in sorted(needed)), "utf-8")
        self._require_import(site, scratch)

    def _check_out_and_build(self, history: History, commit: str, checkout: Path, site: Path, scratch: Path) -> None:
        history.check_out(commit, checkout)
        outdate_build_output(source := checkout / self._conf.repo_subdir)
        with self._watching(history, commit, checkout, site):
            self._build_and_install(source, history.label(commit), commit, site, scratch)

    def _build_and_install(self, source: Path, label: str, commit: str, site: Path, scratch: Path) -> None:
        conf, wheel_folder = self._conf, scratch / "wheels"
        wheel_folder.mkdir()
        # Build isolation would hide the framework from the build, or bring another, so the tools are installed here.
        tools = self._folders_with(_build_requirements(source))
        if conf.build_command is None:
            self._build_wheel(source, wheel_folder, label, tools)
        else:
            values = placeholders(source, wheel_folder, commit, site)
            self._commands.run_configured(conf.build_command, values, _PIP_VARIABLES, layers=tools)
        if conf.install_command is not None:
            values, variables = placeholders(source, wheel_folder, commit, site), {"PIP_TARGET": str(site)}
            self._commands.run_configured(conf.install_command, values, _PIP_VARIABLES | variables, layers=tools)
        elif wheels := sorted(wheel_folder.glob("*.whl")):
            self._install_wheels(wheels, site)
        else:
            raise BuildError("build_command left no wheel in {build_cache_dir}")

    def _build_wheel(self, source: Path, wheel_folder: Path, label: str, tools: Sequence[Path]) -> None:
        workspace = self._workspace
        environ = toolchain.with_compiler_cache(self._commands.environ(_PIP_VARIABLES, tools), workspace.tools)
        command = [self._environment.find_executable("python"), *_PIP_WHEEL, str(wheel_folder), str(source)]
        BuildLog(workspace.log, label, self._conf.install_timeout).run("`pip wheel`", command, source, environ)

    def _require_only_library(self, site: Path) -> None:
        folders = {path.name for path in site.iterdir() if path.is_dir() and path.name.isidentifier()}
        names = sorted({*(one.name for one in pkgutil.iter_modules([str(site)])), *folders} - {"__pycache__", "bin"})
        if self._framework.name in names:
            raise BuildError(f"it installs its own {self._framework.name}, which would hide the fixed one")
        # An extension module for another Python is not listed above.
        if self._package not in names and not any(site.glob(f"{self._package}.*.so")):
            raise BuildError(
                f"it installs {', '.join(names) or 'no module'}, but no {self._package}. "
                "`opwatch.package` in the config must be the name that the library is imported by"
            )

    def _require_import(self, site: Path, scratch: Path) -> None:
        """The framework comes first, because an extension that links to its libraries can't be loaded without it."""
        code = (
            # The catalogue's adapter restores the names that an old framework needs, as it does in a worker.
            "import sys, types\n"
            f"sys.modules.setdefault('catalogue', types.ModuleType('catalogue')).__path__ = [{str(CATALOGUE)!r}]\n"
            "from catalogue._frameworks import ADAPTERS\n"
            f"ADAPTERS[{self._framework.name!r}].load()\n"
            f"import {self._package} as found\n"
            "print(getattr(found, '__file__', None) or list(found.__path__)[0], file=open('origin', 'w'))"
        )
        path = os.pathsep.join(map(str, [site, *self._folders_with(dependencies_in(site))]))
        environ = os.environ | self._environment.env_vars | {"PYTHONPATH": path, "PYTHONUTF8": "1"}
        command = [self._environment.find_executable("python"), "-c", code]
        try:
            util.check_output(
                command, env=environ, cwd=scratch, timeout=self._conf.install_timeout, display_error=False, dots=False
            )
        except util.ProcessError as error:
            lines = last_lines(error) or [f"Python exited with {error.retcode}"]
            raise BuildError("\n  ".join([f"`import {self._package}` fails", *lines])) from error
        origin = Path((scratch / "origin").read_text("utf-8").strip())
        if not origin.is_relative_to(site):
            raise BuildError(f"{self._package} is imported from {origin}, and not from the build")


def _build_requirements(source: Path) -> list[Requirement]:
    try:
        tools = list(map(Requirement, BuildSystem.of(source).requires))
    except (ValueError, TypeError) as error:
        raise BuildError(f"its pyproject.toml can't be read: {error}") from error
    # Before 70.1, setuptools asks for `wheel` only once a build has begun.
    tools += [Requirement("wheel")] * any(one.name.lower() == "setuptools" for one in tools)
    # These choose the NumPy to compile against, which here is the one that the build will run with.
    return [one for one in tools if one.name.lower() not in ("numpy", "oldest-supported-numpy")]


def _is_always(line: str) -> bool:
    """False for a requirement of one of the library's extras."""
    try:
        marker = Requirement(line).marker
    except InvalidRequirement as error:
        raise BuildError(f"its requirement '{line}' can't be read") from error
    return "extra ==" not in str(marker)
