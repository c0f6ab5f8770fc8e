"""Cleans up after a run that was killed.

Each run starts this module as a separate process, which waits until the run's end of a pipe closes.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

# Every process that a run starts inherits this variable. Its value identifies the run.
RUN_VARIABLE = "OPWATCH_RUN"


def scratch_folder(run_id: str) -> Path:
    return Path(tempfile.gettempdir(), f"opwatch-{run_id}")


def clean_up(run_id: str) -> None:
    """Kill the run's processes and remove its temporary files."""
    import psutil  # Imported late, so that starting the janitor does not disturb a timing.

    killed: set[int] = set()
    # Repeat until no new process is found, because one may fork while the others are being killed.
    while remaining := [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(RUN_VARIABLE) == run_id and process.pid not in killed
    ]:
        for process in remaining:
            killed.add(process.pid)
            with contextlib.suppress(psutil.Error):
                process.kill()
    shutil.rmtree(scratch_folder(run_id), ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clean_up(sys.argv[1])
