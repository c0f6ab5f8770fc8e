"""The host's end of a worker's pipes: it sends requests, enforces time limits, and explains an exit."""

import contextlib
import json
import math
import os
import select
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import asv_runner

from ..builds.build import Build
from ..builds.bytecode import command_folder
from ..contract import CATALOGUE
from ..contract.messages import Status
from ..contract.requests import EXIT_CODE, Request, as_line
from ..model.measurement import Failure
from ..system.credentials import hide
from ..system.errors import OutOfTime

_START_SCRIPT = Path(__file__).with_name("worker") / "start.py"
_RUNNER_ARGUMENTS = (asv_runner.__path__[0], version("asv_runner"))
_LOG_TAIL_BYTES = 4000


@dataclass(frozen=True)
class Exited:
    """Received in place of a reply when the child, or the whole worker, has exited."""

    # Negative for a signal. None if the process has closed its pipe but is still running.
    code: int | None
    whole_worker: bool


class WorkerProcess:
    def __init__(self, build: Build, benchmark_dir: Path, cwd: str) -> None:
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - it stays open as long as the process runs
        self._process = subprocess.Popen(
            [build.python, _START_SCRIPT, benchmark_dir, CATALOGUE, *_RUNNER_ARGUMENTS],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=cwd,
            env=build.with_variables(OPWATCH_BYTECODE=command_folder()).environ(),
            start_new_session=True,
        )
        self._timeout = self._kill_at = math.inf
        self._timed_out = False
        self._stopped = threading.Event()
        threading.Thread(target=self._kill_when_late, daemon=True).start()

    def send(self, request: Request, timeout: float) -> None:
        assert self._process.stdin is not None
        self._timeout = timeout
        # If the worker has died, `receive` reports it.
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), as_line(request))

    def replies_within(self, seconds: float) -> bool:
        """The reply is left for `receive`."""
        assert self._process.stdout is not None
        return bool(select.select([self._process.stdout], [], [], seconds)[0])

    def receive(self, run_deadline: float) -> dict[str, Any] | Exited:
        assert self._process.stdout is not None
        self._kill_at = min(time.monotonic() + self._timeout, run_deadline)
        line = self._process.stdout.readline()
        self._kill_at = math.inf
        if time.monotonic() > run_deadline:
            raise OutOfTime
        if line.endswith(b"\n"):
            message = dict(json.loads(line))
            return Exited(message[EXIT_CODE], whole_worker=False) if EXIT_CODE in message else message
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        return Exited(self._process.returncode, whole_worker=True)

    def failure_for(self, exited: Exited) -> Failure:
        output, code = self.take_output(), exited.code
        if self._timed_out:
            return Failure(Status.TIMEOUT, f"no answer within {self._timeout:g} s", output)
        if code is None or code >= 0:
            last_line = output.strip().rpartition("\n")[2]
            return Failure(Status.CRASHED, f"the process exited with status {code}. {last_line}".strip(), output)
        if code == -signal.SIGKILL:
            return Failure(Status.OUT_OF_MEMORY, "killed by SIGKILL, as Linux does when memory runs out", output)
        return Failure(Status.CRASHED, f"{signal.strsignal(-code)} (signal {-code})", output)

    def take_output(self) -> str:
        """The end of what the worker has printed since the last call."""
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 4 * _LOG_TAIL_BYTES))
        # Cut only afterwards, since half of a secret would not be recognised.
        output = hide(self._log.read().decode(errors="replace"))[-_LOG_TAIL_BYTES:]
        self._log.truncate(0)
        return output

    def signal(self, number: int) -> None:
        """Signal the parent, the child, and anything that they started."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    def stop(self) -> None:
        self._stopped.set()
        self.signal(signal.SIGKILL)
        # Leaving these blocks closes the pipes and the log, and waits for the process.
        with self._process, self._log:
            pass

    def _kill_when_late(self) -> None:
        # This needs a thread, because reading the worker's answer blocks.
        while not self._stopped.wait(0.2):
            if time.monotonic() > self._kill_at:
                self._timed_out = True
                self.signal(signal.SIGKILL)
                return
