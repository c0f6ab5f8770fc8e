"""Runs a user's own work once, untimed: to see that it runs and what it computes, or to record its operators."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from ..builds.build import Build
from ..model.case import Benchmark, Case, Metric
from ..model.own_work import Recording, SavedResult, Trial
from ..project.work_suites import INSPECTIONS, MODULE
from ..stats.results import Result
from .client import Worker
from .options import WorkerOptions

# Recording slows every operator, and then replays each once.
_RECORDING_SLOWDOWN = 10


def try_work(build: Build, options: WorkerOptions, timeout: float, deadline: float) -> tuple[Trial, dict[str, Result]]:
    """Raises CaseFailed or OutOfTime."""
    with _opened(build, options, "trial", timeout, deadline) as worker:
        # It answers None between long calls, so that each of them has the whole time limit.
        while (facts := worker.run().value) is None:
            pass
        trial = Trial.model_validate(facts)
        # The files go with the worker.
        return trial, {one.label: _load(one) for one in trial.results}


def record_work(builds: Sequence[Build], options: WorkerOptions, timeout: float, deadline: float) -> list[Recording]:
    """In all the builds at once. Raises CaseFailed or OutOfTime."""
    with ExitStack() as stack:
        opened = (_opened(build, options, "recording", _RECORDING_SLOWDOWN * timeout, deadline) for build in builds)
        workers = list(map(stack.enter_context, opened))
        for worker in workers:
            worker.start_running()
        return [Recording.model_validate(worker.finish_running().value) for worker in workers]


@contextmanager
def _opened(build: Build, options: WorkerOptions, what: str, timeout: float, deadline: float) -> Iterator[Worker]:
    name = f"{MODULE}.Inspect.track_{what}"
    case = Case(name, Benchmark(name, type="track"), Metric(what), timeout=timeout)
    options = replace(options, benchmark_dir=options.benchmark_dir.with_name(INSPECTIONS))
    # The order of a set must not make the results differ.
    with Worker(build.with_variables(PYTHONHASHSEED="0"), options) as worker:
        worker.deadline = deadline
        worker.open(case)
        yield worker


def _load(saved: SavedResult) -> Result:
    return Result(saved.dtype, np.load(saved.file) if saved.file else np.array(saved.number))
