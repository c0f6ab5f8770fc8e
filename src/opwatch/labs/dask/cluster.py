"""A client of a Dask scheduler, limited to the workers that have one kind of hardware."""

import asyncio
import logging
import math
import re
import secrets
import time
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

from distributed import Client, Future, wait

from ...project.project import Project
from ...results.machines import result_files
from ...system.console import say
from ...system.errors import OpwatchError
from ...system.hardware import Hardware
from ...system.text import counted, did_you_mean, one_line
from . import tasks
from .job import Job
from .payload import PackedProject, code_digest
from .replies import result_in
from .unpickling import only_plain_values, words_in

_CONNECT_SECONDS = 10
_POLL_SECONDS = 2
_RESULT_SECONDS = 60
_RETRIES = 2
_TIMEOUTS = (TimeoutError, asyncio.TimeoutError)
_Key = TypeVar("_Key")
_Result = TypeVar("_Result")


@contextmanager
def connect(address: str, project: Project, machine_name: str | None) -> Iterator["Cluster"]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")
    with only_plain_values(), _client_of(address) as client:
        cluster = Cluster(client, project, machine_name)
        plugin_name = f"opwatch-{secrets.token_hex(4)}"
        client.register_plugin(tasks.OfferHardware(), name=plugin_name)
        try:
            yield cluster
        finally:
            with suppress(OSError):
                if client.status == "running":
                    client.unregister_worker_plugin(plugin_name)


def _client_of(address: str) -> Client:
    try:
        return Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise OpwatchError(f"Can't reach a Dask scheduler at {address}: {one_line(str(error))}") from error


class Cluster:
    def __init__(self, client: Client, project: Project, machine_name: str | None) -> None:
        self._client = client
        self._worker_wait = project.settings.worker_wait
        self.hardware = _choose_hardware(self._hardware_of_workers(), project, machine_name)
        self._resource = tasks.resource_name(self.hardware)
        self._scheduler_clock_offset = client.run_on_scheduler(time.time) - time.monotonic()
        self._project = PackedProject.of(project)

    def worker_count(self) -> int:
        return sum(self._resource in worker["resources"] for worker in self._workers().values())

    def run(self, jobs: Mapping[_Key, Job[_Result]]) -> Iterator[tuple[_Key, _Result | None]]:
        """Yields each result as it comes, or raises a job's error. None means that the job's deadline had passed."""
        waiting, running = deque(jobs), dict[Future, _Key]()
        last_had_worker = time.monotonic()
        try:
            while waiting or running:
                # Dask balances by threads, not resources, so it would queue jobs on a busy worker beside an idle one.
                while waiting and len(running) < max(self.worker_count(), 1):
                    key = waiting.popleft()
                    running[self._submit(jobs[key])] = key
                with suppress(*_TIMEOUTS):
                    wait(list(running), timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED")
                for future in [future for future in running if future.done()]:
                    # The result may be lost with its worker, and Dask then runs the job again.
                    with suppress(*_TIMEOUTS):
                        result = _result_of(future)
                        yield running.pop(future), result
                if self.worker_count():
                    last_had_worker = time.monotonic()
                elif running and time.monotonic() - last_had_worker > self._worker_wait:
                    raise OpwatchError(f"No worker of this hardware has been there for {self._worker_wait:g} s.")
        finally:
            with suppress(OSError):
                self._client.cancel(list(running))

    def _submit(self, job: Job[Any]) -> Future:
        # The files travel inside the job. As separate data, they would draw every job to the worker that has them.
        return self._client.submit(
            tasks.run_job,
            replace(job, deadline=job.deadline + self._scheduler_clock_offset) if job.deadline < math.inf else job,
            self._project,
            key=f"opwatch_{job.name}-{secrets.token_hex(16)}",
            resources={self._resource: 1},
            retries=_RETRIES,
        )

    def _workers(self) -> dict[str, Any]:
        if self._client.status != "running":
            raise OpwatchError("The connection to the Dask scheduler is lost. What was finished is stored.")
        return dict(self._client.scheduler_info(n_workers=-1)["workers"])

    def _hardware_of_workers(self) -> list[Hardware]:
        if not self._workers():
            say(f"Waiting up to {self._worker_wait:g} s for a worker")
            try:
                self._client.wait_for_workers(1, self._worker_wait)
            except _TIMEOUTS:
                raise OpwatchError(f"No worker joined the cluster within {self._worker_wait:g} s.") from None
        try:
            described = self._client.run(tasks.describe_worker)
            self._client.run_on_scheduler(code_digest)
        except Exception as error:
            raise OpwatchError(f"The scheduler and every worker need opwatch: {one_line(words_in(error))}") from error
        if others := [address for address, (_, digest) in described.items() if digest != code_digest()]:
            raise OpwatchError(f"The worker {others[0]} has another version of opwatch. Install this one there.")
        hosts = [worker["host"] for worker in self._workers().values()]
        if len(set(hosts)) < len(hosts):
            say("Some workers share a machine, and will disturb each other's timings. Start one on each.")
        found = [Hardware(**hardware) for hardware, _ in described.values()]
        # The name becomes that of a folder of results.
        if odd := [one.name for one in found if re.search(r"[/\\]", one.name)]:
            raise OpwatchError(f"A worker calls its hardware '{one_line(odd[0])}', which can't be a folder's name.")
        return found


def _result_of(future: Future) -> Any:
    try:
        sent = future.result(timeout=_RESULT_SECONDS)
    except _TIMEOUTS:
        raise
    except CancelledError as error:
        raise OpwatchError(f"The Dask scheduler dropped a job: {one_line(str(error))}") from error
    except Exception as error:
        if "KilledWorker" in words_in(error):
            raise OpwatchError("A job was given up, because each worker that took it has died.") from error
        raise OpwatchError(f"A job failed on the cluster: {one_line(words_in(error))}") from error
    if sent is None:
        return None
    if not isinstance(sent, tuple) or len(sent) != 2:
        raise OpwatchError(f"A job failed on the cluster: it sent {one_line(str(sent))}, which is no reply.")
    return result_in(sent[1], one_line(str(sent[0])))


def _choose_hardware(workers: Sequence[Hardware], project: Project, wanted: str | None) -> Hardware:
    """Prefer the kind that has the most stored results, so that its series continue, and then the most common."""
    kinds = {hardware.name: hardware for hardware in workers}
    counts = Counter(hardware.name for hardware in workers)
    if wanted and wanted not in kinds:
        raise OpwatchError(f"No worker is a '{wanted}': there are {', '.join(kinds)}.{did_you_mean(wanted, kinds)}")
    name = wanted or max(
        sorted(kinds), key=lambda one: (len(list(result_files(project.results_dir / one))), counts[one])
    )
    others = ", ".join(kind for kind in kinds if kind != name)
    say(f"Using {counted(counts[name], 'worker')} of {name}" + (f"; --machine picks {others}" if others else ""))
    return kinds[name]
