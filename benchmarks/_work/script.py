"""A whole script as an asv benchmark. Each sample is one run, in a new process.

That process is forked from one that has done the script's leading imports. Once either side shows that this
won't do, every run on both sides starts a new interpreter.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from .._contract.cpu_wait import THREADED_SHARE
from .._contract.messages import Pausable
from .._contract.own_work import Trial
from . import launch, scaled_clock
from .folder import fresh_files, learn_from_trial
from .forking import ForkedRun
from .preload import preload
from .work import Work, WorkFailed

# The folder that holds this package is on the import path only until the launcher is imported.
_START = (
    "import importlib, sys; sys.path[0] = sys.argv[1]; launch = importlib.import_module(sys.argv[2]); "
    "del sys.path[0]; launch.main_of_new_interpreter(sys.argv[3])"
)
# Less than this is the cost of defining functions, and not of calling them.
_LEAST_SECONDS = 2e-4
_SHORT_SECONDS, _RUNS_OF_SHORT_SCRIPT = 5e-3, 3
_NEW_INTERPRETERS, _MAY_PAUSE = "new_interpreters", "may_pause"
# Only the first side is asked. If that does a fixed amount of work, a slower one can't take less time.
SELF_TIMED = "self_timed"
# A wait that spins on a clock ends as soon with a pause as without. It reads the clock more often than this.
_MOST_CLOCK_READINGS = 1000
# The share of a pausable run in which its main thread may sleep or wait. That part is as noisy as ever.
_MOST_IDLE_SHARE = 1 / 3
# A start and a stop can't choose a number of loops for what lies between them.
_READINGS_OF_ONE_TIMING = 2
_FAST_CLOCK, _SLOW_CLOCK = 8, 1 / 4
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)


def script_benchmark(work: Work, suite_folder: str) -> type:
    if not work.noted(_NEW_INTERPRETERS):
        preload(work)

    class Script:
        version = work.version
        timeout = 4 * work.timeout
        # With these, asv takes one sample and makes no call before it.
        number, repeat, warmup_time = 1, 1, 0.0
        opwatch_folders = (work.folder,)
        opwatch_starts_processes = True
        opwatch_pausable: Pausable | None = None
        opwatch_gpu: str | None = None
        _seconds = _idle_seconds = 0.0
        _next: _Run | None = None

        def setup(self) -> None:
            self._next = self._next or _Run(work, suite_folder)

        def time_run(self) -> None:
            run = self._take_next()
            reply = run.reply()
            seconds, worked = reply["seconds"], reply["main_thread_seconds"]
            self._seconds += seconds
            self.opwatch_gpu = reply["gpu"]
            self._idle_seconds, self.opwatch_pausable = reply["idle_seconds"], None
            if worked and self._idle_seconds < _MOST_IDLE_SHARE * seconds and run.forked and work.noted(_MAY_PAUSE):
                self.opwatch_pausable = Pausable(
                    reply["family_seconds"] > THREADED_SHARE * worked, run.forked.peak_bytes
                )

        def opwatch_run_with_pauses(self, cpu: int | None) -> float | str:
            """Sleep and I/O go on during a pause, so their time is taken from the last run that had none."""
            run = self._take_next()
            try:
                if worked := run.reply(cpu)["main_thread_seconds"]:
                    return worked + self._idle_seconds
                reason = "it used a device"
            except WorkFailed as error:
                if -run.exit_code in _CRASHES:
                    raise
                # The other side's run may be to blame, as when both want one port.
                reason = str(error)
            work.note(_MAY_PAUSE, False)
            return reason

        def timer(self) -> float:
            """It advances by the script's own time, without the start of its process and its imports."""
            return self._seconds

        def opwatch_prepare_profile(self, host: int) -> int:
            if self._next:
                self._next.cancel()
            self._next = _Run(work, suite_folder, sampled_by=host)
            return self._next.start_until_it_stops()

        def opwatch_profile(self) -> dict[str, Any]:
            return self._take_next().reply()["profiled"]

        def _take_next(self) -> _Run:
            run, self._next = self._next or _Run(work, suite_folder), None
            return run

    return Script


def try_script(work: Work, suite_folder: str) -> Iterator[Trial | None]:
    """One run checks the script, and counts its lines and clock readings. It yields None before each other long run."""
    is_forked = _can_fork(work)
    try:
        reply = _Run(work, suite_folder, is_trial=True, counts_readings=is_forked).reply()
    except WorkFailed:
        if not is_forked:
            raise
        # The fork may be to blame, or the counting, if the script starts a profiler.
        work.note(_NEW_INTERPRETERS, True)
        yield None
        yield from try_script(work, suite_folder)
        return
    work.note(_MAY_PAUSE, work.noted(_MAY_PAUSE) is not False and reply["clock_readings"] <= _MOST_CLOCK_READINGS)
    downloaded = tuple(learn_from_trial(work, reply["received"]))
    # In so short a run, the trial's own checks may be most of the time.
    plain_seconds = (_Run(work, suite_folder).reply()["seconds"] for _ in range(_RUNS_OF_SHORT_SCRIPT))
    if reply["seconds"] < _SHORT_SECONDS and min(plain_seconds) < _LEAST_SECONDS:
        raise WorkFailed(
            "it does next to nothing, and imports are not counted. To time a function, or the imports inside one, "
            "write FILE:FUNCTION"
        )
    if work.noted(SELF_TIMED) is None:
        work.note(SELF_TIMED, (yield from _is_self_timed(work, suite_folder, reply, has_readings=is_forked)))
    yield Trial(
        reply["seconds"],
        import_seconds=reply["import_seconds"] + (preload(work).seconds if is_forked else 0),
        lines=reply["lines"],
        downloaded=downloaded,
        is_self_timed=work.noted(SELF_TIMED),
        loaded_files=tuple(reply["loaded_files"]),
    )


