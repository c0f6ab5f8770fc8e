"""Clears up after a run that was killed. It waits as a process of its own, for the run's end of a pipe to close."""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

# Every process that a run starts inherits this variable, with a value that no other run has.
MARK = "OPWATCH_RUN"


def scratch_of(run: str) -> Path:
    return Path(tempfile.gettempdir(), f"opwatch-{run}")


def clear_up(run: str) -> None:
    import psutil  # Not before, because the waiting process should cost a timing nothing.

    ended: set[int] = set()
    # Until none is new, since one may fork while the others are ended.
    while marked := [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get(MARK) == run and process.pid not in ended
    ]:
        for process in marked:
            ended.add(process.pid)
            with contextlib.suppress(psutil.Error):
                process.kill()
    shutil.rmtree(scratch_of(run), ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    clear_up(sys.argv[1])
