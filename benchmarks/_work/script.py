"""A whole script as an asv benchmark. Each sample is one run, in a new process."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from .._contract.own_work import Trial
from .folder import fresh_files, learn_from_trial
from .work import Work, WorkFailed

# The folder that holds this package is on the import path only until the launcher is imported.
_START = (
    "import importlib, sys; sys.path[0] = sys.argv[1]; launch = importlib.import_module(sys.argv[2]); "
    "del sys.path[0]; launch.main(sys.argv[3])"
)
# Less than this is the cost of defining functions, and not of calling them.
_LEAST_SECONDS = 2e-4


def script_benchmark(work: Work, suite_folder: str) -> type:
    class Script:
        version = work.version
        timeout = 4 * work.timeout
        # With these, asv takes one sample and makes no call before it.
        number, repeat, warmup_time = 1, 1, 0.0
        opwatch_folders = (work.folder,)
        _seconds = 0.0

        def time_run(self) -> None:
            self._seconds += _run_once(work, suite_folder)["seconds"]

        def timer(self) -> float:
            """It advances by the script's own time, without the start of its process and its imports."""
            return self._seconds

        def opwatch_profile(self, path: str) -> None:
            _run_once(work, suite_folder, profile=path)

    return Script


def try_script(work: Work, suite_folder: str) -> Trial:
    reply = _run_once(work, suite_folder, is_trial=True)
    if reply["seconds"] < _LEAST_SECONDS:
        raise WorkFailed("it does next to nothing. To time one of its functions, write FILE:FUNCTION")
    downloaded = tuple(learn_from_trial(work, reply["received"]))
    return Trial(reply["seconds"], import_seconds=reply["import_seconds"], lines=reply["lines"], downloaded=downloaded)


def _run_once(work: Work, suite_folder: str, is_trial: bool = False, profile: str | None = None) -> dict[str, Any]:
    files = fresh_files(work)
    request_file, reply_file = (Path(files.places.private, name) for name in ("request.json", "reply.json"))
    reply_file.unlink(missing_ok=True)
    request = {"folder": files.folder, "reply": str(reply_file), "is_trial": is_trial, "profile": profile}
    request_file.write_text(json.dumps(request))
    command = [sys.executable, "-c", _START, os.path.dirname(suite_folder), f"{__package__}.launch", str(request_file)]
    code = subprocess.run(command).returncode
    if not reply_file.exists():
        how = f"{signal.strsignal(-code)} (signal {-code})" if code < 0 else f"status {code}"
        raise WorkFailed(f"its process ended before the script did, with {how}")
    reply = json.loads(reply_file.read_text())
    if "reason" in reply:
        raise WorkFailed(*(reply[key].replace(files.folder, work.folder) for key in ("reason", "detail")))
    files.keep_caches()
    return dict(reply)
