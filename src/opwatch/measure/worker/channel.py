"""The worker's end of its pipes to the host."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable
from typing import Any

from ...contract.messages import RawFailure, Status
from ...contract.requests import FAILURE, REPLY, Request, as_line

# By the name of an exception's class or base class, since the worker can't import the classes.
_STATUS_OF_ERROR = {
    "WrongAnswer": Status.WRONG,
    "MemoryError": Status.OUT_OF_MEMORY,
    "OutOfMemoryError": Status.OUT_OF_MEMORY,
}


class Skipped(Exception):
    """The case can't run here. Unlike any other error, this leaves the process fit for the next case."""

    def __init__(self, reason: str, cause: BaseException | None = None) -> None:
        kind = type(cause).__name__
        self.failure = RawFailure(
            Status.SKIPPED,
            reason,
            lacks_memory=kind in ("NoRoom", "DeviceFull"),
            lacks_companion=kind == "MissingCompanion",
            may_be_typo=kind == "MissingOrMisspelt",
            is_machine_fault=kind in ("MachineFault", "DeviceFull"),
        )


class Channel:
    """Takes over standard input and output, so that anything a benchmark prints goes to the log on standard error."""

    def __init__(self) -> None:
        self._requests, self._replies = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def receive(self) -> Request:
        """Exits when the host closes the pipe."""
        # Unbuffered, because a parent and its child take turns reading the same pipe.
        line = b""
        while not line.endswith(b"\n"):
            line += os.read(self._requests, 1 << 16) or os._exit(0)
        return Request.from_line(line)

    def send(self, key: str, content: Any) -> None:
        data = as_line({key: content})
        while data:
            data = data[os.write(self._replies, data) :]

    def answer(self, handle: Callable[[Request], Any], request: Request) -> bool:
        """Reply with what `handle` returns or raises. Returns False after an error that is not a skip."""
        try:
            self.send(REPLY, handle(request))
        except Skipped as skip:
            self.send(FAILURE, skip.failure)
        except (Exception, SystemExit) as error:
            self.send(FAILURE, failure_from(error))
            return False
        return True


def failure_from(error: BaseException) -> RawFailure:
    """Call this while the error is being handled."""
    if type(error).__name__ == "WorkFailed":
        return RawFailure(Status.FAILED, str(error), vars(error)["detail"])
    statuses = (_STATUS_OF_ERROR.get(kind.__name__) for kind in type(error).__mro__)
    status = next(filter(None, statuses), Status.FAILED)
    reason = str(error) if status == Status.WRONG else f"{type(error).__name__}: {str(error).strip()}"
    return RawFailure(status, reason, traceback.format_exc())
