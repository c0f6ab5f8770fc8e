"""What a user asks to have measured: a whole script, one function of it, a statement, or a suite of benchmarks."""

import os
import re
import shlex
from pathlib import Path, PurePath
from typing import Any

from ..contract.own_work import Harness
from ..model.base import Record
from ..model.verdict import Side
from ..system.errors import OpwatchError
from ..system.files import MAX_EDITED_MB, require_size
from .pytest_files import benchmark_files, benchmarks_in, root_of
from .settings import SideSettings


class OwnWork(Record):
    """It has a statement or a script."""

    statement: str | None = None
    setup: str = ""
    script: str | None = None
    function: str | None = None
    arguments: tuple[str, ...] = ()
    harness: Harness | None = None
    # For pytest: the files with benchmarks, by their paths from `folder`, and a test's name such as `::test_sum`.
    test_files: tuple[str, ...] = ()
    test_name: str = ""
    # Whether it is a library's own suite, which a command measures without being told to.
    is_implied: bool = False
    # Where it runs: the script's folder, pytest's root, or for a statement the user's.
    folder: str
    # The seconds that one run may take.
    timeout: float | None = None
    # Further requirements for pip.
    packages: tuple[str, ...] = ()
    # Whether it may change the user's files.
    may_write: bool = False
    # The base's and the head's.
    settings: tuple[SideSettings, SideSettings] = (SideSettings(), SideSettings())

    @property
    def is_whole_script(self) -> bool:
        return self.script is not None and not self.is_call and self.harness is None

    @property
    def is_call(self) -> bool:
        """Whether it is a statement or a function."""
        return self.script is None or self.function is not None

    @property
    def title(self) -> str:
        return self._script_text(PurePath(self.script).name) if self.script else "the statement"

    @property
    def options(self) -> list[str]:
        """The command-line options that select it again. Whoever runs those must allow any writes themselves."""
        words = ["--script", self._script_text(self.script)] if self.script else ["--stmt", str(self.statement)]
        words = [] if self.is_implied else words
        words += ["--setup", self.setup] * bool(self.setup)
        words += ["--timeout", f"{self.timeout:g}"] if self.timeout else []
        words += [word for side in Side for word in self.settings[side].options(side.label)]
        return words + [word for package in self.packages for word in ("--with", package)]

    def _script_text(self, path: str) -> str:
        target = f"{path}:{self.function}" if self.function else path + self.test_name
        return shlex.join([target, *self.arguments]) if self.arguments else target


def script_work(text: str, **shared: Any) -> OwnWork:
    """Read `FILE[:FUNCTION] [ARGUMENTS]`, as --script takes it.

    A file whose name has a space or a colon needs no further quotes, unless arguments follow.
    """
    try:
        is_one_word = os.path.exists(_split(text)[0]) and not re.search(r"::\S*\s+-", text)
        target, *arguments = [text] if is_one_word else shlex.split(text) or [text]
    except ValueError as error:
        raise OpwatchError(f"Can't split '{text}' into a file and its arguments: {error}.") from error
    path, function, test_name = _split(target)
    if not (os.path.isfile(path) or os.path.isdir(path)):
        raise OpwatchError(f"There is no file {path}.")
    path = path.resolve()
    if path.is_file() and path.suffix != ".ipynb":
        require_size(path, MAX_EDITED_MB)
    if function and path.is_file() and function in benchmarks_in(path):
        function, test_name = None, f"::{function}"
    is_python = path.is_dir() or path.suffix == ".py"
    tests = benchmark_files(path) if is_python and not function else []
    if not tests and (path.is_dir() or test_name):
        raise OpwatchError(f"{path} has no pytest test that uses the `benchmark` fixture.")
    folder = root_of(path) if tests else path.parent
    harness = Harness.PYTEST if tests else Harness.PYPERF if is_python and not function and _uses_pyperf(path) else None
    return OwnWork(
        script=str(path),
        function=function,
        arguments=tuple(arguments if tests else (_from_folder(argument, folder) for argument in arguments)),
        harness=harness,
        test_files=tuple(str(file.relative_to(folder)) for file in tests),
        test_name=test_name,
        folder=str(folder),
        **shared,
    )


def _split(target: str) -> tuple[Path, str | None, str]:
    """The path, the function, and the name of a test."""
    file, separator, test = target.partition("::")
    if separator and not os.path.exists(target):
        return Path(os.path.expanduser(file)), None, separator + test
    file, _, function = target.rpartition(":")
    names_function = file and all(map(str.isidentifier, function.split("."))) and not os.path.exists(target)
    return Path(os.path.expanduser(file if names_function else target)), function if names_function else None, ""


def _uses_pyperf(script: Path) -> bool:
    source = script.read_bytes()
    return bool(re.search(rb"(?m)^[ \t]*(from pyperf import|import [\w, ]*\bpyperf\b)", source)) and b"Runner" in source


def _from_folder(argument: str, folder: Path) -> str:
    """The script runs in its own folder, so a path from the user's is rewritten."""
    if folder == Path.cwd() or not os.path.exists(argument):
        return argument
    path = Path(argument).resolve()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)
