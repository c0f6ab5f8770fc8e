"""What runs inside a Dask worker."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin, get_worker

from ..errors import OpwatchError
from ..machine import hardware, name_for
from .job import Job
from .parcel import Parcel, code_digest

# The config that is sent has them settled.
_OVERRIDES = ("OPWATCH_THREADS", "OPWATCH_TIME_BUDGET")


def resource_for(machine: str, digest: str) -> str:
    return f"opwatch-{digest}-{machine}"


def describe_worker() -> tuple[dict[str, str], str]:
    return hardware(), code_digest()


class Enlist(WorkerPlugin):
    """Gives each worker, now or when it joins, one unit of a resource named after its hardware.

    Every job needs that unit, so Dask itself keeps a series on one kind of hardware and a worker to one job at a time.
    """

    async def setup(self, worker: Any) -> None:
        await worker.set_resources(**{resource_for(name_for(hardware()), code_digest()): 1})


def run_job(job: Job, parcel: Parcel, packs: list[bytes | None], deadline: float | None) -> Any:
    """`deadline` is on the scheduler's clock. Returns None if it has passed, and an error as a value."""
    worker = get_worker()
    if deadline is not None:
        left = deadline - (time.time() + worker.scheduler_delay)
        if left <= 0:
            return None
        plan = replace(job.arguments["plan"], deadline=time.monotonic() + left)
        job = replace(job, arguments={**job.arguments, "plan": plan})
    folder = Path(os.environ.get("OPWATCH_WORKER_DIR") or Path(worker.local_directory, "opwatch")).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    task = worker.state.tasks[worker.get_current_task()]
    environ = {name: value for name, value in os.environ.items() if name not in _OVERRIDES}
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
        reply = Path(scratch, "reply")
        command = [sys.executable, "-m", "opwatch.cluster.job", str(folder), str(reply)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=folder, env=environ) as process:
            assert process.stdin is not None
            pickle.dump((job, parcel, packs), process.stdin)
            process.stdin.flush()
            # Dask can't stop a running task. It only marks it, as when the client is gone.
            while process.returncode is None and task.state in ("executing", "resumed"):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.5)
        if process.returncode < 0:
            # As when the worker's whole process group is being ended. Dask then tries it again.
            raise OpwatchError(f"A job on {worker.address} was ended by signal {-process.returncode}.")
        if process.returncode != 0:
            raise OpwatchError(f"A job on {worker.address} exited with {process.returncode}. See that worker's log.")
        outcome = pickle.loads(reply.read_bytes())
    return OpwatchError(f"On {worker.address}: {outcome}") if type(outcome) is OpwatchError else outcome
