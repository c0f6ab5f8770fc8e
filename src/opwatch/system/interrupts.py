"""Makes SIGINT and SIGTERM always end a run, with 128 plus the signal's number.

This module imports only the standard library, so that it can take effect before the slow imports.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# `timeout` and terminals can deliver one request twice: to the process, and to its group.
_SAME_REQUEST_SECONDS = 0.1
# How long the run may go on after it has caught the interrupt, so that it can report what is decided.
_GRACE_SECONDS = 3.0
_REMINDER_SECONDS = 0.5
# A run whose cleanup is stuck is ended after this long. The janitor then cleans up in its place.
_LIMIT_SECONDS = 20.0


def exit_at_once_on_signals() -> None:
    """For the time before and after a command, when there is nothing to clean up or report."""
    for number in _SIGNALS:
        signal.signal(number, lambda received, frame: os._exit(128 + received))


class Interruption:
    """Turns the first signal into a KeyboardInterrupt, and raises that again if it gets lost.

    Python drops an exception that is raised in a fork hook or in `__del__`, and a library may catch it.
    """

    def __init__(self) -> None:
        # The first signal, once there has been one.
        self.number: int | None = None
        self._received_at = 0.0
        self._pid = os.getpid()
        self._other_unraisable_hook = sys.unraisablehook

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
            sys.unraisablehook = self._on_unraisable
            _handle(stack, signal.SIGALRM, self._on_reminder)
            stack.callback(_remind_in, 0)
            for number in _SIGNALS:
                _handle(stack, number, self._on_signal)
            yield

    def _on_signal(self, number: int, frame: object) -> None:
        if os.getpid() != self._pid:
            # A forked child has inherited this handler. It must not run the parent's cleanup.
            os._exit(128 + number)
        if self.number is None:
            self.number, self._received_at = number, time.monotonic()
            _remind_in(_GRACE_SECONDS)
            raise KeyboardInterrupt(number)
        if time.monotonic() - self._received_at > _SAME_REQUEST_SECONDS:
            os._exit(128 + self.number)

    def _on_reminder(self, number: int, frame: object) -> None:
        if self.number is None:
            return
        if time.monotonic() - self._received_at > _LIMIT_SECONDS:
            os._exit(128 + self.number)
        if not is_handling_interrupt():
            raise KeyboardInterrupt(self.number)

    def _on_unraisable(self, lost: Any) -> None:
        if self.number is not None and isinstance(lost.exc_value, KeyboardInterrupt):
            # Raising from here would lose it again.
            _remind_in(0.01)
        else:
            self._other_unraisable_hook(lost)


def _handle(stack: ExitStack, number: int, handler: Callable[[int, Any], None]) -> None:
    stack.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)


def _remind_in(seconds: float) -> None:
    """The reminder then repeats. 0 cancels it."""
    signal.setitimer(signal.ITIMER_REAL, seconds, _REMINDER_SECONDS)


def is_handling_interrupt() -> bool:
    """Whether the program is inside an `except` or `finally` block that an interrupt has led to."""
    error = sys.exc_info()[1]
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None
