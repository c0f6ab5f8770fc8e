"""What the host has asked to be timed, and how its failures are reported."""

from __future__ import annotations

import contextlib
import faulthandler
import io
import json
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from .._contract import envvars
from .._contract.own_work import LIMITS_IN_A_TRIAL, WorkOrder

_CATALOGUE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


class Work(WorkOrder):
    """The host's order, with the notes that its runs leave for each other."""

    @classmethod
    def from_host(cls) -> Work:
        """The arguments may hold a secret, so they come in a file that goes when the command ends."""
        return cls(**json.loads(Path(os.environ[envvars.WORK]).read_text()))

    @property
    def is_whole_script(self) -> bool:
        return bool(self.script) and not (self.function or self.harness)

    def noted(self, name: str) -> Any:
        """What a trial on either side has found out for the later runs, or None."""
        file = Path(self.scratch, f"{name}.json")
        return json.loads(file.read_text()) if file.exists() else None

    def note(self, name: str, value: Any) -> None:
        Path(self.scratch, f"{name}.json").write_text(json.dumps(value))


class WorkFailed(Exception):
    """The worker recognises this class by its name, and reports `detail` in place of a traceback."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.detail = detail


@contextlib.contextmanager
def reporting_failures() -> Iterator[None]:
    """Raise WorkFailed, with a traceback of the user's code alone. No error of theirs must count as a skip."""
    in_threads: list[BaseException] = []
    threading.excepthook = lambda failure: in_threads.extend(filter(None, [failure.exc_value]))
    try:
        yield
        # Python would only print it, and the work that the thread has left undone would look like a speed-up.
        for raised in (one for one in in_threads if not isinstance(one, SystemExit)):
            raise raised
    except (MemoryError, WorkFailed):
        raise
    except (Exception, SystemExit) as error:
        described = traceback.TracebackException.from_exception(error)
        ours = (_CATALOGUE, contextlib.__file__, "<frozen importlib")
        described.stack[:] = [frame for frame in described.stack if not frame.filename.startswith(ours)]
        raise WorkFailed(f"{type(error).__name__}: {error}", "".join(described.format())) from None


def show_where_it_hangs(work: Work) -> None:
    """Prints the stack just before the host ends a trial."""
    faulthandler.dump_traceback_later(0.95 * LIMITS_IN_A_TRIAL * work.timeout)


class NoInput(io.RawIOBase):
    """Stands in for standard input. An empty one would let a script skip its work, and pass."""

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: object) -> NoReturn:
        raise WorkFailed("it reads standard input, which nobody can type. Put that input in the code, or in a file")


def close_input() -> None:
    sys.stdin = io.TextIOWrapper(io.BufferedReader(NoInput()))


def require_package_from_build(work: Work) -> None:
    """Otherwise both sides would run the same code, and pass."""
    imported, build = [name for name in work.packages if name in sys.modules], os.environ.get(envvars.BUILD)
    if work.must_import and not imported:
        raise WorkFailed(f"it never imports {' or '.join(work.packages)}, so the sides can't differ")
    for name in imported:
        origin = os.path.realpath(getattr(sys.modules[name], "__file__", None) or build or sys.prefix)
        if work.must_import and build and not origin.startswith(os.path.realpath(build)):
            raise WorkFailed(f"it imports {name} from {origin}, and not from the build under test")
