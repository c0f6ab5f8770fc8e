"""Builds one commit in a history's workspace, and keeps as much of the last build as is safe."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from zipfile import BadZipFile

from ...system.console import say
from ...system.errors import BuildError
from ...system.text import counted
from ..histories.git import GitHistory
from ..histories.git_command import GitError
from ..histories.git_files import Blob
from . import ninja, note_copies, toolchain
from .backend import Backend, BuildSystem, Tools
from .build_log import BuildLog
from .changes import Changes, Rebuild, folders_to_watch
from .reads import Reads
from .recipes.recipe import BUILD_FOLDER, Recipe
from .workspace import Built, Workspace

# With these, the build's imports would leave no bytecode in the checkout, and `Changes` looks for it there.
_DROPPED_VARIABLES = ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "CCACHE_DIRECT")


class IncrementalBuild:
    """Use it while the workspace is held."""

    def __init__(
        self, recipe: Recipe, workspace: Workspace, history: GitHistory, commit: str, python: str, timeout: float | None
    ) -> None:
        self._recipe, self._workspace, self._history, self._commit = recipe, workspace, history, commit
        self._label = history.label(commit)
        self._log = BuildLog(workspace.log, self._label, timeout)
        self._tools = Tools(workspace.tools, python, self._log, recipe.environ)

    def install(self, site: Path, install_wheel: Callable[[Path], None], may_copy_python: bool = True) -> None:
        workspace, recipe = self._workspace, self._recipe
        files = workspace.from_source(self._history.files(self._commit))
        built, ended = workspace.take_record()
        changes = self._move_from(built, files)
        if built and changes and changes.rebuild <= Rebuild.COPY_PYTHON and may_copy_python:
            say(f"Building {self._label}: no compiled code has changed")
            workspace.put_record(built, ended)
            self._install(site, install_wheel)
            self._copy_python(changes, site)
            recipe.restamp(workspace.source, site, built.commit, self._commit, self._tools, self._log)
            return
        for name, value in recipe.settings.items():
            self._log.note(f"{name}: {value}")
        # What each step has read. A build that is continued does not repeat every step of the one before.
        reads: list[Reads] = []

        def watching() -> Reads:
            reads.append(Reads(workspace.checkout, workspace.source, folders_to_watch(recipe, files)))
            return reads[-1]

        if built and changes and self._prepare_to_continue(changes, ended, watching):
            say(f"Building {self._label}: {counted(len(changes.needing(Rebuild.RECOMPILE)), 'source file')} changed")
            found = [built.read]
        else:
            say(f"Building {self._label} afresh")
            reads.clear()
            self._prepare_afresh(watching)
            found = []
        workspace.empty_wheels()
        options = recipe.backend_options(workspace.source)
        with watching():
            self._backend().build_wheel(workspace.wheels, options)
        found += [one.found() for one in reads]
        read = None if None in found else frozenset[str]().union(*filter(None, found))
        workspace.put_record(Built(commit=self._commit, identity=recipe.identity, files=files, read=read))
        self._install(site, install_wheel)

    def _move_from(self, built: Built | None, files: dict[str, Blob]) -> Changes | None:
        """Bring the checkout to our commit. None if the last build is of no use."""
        workspace, wheel = self._workspace, self._workspace.wheel
        if not (built and wheel and built.identity == self._recipe.identity and os.path.exists(self._tools.python)):
            return None
        try:
            changes = Changes(self._recipe, workspace, wheel, built, files)
            if changes.rebuild != Rebuild.START_AFRESH:
                self._history.move_checkout(self._commit, workspace.checkout)
                return changes
            self._log.note(f"Starting afresh because of {changes.needing(Rebuild.START_AFRESH)[0]}")
        except (BuildError, BadZipFile, OSError) as error:
            self._log.note(f"Starting afresh because the workspace is damaged: {error}")
        return None

    def _prepare_to_continue(self, changes: Changes, ended: int, watching: Callable[[], Reads]) -> bool:
        source, recipe = self._workspace.source, self._recipe
        edited = [source / path for path in changes.needing(Rebuild.RECOMPILE) if (source / path).exists()]
        # Build tools compare times. With a coarse clock, or one that was set back, an edit would look old.
        if any(path.stat().st_mtime_ns // recipe.clock_step_ns <= ended // recipe.clock_step_ns for path in edited):
            self._log.note("Starting afresh because the edits are no newer than the last build")
            return False
        try:
            if recipe.uses_ninja:
                with watching():
                    ninja.run_generators_again(
                        source / BUILD_FOLDER, recipe.tracked_suffixes, self._log, self._environ()
                    )
                ninja.forget_configuration(source / BUILD_FOLDER)
            self._workspace.remove_untracked(recipe.staging)
        except (BuildError, GitError) as error:
            self._log.note(f"Starting afresh because {error}")
            return False
        return True

    def _prepare_afresh(self, watching: Callable[[], Reads]) -> None:
        source, recipe = self._workspace.source, self._recipe
        self._history.check_out(self._commit, self._workspace.checkout)
        recipe.prepare(source)
        self._tools.provide([*BuildSystem.of(source).requires, *recipe.tools(source)])
        recipe.set_up_tools(self._tools, self._log)
        options = recipe.backend_options(source)
        with watching():
            self._backend().install_own_requirements(options)

    def _backend(self) -> Backend:
        return Backend(self._workspace.source, self._tools, self._log, self._environ())

    def _environ(self) -> dict[str, str]:
        recipe = self._recipe
        environ = recipe.environ | recipe.defaults | recipe.tool_variables(self._tools)
        if launcher := toolchain.find_compiler_cache(environ):
            environ |= toolchain.cache_variables(launcher, environ) | recipe.cached_compilers(launcher)
        else:
            toolchain.mention_missing_cache()
        environ[note_copies.CHECKOUT_VARIABLE] = str(self._workspace.checkout)
        environ["PATH"] = os.pathsep.join([str(self._tools.folder / "bin"), environ["PATH"]])
        return {name: value for name, value in environ.items() if name not in _DROPPED_VARIABLES}

    def _install(self, site: Path, install_wheel: Callable[[Path], None]) -> None:
        """Through a wheel, so that a cached build shares no file with the workspace."""
        if (wheel := self._workspace.wheel) is None:
            raise BuildError("its build backend made no wheel")
        install_wheel(wheel)
        self._recipe.complete(site, self._tools)

    def _copy_python(self, changes: Changes, site: Path) -> None:
        for path in changes.needing(Rebuild.COPY_PYTHON):
            (site / path).unlink(missing_ok=True)
            if (self._workspace.source / path).exists():
                shutil.copyfile(self._workspace.source / path, site / path)
