"""One job, run on a worker in a process of its own, because Dask's threads would disturb the timings.

The process reads the pickled job from standard input, and exits as soon as that is closed. It writes its reply
to a file.
"""

import math
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from asv.util import UserError

from ...asv_compat import safe_files
from ...builds.histories import open_history
from ...system.console import start_logging
from ...system.credentials import hide
from ...system.errors import BuildError
from ...system.lock import exclusive  # noqa: TID251 - a worker's folder holds no results
from ..local import LocalLab
from .payload import PackedProject, PackedTarget
from .replies import reply_with, reply_with_error

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Job(Generic[_Result]):
    # Shown on Dask's dashboard.
    name: str
    # Called on the worker with its lab, the targets, and the deadline on the worker's clock.
    action: Callable[[LocalLab, Any, float], _Result]
    targets: Sequence[PackedTarget]
    # None for the config's first environment.
    environment_name: str | None
    deadline: float = math.inf


def _run(job: Job[_Result], packed: PackedProject, folder: Path) -> _Result:
    os.environ.update(packed.variables)
    project = packed.unpack(folder)
    lab = LocalLab(project, open_history(project))
    if job.environment_name:
        lab = next(one for one in lab.in_each_environment() if one.environment.name == job.environment_name)
    return job.action(lab, tuple(one.unpack(folder, lab.history) for one in job.targets), job.deadline)


def _exit_when_cancelled() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)  # The janitor stops the processes that the job has started.


def main(folder: Path, reply_file: Path) -> None:
    job, packed = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_when_cancelled, daemon=True).start()
    start_logging()
    safe_files.install()
    try:
        with exclusive(folder / "env", folder / "results"):
            reply = reply_with(_run(job, packed, folder))
    except BuildError as error:
        reply = reply_with_error(str(error), is_build_error=True)
    except Exception as error:
        reply = reply_with_error(hide(str(error) if isinstance(error, UserError | OSError) else traceback.format_exc()))
    reply_file.write_text(reply, "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
