"""The worker's end of its pipes to the host."""

from __future__ import annotations

import json
import os
import traceback
from collections.abc import Callable
from typing import Any

Message = dict  # Python 3.8 can't evaluate dict[str, Any].

# By the name of an exception's class or base class, since the worker can't import the classes.
_STATUS_OF_ERROR = {"WrongAnswer": "wrong", "MemoryError": "out_of_memory", "OutOfMemoryError": "out_of_memory"}


class Channel:
    """Takes over standard input and output, so that anything a benchmark prints goes to the log on standard error."""

    def __init__(self) -> None:
        self._requests, self._replies = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def receive(self) -> Message:
        """Exits when the host closes the pipe."""
        # Unbuffered, because a parent and its child take turns reading the same pipe.
        line = b""
        while not line.endswith(b"\n"):
            line += os.read(self._requests, 1 << 16) or os._exit(0)
        return json.loads(line)

    def send(self, reply: Message) -> None:
        data = json.dumps(reply).encode() + b"\n"
        while data:
            data = data[os.write(self._replies, data) :]

    def answer(self, action: Callable[..., Message], *args: Any, **kwargs: Any) -> bool:
        """Reply with what `action` returns, or with its error. Returns whether it succeeded."""
        try:
            self.send(action(*args, **kwargs))
        except (Exception, SystemExit) as error:
            self.send({"failure": failure_from(error)})
            return False
        return True


def failure_from(error: BaseException) -> Message:
    """Call this while the error is being handled."""
    if type(error).__name__ == "WorkFailed":
        return {"status": "failed", "reason": str(error), "detail": vars(error)["detail"]}
    statuses = (_STATUS_OF_ERROR.get(kind.__name__) for kind in type(error).__mro__)
    status = next(filter(None, statuses), "failed")
    reason = str(error) if status == "wrong" else f"{type(error).__name__}: {str(error).strip()}"
    return {"status": status, "reason": reason, "detail": traceback.format_exc()}


def skip(reason: str, cause: BaseException | None = None) -> Message:
    kind = type(cause).__name__
    lacks = {"lacks_memory": kind in ("NoRoom", "DeviceFull"), "lacks_companion": kind == "MissingCompanion"}
    blame = {"may_be_typo": kind == "MissingOrMisspelt", "is_machine_fault": kind in ("MachineFault", "DeviceFull")}
    return {"failure": {"status": "skipped", "reason": reason, **lacks, **blame}}
