"""Builds one commit of a framework, and installs it into a folder of its own."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from ...asv_compat.environments import CustomVirtualenv
from ...project.project import Project
from ...system.console import say
from ...system.errors import BuildError
from ..build import BuildMethod, digest
from ..histories.git import GitHistory
from ..histories.protocol import History
from ..uv import InstallRequest
from . import toolchain
from .commands import Commands
from .incremental import IncrementalBuild
from .recipes import RECIPES, Recipe
from .recipes.recipe import CUDA_VARIABLES, chosen_variables
from .reuse import RECORD, WatchedBuild
from .variables import build_variables, note_variables
from .workspace import Workspace


class SourceInstaller:
    def __init__(self, project: Project, environment: CustomVirtualenv) -> None:
        assert project.framework is not None
        self._framework, self._conf = project.framework, project.conf
        self._project, self._environment = project, environment
        self._commands = Commands(project, environment)

    @cached_property
    def _recipe(self) -> Recipe | None:
        """None if there is nothing to compile, or the config says how to build."""
        recipe = RECIPES.get(self._framework.name)
        if recipe is None or self._project.is_library or self._conf.build_command is not None:
            return None
        return recipe(self._environ)

    @property
    def _workspace(self) -> Workspace:
        variant = digest((self._environment.python, sorted(self._environment.build_env_vars.items())))
        folder = self._project.env_dir / "workspaces" / f"{self._project.history_name}-{variant}"
        return Workspace(folder, self._conf.repo_subdir)

    def method(self, configured: str) -> str:
        """The environment's `build_method`, given the digest of the config's build commands."""
        if self._project.is_library and self._shell_variables:
            return BuildMethod.of(digest((configured, self._shell_variables)), self._shell_variables)
        if self._project.tracks_releases or self._recipe is None:
            return configured
        return BuildMethod.of(digest((configured, self._recipe.settings)), self._recipe.settings)

    def identity(self, history: History, commit: str) -> tuple[str, ...]:
        """What decides the content of this revision's build, besides the config. It is empty for a release."""
        if history.published_version(commit) is not None:
            return ()
        if self._recipe:
            return (self._recipe.identity,)
        return (self._surroundings,) if self._runs_build_scripts else ()

    @property
    def _runs_build_scripts(self) -> bool:
        conf = self._conf
        return bool(self._recipe or self._project.is_library or conf.build_command or conf.install_command)

    @cached_property
    def _surroundings(self) -> str:
        return digest((toolchain.fingerprint(self._environ), build_variables(self._environ)))

    @cached_property
    def _environ(self) -> dict[str, str]:
        environ = {"PATH": os.defpath, **os.environ, **self._environment.build_env_vars}
        environ.pop("PYTHONPATH", None)
        return environ

    def mention_changed_variables(self) -> None:
        if self._runs_build_scripts:
            note_variables(self._workspace.folder / "variables.json", self._environ)

    @cached_property
    def _shell_variables(self) -> dict[str, str]:
        """For a build with no recipe: those that are known to change what is compiled."""
        return chosen_variables(os.environ, ("CMAKE_*", "TORCH_CUDA_ARCH_LIST", *CUDA_VARIABLES))

    def install(self, history: History, commit: str, site: Path, scratch: Path) -> None:
        if self._recipe is None:
            self._install_from_new_tree(history, commit, site, scratch)
            return
        assert isinstance(history, GitHistory)
        workspace, python = self._workspace, self._environment.find_executable("python")

        def install_wheel(wheel: Path) -> None:
            self._install_output(workspace.source, wheel.parent, commit, site, scratch)

        with workspace.held():
            build = IncrementalBuild(self._recipe, workspace, history, commit, python, self._conf.install_timeout)
            # The config's own command must be given a wheel that is whole and of this commit.
            build.install(site, install_wheel, may_copy_python=self._conf.install_command is None)

    def _install_from_new_tree(self, history: History, commit: str, site: Path, scratch: Path) -> None:
        conf, tree, wheel_folder = self._conf, scratch / "source", scratch / "wheels"
        source = tree / conf.repo_subdir
        wheel_folder.mkdir()
        if conf.build_command is None:
            needed = self._framework.source_paths if conf.install_command is None else ()
            history.unpack_source(commit, tree, [source / path for path in needed])
            self._install_output(source, wheel_folder, commit, site, scratch)
            return
        say(f"Building {history.label(commit)}")
        history.check_out(commit, tree)
        with self._watching(history, commit, tree, site):
            self._commands.run_configured(conf.build_command, placeholders(source, wheel_folder, commit, site), {})
            self._install_output(source, wheel_folder, commit, site, scratch)

    @contextmanager
    def _watching(self, history: History, commit: str, checkout: Path, site: Path) -> Iterator[None]:
        """Records what the build inside reads, so that other commits may reuse it."""
        watched = WatchedBuild(history, commit, checkout, (self._conf.build_command, self._conf.install_command))
        with watched.reads:
            yield
        watched.record(site.parent / RECORD, site)

    def _install_output(self, source: Path, wheel_folder: Path, commit: str, site: Path, scratch: Path) -> None:
        install_source, wheels = self._framework.install_source, sorted(wheel_folder.glob("*.whl"))
        if self._conf.install_command is not None:
            values = placeholders(source, wheel_folder, commit, site)
            self._commands.run_configured(self._conf.install_command, values, {"PIP_TARGET": str(site)})
        elif wheels:
            self._install_wheels(wheels, site)
            # A framework that installs from source has its dependencies pinned in the environment.
            if not install_source:
                self._commands.uv.add_dependencies(site)
        elif install_source:
            install_source(source, site)
        else:
            raise BuildError("build_command left no wheel in {build_cache_dir}")

    def _install_wheels(self, wheels: Sequence[Path], site: Path) -> None:
        files = [wheel.as_uri() for wheel in wheels]
        self._commands.uv.install(InstallRequest(files, with_dependencies=False, is_cached=False), site)


def placeholders(source: Path, wheel_folder: Path, commit: str, site: Path) -> dict[str, Path | str]:
    """For the config's commands. There is a `wheel_file` once the build has made one."""
    wheels = sorted(wheel_folder.glob("*.whl"))
    wheel = {"wheel_file": wheels[0]} if wheels else {}
    return {"build_dir": source, "build_cache_dir": wheel_folder, "site_dir": site, "commit": commit, **wheel}
