"""A client of a Dask scheduler, held to the workers of one kind of hardware."""

import asyncio
import logging
import math
import secrets
import time
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker, wait

from ..builds.commits import Commits
from ..console import counted, one_line, say
from ..errors import OpwatchError, did_you_mean
from ..machine import name_for
from ..project import Project
from ..recovery import result_files
from . import tasks
from .job import Job
from .parcel import Parcel, code_digest

_CONNECT_SECONDS = 10
_LOOK_SECONDS = 2
_RETRIES = 2
_PACKS_KEPT = 8
_Key = TypeVar("_Key")


@contextmanager
def connect(address: str, project: Project, machine: str | None) -> Iterator["Cluster"]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise OpwatchError(f"Can't reach a Dask scheduler at {address}: {one_line(str(error))}") from error
    with ExitStack() as stack:
        stack.enter_context(client)
        cluster = Cluster(client, project, machine)
        plugin_name = f"opwatch-{secrets.token_hex(4)}"
        client.register_plugin(tasks.Enlist(), name=plugin_name)
        try:
            yield cluster
        finally:
            with suppress(OSError):
                if client.status == "running":
                    client.unregister_worker_plugin(plugin_name)


class Cluster:
    def __init__(self, client: Client, project: Project, machine: str | None) -> None:
        self._client = client
        self._patience = project.settings.worker_wait
        self.hardware = _choose_hardware(self._describe_workers(), project, machine)
        self._resource = tasks.resource_for(name_for(self.hardware), code_digest())
        self._clock_offset = client.run_on_scheduler(time.time) - time.monotonic()
        self._parcel = Parcel.of(project)
        self._pack = lru_cache(_PACKS_KEPT)(lambda history, commit: history.pack(commit))

    def workers(self) -> int:
        return sum(self._resource in worker["resources"] for worker in self._workers().values())

    def run(self, jobs: Mapping[_Key, Job], deadline: float = math.inf) -> Iterator[tuple[_Key, Any]]:
        """Yields each result as it comes, and raises a job's error. None is that of a job that began too late."""
        waiting, pending = deque(jobs), dict[Future, _Key]()
        last_seen = time.monotonic()
        try:
            while waiting or pending:
                # Dask counts threads, not resources, so it would leave a backlog on a busy worker beside an idle one.
                while waiting and len(pending) < max(self.workers(), 1):
                    key = waiting.popleft()
                    pending[self._submit(jobs[key], deadline)] = key
                with suppress(TimeoutError, asyncio.TimeoutError):
                    wait(list(pending), timeout=_LOOK_SECONDS, return_when="FIRST_COMPLETED")
                for future in [future for future in pending if future.done()]:
                    # The result may be lost with its worker, and Dask then runs the job again.
                    with suppress(TimeoutError, asyncio.TimeoutError):
                        result = _result_of(future)
                        yield pending.pop(future), result
                if self.workers():
                    last_seen = time.monotonic()
                elif pending and time.monotonic() - last_seen > self._patience:
                    raise OpwatchError(f"No worker of this hardware has been there for {self._patience:g} s.")
        finally:
            with suppress(OSError):
                self._client.cancel(list(pending))

    def _submit(self, job: Job, deadline: float) -> Future:
        """The job carries its files. As data of their own, they would draw every job to the worker that has them."""
        packs = [self._pack(s.history, s.commit) if isinstance(s.history, Commits) else None for s in job.sides]
        return self._client.submit(
            tasks.run_job,
            replace(job, sides=[replace(side, history=None) for side in job.sides]),
            self._parcel,
            packs,
            deadline + self._clock_offset if math.isfinite(deadline) else None,
            key=f"opwatch_{job.method}-{secrets.token_hex(16)}",
            resources={self._resource: 1},
            retries=_RETRIES,
        )

    def _workers(self) -> dict[str, Any]:
        if self._client.status != "running":
            raise OpwatchError("The connection to the Dask scheduler is lost. What was finished is stored.")
        return dict(self._client.scheduler_info(n_workers=-1)["workers"])

    def _describe_workers(self) -> list[dict[str, str]]:
        if not self._workers():
            say(f"Waiting up to {self._patience:g} s for a worker")
            try:
                self._client.wait_for_workers(1, self._patience)
            except (TimeoutError, asyncio.TimeoutError):
                raise OpwatchError(f"No worker joined the cluster within {self._patience:g} s.") from None
        try:
            described = self._client.run(tasks.describe_worker)
            self._client.run_on_scheduler(code_digest)
        except Exception as error:
            raise OpwatchError(f"The scheduler and every worker need opwatch: {one_line(repr(error))}") from error
        if others := [address for address, (_, digest) in described.items() if digest != code_digest()]:
            raise OpwatchError(f"The worker {others[0]} has another version of opwatch. Install this one there.")
        hosts = [worker["host"] for worker in self._workers().values()]
        if len(set(hosts)) < len(hosts):
            say("Some workers share a machine, and will disturb each other's timings. Start one on each.")
        return [hardware for hardware, _ in described.values()]


def _result_of(future: Future) -> Any:
    try:
        result = future.result(timeout=30 * _LOOK_SECONDS)
    except KilledWorker as error:
        raise OpwatchError(f"A job was given up after {error.allowed_failures + 1} workers died on it.") from error
    except CancelledError as error:
        raise OpwatchError(f"The Dask scheduler dropped a job: {one_line(str(error))}") from error
    if isinstance(result, OpwatchError):
        raise result
    return result


def _choose_hardware(workers: list[dict[str, str]], project: Project, wanted: str | None) -> dict[str, str]:
    """The kind with the most results in this history, so that its series go on, or else the commonest."""
    kinds = {name_for(hardware): hardware for hardware in workers}
    counts = Counter(map(name_for, workers))
    if wanted and wanted not in kinds:
        raise OpwatchError(f"No worker is a '{wanted}': there are {', '.join(kinds)}.{did_you_mean(wanted, kinds)}")
    name = wanted or max(
        sorted(kinds), key=lambda kind: (len(list(result_files(project.results_dir / kind))), counts[kind])
    )
    others = ", ".join(kind for kind in kinds if kind != name)
    say(f"Using {counted(counts[name], 'worker')} of {name}" + (f"; --machine picks {others}" if others else ""))
    return kinds[name]
