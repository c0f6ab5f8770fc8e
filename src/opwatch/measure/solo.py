"""Measures one build alone, for a point in its series."""

import platform
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..builds.build import Build
from ..model.case import Case, Device
from ..model.gpu import GpuConditions
from ..model.measurement import Failure, Measurement, RunContext, Status
from ..system.errors import BuildError
from ..system.hardware import cuda_toolkit, gpus
from .client import CaseFailed, Worker
from .gpu_watch import watch_of
from .options import WorkerOptions

# Cases are measured in groups of this size, one round of each in turn. That spreads a case's rounds
# over time, so that a slow moment of the machine spoils at most one of them.
# Each round of a group starts a process, which on a GPU takes seconds.
_GROUP_SIZES = {Device.CPU: 12, Device.CUDA: 96}
# A save costs nearly as much as a quick case's round, so cases that finish close together are saved together.
_SECONDS_BETWEEN_SAVES = 0.25
_NEEDS_PROFILER = Failure(
    Status.SKIPPED,
    "it waits for the device, so only a profiler can time its kernels alone. Add cupti-python to matrix.req",
)


def run_context(packages: dict[str, str]) -> RunContext:
    driver = next((gpu.driver for gpu in gpus()), None)
    toolkit = cuda_toolkit() if driver else None
    return RunContext(packages=packages, platform=platform.platform(), gpu_driver=driver, cuda_toolkit=toolkit)


def measure_alone(
    build: Callable[[], Build],
    cases: Sequence[Case],
    options: WorkerOptions,
    only_rounds: Collection[int] | None = None,
    profile: bool = False,
    allows_launch_gaps: bool = False,
) -> Iterator[list[Measurement]]:
    """Yields cases as they finish, or all of them at once if the build fails.

    `only_rounds` is for asv's --interleave-rounds. As in asv, rounds are numbered downwards, and the last is 1.
    A GPU time that holds the gaps between launches is another quantity than the rest of its series, so it is skipped.
    """

    def round_numbers(case: Case) -> list[int]:
        count = case.metric.rounds or 1
        if case.benchmark.rounds is not None:
            count = options.attributes.get("rounds") or case.benchmark.rounds
        return [number for number in range(count, 0, -1) if only_rounds is None or number in only_rounds]

    try:
        built = build()
    except BuildError as error:
        yield [Measurement(case, failure=Failure(Status.UNBUILT, str(error))) for case in cases]
        return
    with Worker(built, options) as worker:
        context, next_yield = run_context(worker.packages()), 0.0
        for group in _groups(cases):
            rounds_left = {case: round_numbers(case) for case in group}
            so_far = {case: Measurement(case) for case in rounds_left}
            while rounds_left := {case: numbers for case, numbers in rounds_left.items() if numbers}:
                worker.end_child()
                finished: list[Measurement] = []
                for case, numbers in rounds_left.items():
                    so_far[case], seen = _add_round(worker, so_far[case], with_profile=profile and numbers[0] == 1)
                    if seen:
                        context = context.model_copy(update={"gpu_conditions": seen.joined(context.gpu_conditions)})
                    so_far[case] = replace(so_far[case], context=context)
                    if (work := so_far[case].gpu_work) and work.includes_gaps and not allows_launch_gaps:
                        so_far[case] = Measurement(case, failure=_NEEDS_PROFILER, context=context)
                    failure = so_far[case].failure
                    del numbers[: len(numbers) if failure else 1]
                    finished += [] if numbers else [so_far[case]]
                    if finished and time.monotonic() > next_yield:
                        yield finished
                        finished, next_yield = [], time.monotonic() + _SECONDS_BETWEEN_SAVES
                if finished:
                    yield finished


def _groups(cases: Sequence[Case]) -> Iterator[Sequence[Case]]:
    for device, size in _GROUP_SIZES.items():
        own = [case for case in cases if case.device == device]
        yield from (own[start : start + size] for start in range(0, len(own), size))


def _add_round(worker: Worker, before: Measurement, with_profile: bool) -> tuple[Measurement, GpuConditions | None]:
    started, case, conditions = time.monotonic(), before.case, None
    try:
        worker.open(case)
        if worker.gpu and case.is_timing:
            result, conditions = watch_of([worker.gpu]).undisturbed(worker.run, own_processes=1)
        else:
            result = worker.run()
        work = worker.gpu_work() if case.times_device else None
        profile = _profile(worker) if with_profile else before.profile
        worker.close_case()
    except CaseFailed as error:
        if error.deserves_retry:
            return _add_round(worker, before, with_profile)
        after = replace(before, failure=error.failure)
    else:
        # A metric that has rounds gives one sample in each process.
        samples, calls = ((result.value,), 1) if case.metric.rounds else (result.samples, result.calls_in_sample)
        after = replace(
            before,
            samples=before.samples + samples,
            calls_in_sample=calls,
            value=result.value,
            profile=profile,
            output=worker.output,
            gpu_work=work,
        )
    return replace(after, seconds_spent=before.seconds_spent + time.monotonic() - started), conditions


def _profile(worker: Worker) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "profile")
        worker.profile(str(path))
        return path.read_bytes()
