"""What a user may name as a side of a comparison: a revision, an interpreter or a working tree."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import OpwatchError
from .build import Build
from .commits import Commits
from .environment import installed_build
from .foreign import ForeignBuilds
from .history import UnknownRevision

if TYPE_CHECKING:
    from ..project import Project

WORKING_TREE = "WORKTREE"


@dataclass(frozen=True)
class Side:
    # What to type to get this side again.
    argument: str
    label: str
    history: Any = None
    commit: str | None = None
    python: str | None = None


class Builder:
    """Makes the builds of one environment. The last two that it made stay usable."""

    def __init__(self, project: "Project", environment: Any = None) -> None:
        self._project = project
        self._chosen = environment
        self._installed: dict[str, Build] = {}

    @cached_property
    def environment(self) -> Any:
        environment = self._chosen or self._project.environments()[0]
        if not environment.can_install_project():
            raise OpwatchError("An existing environment can't hold two revisions. Use `opwatch compare PYTHON PYTHON`.")
        return environment

    @cached_property
    def _builds(self) -> Any:
        return self.environment if self._project.framework else ForeignBuilds(self._project.conf, self.environment)

    def side(self, side: Side) -> Build:
        if side.python is None:
            return replace(self._builds.build(side.history, side.commit), label=side.label)
        if side.python not in self._installed:
            _require_framework(side.python, self._project.framework)
            self._installed[side.python] = installed_build(side.python, self._project.settings)
        return self._installed[side.python]


def side_at(history: Any, commit: str) -> Side:
    return Side(history.full_name(commit), history.label(commit), history, commit)


def revision(project: "Project", name: str) -> Side:
    return side_at(project.history, project.history.get_hash_from_name(name))


def resolve(project: "Project", name: str, folder: Path) -> Side:
    """`folder` is where the user stood. A bare word is a revision first, and a path only if it is none."""
    if name.upper() == WORKING_TREE:
        if not Commits.is_local_repo(project.location):
            raise OpwatchError(f"{WORKING_TREE} needs a local repository: pass --repo PATH.")
        return _working_tree(WORKING_TREE, project.history)
    # Not resolved: a virtual environment's python is a link to another one.
    path = Path(os.path.abspath(folder / os.path.expanduser(name)))
    if (os.sep in name or name in (".", "..")) and (found := _at(path)):
        return found
    try:
        return revision(project, name)
    except UnknownRevision:
        program = sys.executable if name == "same" else shutil.which(name) if name.startswith("python") else None
        if found := _at(Path(program or path)):
            return found
        raise


def _at(path: Path) -> Side | None:
    for python in (path, path / "bin" / "python", path / "Scripts" / "python.exe"):
        if python.is_file() and os.access(python, os.X_OK):
            return Side(str(python), str(python), python=str(python))
    return _working_tree(str(path), Commits(str(path), str(path))) if (path / ".git").exists() else None


def _working_tree(argument: str, history: Commits) -> Side:
    return Side(argument, "working tree", history, history.snapshot())


def _require_framework(python: str, framework: str | None) -> None:
    probe = f"import importlib.util as u; print('found' if u.find_spec({framework or 'os'!r}) else 'missing')"
    try:
        answer = subprocess.run([python, "-c", probe], capture_output=True, text=True).stdout.split()
    except OSError:
        answer = []
    if answer[-1:] != ["found"]:
        raise OpwatchError(
            f"{python} has no {framework}." if "missing" in answer else f"{python} is not a Python interpreter."
        )
