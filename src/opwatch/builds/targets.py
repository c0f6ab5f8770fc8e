"""A target is what one side of a comparison is built from: a revision, a working tree or an interpreter."""

import contextlib
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from ..project.location import is_git_repository
from ..project.project import Project
from ..system.errors import OpwatchError
from .histories.git import GitHistory
from .histories.git_names import AmbiguousRevision
from .histories.protocol import History, UnknownRevision

WORKING_TREE = "WORKTREE"


@dataclass(frozen=True)
class RevisionTarget:
    # What to type to get this target again.
    argument: str
    label: str
    history: History
    commit: str

    @classmethod
    def at(cls, history: History, commit: str) -> "RevisionTarget":
        return cls(history.name(commit), history.label(commit), history, commit)

    @property
    def identity(self) -> str:
        return self.commit


@dataclass(frozen=True)
class InterpreterTarget:
    """An interpreter that already has the code under test."""

    python: str

    @property
    def argument(self) -> str:
        return self.python

    label = identity = argument


Target = RevisionTarget | InterpreterTarget


def resolve_target(project: Project, history: History, name: str) -> Target:
    """Read a side as the user typed it. A word without a slash is tried as a revision first, and then as a path."""
    if name.upper() == WORKING_TREE:
        if not is_git_repository(project.location):
            raise OpwatchError(f"{WORKING_TREE} needs a local repository: pass --repo PATH.")
        if name != WORKING_TREE:
            _require_no_revision(history, name, f"{WORKING_TREE} for the working tree")
        return _working_tree(project, WORKING_TREE, project.location)
    # Links are not followed, because a virtual environment's python is a link to another interpreter.
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if (os.sep in name or name in (".", "..")) and (found := _target_at(project, path)):
        if is_git_repository(project.location) and not name.startswith((".", "~", os.sep)):
            _require_no_revision(history, name, f".{os.sep}{name} for the path")
        return found
    try:
        return RevisionTarget.at(history, history.resolve(name))
    except UnknownRevision:
        program = sys.executable if name == "same" else shutil.which(name) if name.startswith("python") else None
        if found := _target_at(project, Path(program or path)):
            return found
        raise


def _require_no_revision(history: History, name: str, other_meaning: str) -> None:
    with contextlib.suppress(UnknownRevision):
        commit = history.resolve(name)
        raise AmbiguousRevision(f"'{name}' is ambiguous. Write {other_meaning}, or {commit[:12]} for the revision.")


def _target_at(project: Project, path: Path) -> Target | None:
    for python in (path, path / "bin" / "python", path / "Scripts" / "python.exe"):
        if python.is_file() and os.access(python, os.X_OK):
            return InterpreterTarget(str(python))
    return _working_tree(project, str(path), str(path)) if (path / ".git").exists() else None


def _working_tree(project: Project, argument: str, folder: str) -> RevisionTarget:
    history = GitHistory(folder, mirror=project.env_dir / "mirrors" / project.history_name)
    return RevisionTarget(argument, "working tree", history, history.commit_working_tree())