def _is_self_timed(
    work: Work, suite_folder: str, trial: dict[str, Any], has_readings: bool
) -> Generator[None, None, bool]:
    is_suspect = not has_readings or trial["has_children"] or trial["timing_readings"] > _READINGS_OF_ONE_TIMING
    if not is_suspect:
        return False

    def always_takes_over(seconds: float, clock_speed: float, kind: str) -> Generator[None, None, bool]:
        """It is run twice, since noise only adds time."""
        for _ in range(2):
            yield
            if _Run(work, suite_folder, clock_speed=clock_speed).reply()[kind] / clock_speed <= seconds:
                return False
        return True

    yield
    try:
        hurried = _Run(work, suite_folder, clock_speed=_FAST_CLOCK).reply()["seconds"] / _FAST_CLOCK
    except WorkFailed:
        # A time limit of its own may have run out, or a harness may have got too few samples.
        # A harness runs for a fixed time by the wall, however much of that it waits for a CPU.
        try:
            return (yield from always_takes_over(2 * trial["wall_seconds"], _SLOW_CLOCK, "wall_seconds"))
        except WorkFailed:
            return True
    # The trial was slowed by its checks, so it can only rule a harness out.
    return 2 * hurried < trial["seconds"] and (yield from always_takes_over(2 * hurried, 1, "seconds"))


def _can_fork(work: Work) -> bool:
    if not work.noted(_NEW_INTERPRETERS) and not preload(work).serves_a_script:
        work.note(_NEW_INTERPRETERS, True)
    return not work.noted(_NEW_INTERPRETERS)


def _with_clock_speed(work: Work, speed: float) -> dict[str, str]:
    folder = Path(work.scratch, "scaled_clock")
    folder.mkdir(exist_ok=True)
    shutil.copy(scaled_clock.__file__, folder / "sitecustomize.py")
    import_path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": import_path, scaled_clock.SPEED_VARIABLE: str(speed)}


class _Run:
    """One run of the script, with fresh files, which is ready to start."""

    def __init__(
        self,
        work: Work,
        suite_folder: str,
        is_trial: bool = False,
        counts_readings: bool = False,
        sampled_by: int | None = None,
        clock_speed: float = 1,
    ) -> None:
        self._work, self._files = work, fresh_files(work)
        self._environ = None if clock_speed == 1 else _with_clock_speed(work, clock_speed)
        self.exit_code = 0
        self._process: ForkedRun | subprocess.Popen[bytes] | None = None
        self._request_file, self._reply_file = (
            Path(self._files.places.private, f"{one}.json") for one in ("request", "reply")
        )
        self._reply_file.unlink(missing_ok=True)
        self._request = {
            "folder": self._files.folder,
            "reply": str(self._reply_file),
            "is_trial": is_trial,
            "counts_readings": counts_readings,
            "sampled_by": sampled_by,
        }
        self._command = [
            sys.executable,
            "-c",
            _START,
            os.path.dirname(suite_folder),
            launch.__name__,
            str(self._request_file),
        ]
        is_forked = _can_fork(work) and clock_speed == 1
        self.forked = ForkedRun(lambda: launch.main(str(self._request_file))) if is_forked else None

    def cancel(self) -> None:
        if self.forked:
            self.forked.wait()

    def start_until_it_stops(self) -> int:
        """For a run that is to be sampled. Returns its process id."""
        self._process = self._start(cpu=None)
        if os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code != os.CLD_STOPPED:  # type: ignore[union-attr]
            self.reply()
        return self._process.pid

    def _start(self, cpu: int | None) -> ForkedRun | subprocess.Popen[bytes]:
        self._request_file.write_text(json.dumps({**self._request, "cpu": cpu}))
        return self.forked.start() if self.forked else subprocess.Popen(self._command, env=self._environ)

    def reply(self, cpu: int | None = None) -> dict[str, Any]:
        """Runs it, on that CPU alone if one is given."""
        if self._process:
            os.kill(self._process.pid, signal.SIGCONT)
        code = self.exit_code = (self._process or self._start(cpu)).wait()
        if not self._reply_file.exists():
            how = f"{signal.strsignal(-code)} (signal {-code})" if code < 0 else f"status {code}"
            raise WorkFailed(f"its process ended before the script did, with {how}")
        reply = json.loads(self._reply_file.read_text())
        if "reason" in reply:
            raise WorkFailed(
                *(reply[key].replace(self._files.folder, self._work.folder) for key in ("reason", "detail"))
            )
        self._files.keep_caches()
        return dict(reply)
