"""Runs a function in a forked process, as if that process had done this one's imports itself."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import socket
import sys
import traceback
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from .._contract.orphans import die_with_parent
from .pages import take_over_pages


class ForkedRun:
    """It gets ready at once, and then waits, so that two sides can run one right after the other."""

    def __init__(self, function: Callable[[], None]) -> None:
        self.peak_bytes = 0
        sys.stdout.flush()
        self._socket, other_end = socket.socketpair()
        self.pid = os.fork()
        if not self.pid:
            self._socket.close()
            _serve(other_end, function)
        other_end.close()
        self._socket.recv(1)

    def start(self) -> ForkedRun:
        with contextlib.suppress(BrokenPipeError):
            self._socket.send(b".")
        return self

    def wait(self) -> int:
        """Returns the exit code, which is negative for a signal. One that was never started just ends."""
        self._socket.close()
        _, status, usage = os.wait4(self.pid, 0)
        self.peak_bytes = 1024 * usage.ru_maxrss
        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def _serve(starter: socket.socket, function: Callable[[], None]) -> NoReturn:
    code = 1
    try:
        die_with_parent()
        gc.unfreeze()
        _forget_exit_handlers()
        take_over_pages()
        if _wait_for_start(starter):
            function()
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(BaseException):
            sys.stdout.flush()
        os._exit(code)


def _forget_exit_handlers() -> None:
    """They would clear away what the imports have made, such as a temporary folder, which later runs need."""
    vars(atexit)["_clear"]()
    finalize: Any = weakref.finalize
    finalize._registry.clear()
    finalize._registered_with_atexit = False
    # These two clear away only what this process makes: its daemons, and its logs' buffers.
    for module, name in (("logging", "shutdown"), ("multiprocessing.util", "_exit_function")):
        if module in sys.modules:
            atexit.register(getattr(sys.modules[module], name))


def _wait_for_start(starter: socket.socket) -> bool:
    """Cores differ in speed from moment to moment, so both sides wake on the one that their common hash seed picks."""
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cpus[int(os.environ.get("PYTHONHASHSEED", "0").replace("random", "0")) % len(cpus)]})
    with starter:
        starter.send(b".")
        is_started = bool(starter.recv(1))
    os.sched_setaffinity(0, cpus)
    return is_started
