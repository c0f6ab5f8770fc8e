"""A target is what one side of a comparison is built from: a revision, a working tree or an environment."""

import contextlib
import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import VERSION_PATTERN

from ..project.location import is_git_repository
from ..project.pip_settings import PipSettings
from ..project.project import Project
from ..system.errors import OpwatchError
from .build import Build
from .contents import Contents
from .environments.pythons import find_python
from .histories.git import GitHistory
from .histories.git_names import AmbiguousRevision
from .histories.protocol import History, UnknownRevision
from .histories.ranges import names_in
from .requirement_files import environment_from
from .virtualenvs import Virtualenvs

WORKING_TREE = "WORKTREE"
_TEXT_SUFFIXES = (".txt", ".in", ".lock", ".toml")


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
    # What it was made from, such as a requirements file.
    made_from: str | None = None
    # The indexes of that file, where its packages' other releases are too.
    pip: PipSettings | None = field(default=None, compare=False)

    @property
    def argument(self) -> str:
        return self.made_from or self.python

    label = identity = argument


Target = RevisionTarget | InterpreterTarget


def names_environment(name: str) -> bool:
    """Whether a side is an interpreter, a virtual environment or a file of requirements, where it is no revision."""
    path = _path_of(name)
    return not is_version(name) and (_interpreter_at(path) is not None or os.path.isfile(path))


def sides_in(text: str) -> list[str]:
    """What a side or a range names. A path may hold two dots itself."""
    splits = ((text[: found.start()], text[found.end() :]) for found in re.finditer(r"\.\.", text))
    environments = next((list(pair) for pair in splits if all(pair) and all(map(names_environment, pair))), None)
    is_path = os.path.exists(text) or text.startswith((os.sep, "~", f".{os.sep}", f"..{os.sep}"))
    return environments or ([text] if is_path else names_in(text))


def is_version(name: str) -> bool:
    return re.fullmatch(VERSION_PATTERN, name, re.VERBOSE | re.IGNORECASE) is not None


def resolve_sides(
    project: Project, history: History, base: str, head: str, python: str | None = None
) -> tuple[Target, Target]:
    """Unless `python` names a version, a file of requirements gets the Python of the other side's environment."""
    interpreters = (_interpreter_at(_path_of(name)) for name in (base, head) if names_environment(name))
    chosen = find_python(python) if python else next(filter(None, interpreters), None)
    return resolve_target(project, history, base, chosen), resolve_target(project, history, head, chosen)


def resolve_target(project: Project, history: History, name: str, python: str | None = None) -> Target:
    """Read a side as the user typed it. A word without a slash is tried as a revision first, and then as a path.

    A file of requirements is installed now, for the interpreter `python` or else the config's first.
    """
    if name.upper() == WORKING_TREE:
        if not is_git_repository(project.location):
            raise OpwatchError(f"{WORKING_TREE} needs a local repository: pass --repo PATH.")
        if name != WORKING_TREE:
            _require_no_revision(history, name, f"{WORKING_TREE} for the working tree")
        return _working_tree(project, WORKING_TREE, project.location)
    if (os.sep in name or name in (".", "..")) and (found := _target_at(project, name, python)):
        if is_git_repository(project.location) and not name.startswith((".", "~", os.sep)):
            _require_no_revision(history, name, f".{os.sep}{name} for the path")
        return found
    try:
        return RevisionTarget.at(history, history.resolve(name))
    except UnknownRevision:
        if found := _target_at(project, name, python):
            return found
        raise


def _require_no_revision(history: History, name: str, other_meaning: str) -> None:
    with contextlib.suppress(UnknownRevision):
        commit = history.resolve(name)
        raise AmbiguousRevision(f"'{name}' is ambiguous. Write {other_meaning}, or {commit[:12]} for the revision.")


def _path_of(name: str) -> Path:
    program = sys.executable if name == "same" else shutil.which(name) if name.startswith("python") else None
    # Links are not followed, because a virtual environment's python is a link to another interpreter.
    return Path(os.path.abspath(program or os.path.expanduser(name)))


def _interpreter_at(path: Path) -> str | None:
    # On some file systems every file is executable.
    places = [path] * (path.suffix not in _TEXT_SUFFIXES) + [path / "bin" / "python"]
    return next((str(one) for one in places if os.path.isfile(one) and os.access(one, os.X_OK)), None)


def _target_at(project: Project, name: str, python: str | None) -> Target | None:
    if interpreter := _interpreter_at(path := _path_of(name)):
        return InterpreterTarget(interpreter)
    if os.path.isfile(path):
        python = python or find_python(str(project.conf.pythons[0]))
        virtualenvs = Virtualenvs(project, python, Contents.of(Build(python, python, {})).python_version)
        interpreter, pip = environment_from(path, name, virtualenvs)
        return InterpreterTarget(interpreter, name, pip)
    return _working_tree(project, str(path), str(path)) if (path / ".git").exists() else None


def _working_tree(project: Project, argument: str, folder: str) -> RevisionTarget:
    history = GitHistory(folder, mirror=project.env_dir / "mirrors" / project.history_name)
    return RevisionTarget(argument, "working tree", history, history.commit_working_tree())
