"""The host's end of a worker process: requests, time limits, and what a death means."""

import contextlib
import json
import math
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import asv_runner

from ..builds.build import Build

_SCRIPT = Path(__file__).with_name("worker.py")
_RUNNER = (str(asv_runner.__file__), version("asv_runner"))
_LOG_TAIL = 4000

Reply = dict[str, Any]


class CaseEnded(Exception):
    """The case gave no measurement. `status` is skipped, wrong, failed, crashed, timeout or out_of_memory."""

    def __init__(self, status: str, reason: str, detail: str = "", for_memory: bool = False) -> None:
        super().__init__(status, reason, detail, for_memory)
        self.for_memory = for_memory
        # An earlier case in the same process may be to blame, so this one deserves a process of its own.
        self.may_be_inherited = False
        self.status = status
        self.reason = reason
        self.detail = detail


class OutOfTime(Exception):
    """The run's time budget is spent, which is no case's fault."""


class WorkerProcess:
    def __init__(self, build: Build, benchmark_dir: str, cwd: str, variables: Mapping[str, str]) -> None:
        merged = {**os.environ, **build.variables, **variables}
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - it lives as long as the process
        self._process = subprocess.Popen(
            [build.python, str(_SCRIPT), benchmark_dir, *_RUNNER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=cwd,
            env={name: value for name, value in merged.items() if value is not None},
            start_new_session=True,
        )
        self._timeout = self._deadline = math.inf
        self._timed_out = False
        self._ended = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def alive(self) -> bool:
        return not self._ended.is_set()

    def send(self, request: Mapping[str, Any], timeout: float) -> None:
        assert self._process.stdin is not None
        self._timeout = timeout
        # If it is dead, `receive` says why.
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), json.dumps(request).encode() + b"\n")

    def receive(self, run_deadline: float) -> Reply:
        """The next message. The death of the whole worker reads as an exit, like that of a child."""
        assert self._process.stdout is not None
        self._deadline = min(time.monotonic() + self._timeout, run_deadline)
        line = self._process.stdout.readline()
        self._deadline = math.inf
        if time.monotonic() > run_deadline:
            raise OutOfTime
        if line.endswith(b"\n"):
            return dict(json.loads(line))
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        return {"exit": self._process.returncode, "gone": True}

    def explain_exit(self, code: int | None) -> CaseEnded:
        output = self.take_output()
        if self._timed_out:
            return CaseEnded("timeout", f"no answer within {self._timeout:g} s", output)
        if code is None or code >= 0:
            last_line = output.strip().rpartition("\n")[2]
            return CaseEnded("crashed", f"the process exited with status {code}. {last_line}".strip(), output)
        if code == -signal.SIGKILL:
            return CaseEnded("out_of_memory", "killed by SIGKILL, as Linux does when memory runs out", output)
        return CaseEnded("crashed", f"{signal.strsignal(-code)} (signal {-code})", output)

    def take_output(self) -> str:
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - _LOG_TAIL))
        output = self._log.read().decode(errors="replace")
        self._log.truncate(0)
        return output

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def end(self) -> None:
        if self.alive:
            self._ended.set()
            self._kill()
            with self._process, self._log:
                pass

    def _kill(self) -> None:
        if hasattr(os, "killpg"):
            self.signal(signal.SIGKILL)
        else:
            self._process.kill()

    def _watch(self) -> None:
        # A thread, because pipes can't be read with a time limit on every system.
        while not self._ended.wait(0.2):
            if time.monotonic() > self._deadline:
                self._timed_out = True
                self._kill()
                return
