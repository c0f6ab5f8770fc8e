"""The code that runs inside a Dask worker's own process."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin, get_worker

from ...project.settings import OVERRIDES
from ...system.errors import OpwatchError
from ...system.hardware import Hardware
from .job import Job
from .nanny import users_environ
from .payload import PackedProject, code_digest


def resource_name(hardware: Hardware) -> str:
    return f"opwatch-{code_digest()}-{hardware.name}"


def describe_worker() -> tuple[dict[str, str], str]:
    return asdict(Hardware.detect()), code_digest()


class OfferHardware(WorkerPlugin):
    """Gives each worker, now or when it joins, one unit of a resource that is named after its hardware.

    Every job needs that unit, so Dask keeps a series on one kind of hardware, and gives a worker one job at a time.
    """

    async def setup(self, worker: Any) -> None:
        await worker.set_resources(**{resource_name(Hardware.detect()): 1})


def run_job(job: Job[Any], project: PackedProject) -> tuple[str, str] | None:
    """Returns this worker's address and the job's reply. None if its deadline, on the scheduler's clock, has passed."""
    worker = get_worker()
    seconds_left = job.deadline - (time.time() + worker.scheduler_delay)
    if seconds_left <= 0:
        return None
    job = replace(job, deadline=time.monotonic() + seconds_left)
    folder = Path(os.environ.get("OPWATCH_WORKER_DIR") or Path(worker.local_directory, "opwatch")).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    task = worker.state.tasks[worker.get_current_task()]
    # The config that was sent already has the client's overrides.
    environ = {name: value for name, value in users_environ().items() if name not in OVERRIDES}
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
        reply_file = Path(scratch, "reply")
        command = [sys.executable, "-m", Job.__module__, str(folder), str(reply_file)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=folder, env=environ) as process:
            assert process.stdin is not None
            pickle.dump((job, project), process.stdin)
            process.stdin.flush()
            # Dask can't stop a running task. It only changes the task's state, as when the client is gone.
            while process.returncode is None and task.state in ("executing", "resumed"):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.5)
        if process.returncode < 0:
            # This happens when the worker's whole process group is killed. Raising makes Dask try again.
            raise OpwatchError(f"A job on {worker.address} was ended by signal {-process.returncode}.")
        if process.returncode != 0:
            raise OpwatchError(f"A job on {worker.address} exited with {process.returncode}. See that worker's log.")
        return worker.address, reply_file.read_text("utf-8", "replace")
