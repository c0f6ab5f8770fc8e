"""What a user asks to have measured: a whole script, one function of it, or a statement."""

import os
import shlex
from pathlib import Path, PurePath
from typing import Any

from ..model.base import Record
from ..system.errors import OpwatchError


class OwnWork(Record):
    """It has a statement or a script."""

    statement: str | None = None
    setup: str = ""
    script: str | None = None
    function: str | None = None
    arguments: tuple[str, ...] = ()
    # Where it runs: the script's folder, or for a statement the user's.
    folder: str
    # The seconds that one run may take.
    timeout: float | None = None
    # Further requirements for pip.
    packages: tuple[str, ...] = ()
    # Whether it may change the user's files.
    may_write: bool = False

    @property
    def is_whole_script(self) -> bool:
        return self.script is not None and self.function is None

    @property
    def title(self) -> str:
        return self._script_text(PurePath(self.script).name) if self.script else "the statement"

    @property
    def options(self) -> list[str]:
        """The command-line options that select it again. Whoever runs those must allow any writes themselves."""
        words = ["--script", self._script_text(self.script)] if self.script else ["--stmt", str(self.statement)]
        words += ["--setup", self.setup] * bool(self.setup)
        words += ["--timeout", f"{self.timeout:g}"] if self.timeout else []
        return words + [word for package in self.packages for word in ("--with", package)]

    def _script_text(self, path: str) -> str:
        target = f"{path}:{self.function}" if self.function else path
        return shlex.join([target, *self.arguments]) if self.arguments else target


def script_work(text: str, **shared: Any) -> OwnWork:
    """Read `FILE[:FUNCTION] [ARGUMENTS]`, as --script takes it.

    A file whose name has a space or a colon needs no further quotes, unless arguments follow.
    """
    try:
        target, *arguments = [text] if os.path.isfile(_file_and_function(text)[0]) else shlex.split(text) or [text]
    except ValueError as error:
        raise OpwatchError(f"Can't split '{text}' into a file and its arguments: {error}.") from error
    file, function = _file_and_function(target)
    if not os.path.isfile(file):
        raise OpwatchError(f"There is no file {file}.")
    file = file.resolve()
    arguments = [_from_folder(argument, file.parent) for argument in arguments]
    return OwnWork(script=str(file), function=function, arguments=tuple(arguments), folder=str(file.parent), **shared)


def _file_and_function(target: str) -> tuple[Path, str | None]:
    file, _, function = target.rpartition(":")
    names_function = file and all(map(str.isidentifier, function.split("."))) and not os.path.isfile(target)
    return Path(os.path.expanduser(file if names_function else target)), function if names_function else None


def _from_folder(argument: str, folder: Path) -> str:
    """The script runs in its own folder, so a path from the user's is rewritten."""
    if folder == Path.cwd() or not os.path.exists(argument):
        return argument
    path = Path(argument).resolve()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)
