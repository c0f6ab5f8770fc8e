"""Runs a build's commands into one log, shows their progress, and finds the cause when one fails."""

import contextlib
import errno
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from ...system.console import progress
from ...system.credentials import hide
from ...system.errors import BuildError

# We choose the form of Ninja's status line, and so can read it.
_NINJA_STATUS, _STEP = "[%f/%t] ", re.compile(rb"^\s*\[(\d+)/(\d+)\] ", re.MULTILINE)
_POLL_SECONDS = 0.2
_LINES_SHOWN, _LINE_WIDTH = 6, 300
# No build tool has a structured way to report these. The whole log is kept in case they miss.
_ERROR = re.compile(
    r"(^|\s)(error|ERROR|Error)( \w+)?: |^\s*CMake Error|undefined reference to|ld: cannot find"
    r"|^\s*\S+\.(pyx|pxd|pxi):\d+:\d+: |^\s*[\w.]+(Error|Exception): "
)
# These only say that some other program failed.
_ECHO = re.compile(r"subprocess-exited-with-error|^\s*warning:")


class BuildLog:
    def __init__(self, path: Path, label: str, timeout: float | None) -> None:
        self._path, self._label, self.timeout = path, label, timeout
        path.write_bytes(b"")

    def note(self, text: str) -> None:
        with self._path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{hide(text)}\n")

    def run(self, doing: str, command: Sequence[str], cwd: Path, environ: Mapping[str, str]) -> None:
        """Raises BuildError. `doing` names the step, as in "compiling"."""
        self.note(f"$ {shlex.join(command)}")
        start = self._path.stat().st_size
        with self._path.open("ab") as file:
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env={**environ, "NINJA_STATUS": _NINJA_STATUS, "PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        try:
            code = self._watch(process, doing, start)
        finally:
            _stop(process)
            output = self._hide_secrets_from(start)
        if code != 0:
            ending = "failed" if code else f"took longer than the `install_timeout` of {self.timeout:g} s"
            kept = shutil.copyfile(self._path, self._path.with_name(f"failed-{self._label}.log"))
            raise BuildError("\n  ".join([f"{doing} {ending}", *cause_in(output), f"The whole log is in {kept}"]))

    def _hide_secrets_from(self, start: int) -> str:
        """Logs are attached to bug reports and kept by CI. Returns that part of the log."""
        with self._path.open("r+b") as file:
            file.seek(start)
            output = hide(file.read().decode(errors="replace"))
            file.seek(start)
            file.write(output.encode())
            file.truncate()
        return output

    def _watch(self, process: "subprocess.Popen[bytes]", doing: str, start: int) -> int | None:
        """The exit code, or None if the time runs out."""
        began = time.monotonic()
        with self._path.open("rb") as file, progress(0, f"{self._label}: {doing}") as bar:
            # Redrawn as time passes, even while no step ends.
            bar.unit, bar.miniters, bar.dynamic_miniters = " lines", 0, False
            file.seek(start)
            while self.timeout is None or time.monotonic() - began < self.timeout:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return process.wait(_POLL_SECONDS)
                output = file.read()
                if steps := _STEP.findall(output):
                    bar.n, bar.total = map(int, steps[-1])
                    # tqdm would draw nothing until the steps have passed the count of lines that it last drew.
                    bar.unit, bar.last_print_n = "step", 0
                # Without Ninja there is no total, so lines of output are counted.
                bar.update(0 if bar.total else output.count(b"\n"))
        return None


def cause_in(output: str) -> list[str]:
    """The first error and the lines after it, or else the last lines."""
    lines = [line for line in re.sub(r"\x1b\[[\d;]*[mK]", "", output).splitlines() if line.strip()]
    # Before the step that failed, any talk of errors comes from probes that were allowed to fail.
    failure = next((number for number, line in enumerate(lines) if line.lstrip().startswith("FAILED: ")), 0)
    # A step that has the terminal, as CMake's installation does, prints its error before Ninja says that it failed.
    start = next((number for number in reversed(range(failure)) if _STEP.match(lines[number].encode())), failure)
    errors = (n for n in range(start, len(lines)) if _ERROR.search(lines[n]) and not _ECHO.search(lines[n]))
    first = next(errors, None)
    shown = lines[-_LINES_SHOWN:] if first is None else lines[first : first + _LINES_SHOWN]
    disk_is_full = [message for code in (errno.ENOSPC, errno.EDQUOT) if (message := os.strerror(code)) in output]
    return [line[:_LINE_WIDTH] for line in shown] + disk_is_full


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """A compiler that outlived its build could write into the next one."""
    if process.poll() is None:
        family = []
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            family = [parent, *parent.children(recursive=True)]
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()
        process.wait()
