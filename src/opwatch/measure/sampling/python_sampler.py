"""Has py-spy read the Python stacks of a process from outside, without ever stopping it."""

import json
import signal
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

from ...contract.profiled import CLOCK_FILE
from .kernel_sampler import CannotSample

_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
_OPTIONS = ("--nonblocking", "--idle", "--threads", "--subprocesses", "--function", "--full-filenames")


class PythonFrame(NamedTuple):
    name: str
    file: str
    first_line: int


class PythonThread(NamedTuple):
    process: int
    # py-spy learns the system's number for it only from Python 3.11 on.
    system_id: int | None
    python_id: int


@dataclass
class PythonRecording:
    # The sampler's own process.
    pid: int | None = None
    # For each thread: its stacks, each with the time at which it began, on the clock of `time.monotonic`.
    stacks: dict[PythonThread, list[tuple[float, tuple[PythonFrame, ...]]]] = field(default_factory=dict)


@contextmanager
def sampled_by_py_spy(pid: int, rate: int) -> Iterator[PythonRecording]:
    """The process must call `show_clock` meanwhile. The recording is filled after the block. Raises CannotSample."""
    recording = PythonRecording()
    with _way_out_of_view(pid), tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w+b") as log:
        trace = Path(folder, "trace.json")
        command = [_program(), "record", *_OPTIONS, f"--pid={pid}", f"--rate={rate}", "-f", "chrometrace", f"-o{trace}"]
        # In a session of its own, Ctrl-C does not end it before we do.
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, start_new_session=True) as spy:
            try:
                assert spy.stdout is not None
                if not spy.stdout.readline():
                    raise CannotSample(_why_refused(Path(log.name).read_text(errors="replace")))
                recording.pid = spy.pid
                yield recording
                spy.send_signal(signal.SIGINT)
                spy.communicate()
            finally:
                spy.kill()
        if trace.exists() and trace.stat().st_size:
            recording.stacks = _stacks_in(json.loads(trace.read_bytes()))


@contextmanager
def _way_out_of_view(pid: int) -> Iterator[None]:
    """A script runs in a view of the file system, which is mounted in our scratch folder for its process alone.

    An interpreter that starts in there has that place in its path. A link from there lets py-spy find the file.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            view = Path(f"/proc/{pid}/root").readlink()
            if not view.exists():
                view.parent.mkdir(parents=True, exist_ok=True)
                view.symlink_to("/")
                stack.callback(view.unlink)
        yield


def _program() -> str:
    return next(str(file.locate()) for file in distribution("py-spy").files or () if file.name == "py-spy")


def _why_refused(log: str) -> str:
    if _SCOPE.exists() and (scope := int(_SCOPE.read_text())) > 1:
        return f"kernel.yama.ptrace_scope is {scope}. Run `sudo sysctl kernel.yama.ptrace_scope=1`"
    if "Permission" in log or "not permitted" in log:
        return "reading another process is forbidden here. In Docker, allow it with --cap-add SYS_PTRACE"
    return f"py-spy says: {log.strip().partition(chr(10))[0]}"


def _stacks_in(events: list[dict[str, Any]]) -> dict[PythonThread, list[tuple[float, tuple[PythonFrame, ...]]]]:
    """The trace has an event where a frame begins or ends, on a clock that starts with py-spy."""
    # py-spy reads a frame a little after it has begun, so the largest difference is the nearest to the truth.
    shown = (one for one in events if one["ph"] == "B" and one["args"]["filename"].startswith(CLOCK_FILE))
    start = max((float(one["args"]["filename"][len(CLOCK_FILE) :]) - one["ts"] / 1e6 for one in shown), default=None)
    if start is None:
        return {}
    open_frames = defaultdict[tuple[int, int], list[PythonFrame]](list)
    stacks = defaultdict[PythonThread, list[tuple[float, tuple[PythonFrame, ...]]]](list)
    for event, following in zip(events, [*events[1:], None], strict=True):
        frames = open_frames[key := (event["pid"], event["tid"])]
        if event["ph"] == "B":
            frames.append(PythonFrame(event["name"], event["args"]["filename"], event["args"]["line"] or 0))
        else:
            del frames[-1:]
        if not _is_of_same_sample(event, following) and (thread := _thread_of(key, frames)):
            stacks[thread].append((start + event["ts"] / 1e6, tuple(one for one in frames if one.file)))
    return stacks


def _is_of_same_sample(event: dict[str, Any], following: dict[str, Any] | None) -> bool:
    return following is not None and all(event[key] == following[key] for key in ("ts", "pid", "tid"))


def _thread_of(key: tuple[int, int], frames: list[PythonFrame]) -> PythonThread | None:
    """A frame without a file names the thread, as in `thread (4711): MainThread`."""
    for frame in frames:
        if not frame.file and frame.name.startswith("thread ("):
            number = frame.name.removeprefix("thread (").partition(")")[0]
            return PythonThread(key[0], int(number) if number.isdigit() else None, key[1])
    return None
