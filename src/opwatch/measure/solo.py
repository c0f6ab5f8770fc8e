"""Measures one build alone, for a point in its series or a row of a table.

The number of rounds is known from the start, so this needs none of the paired schedule's stages.
"""

import platform
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..builds.build import Build
from ..contract.facts import Device
from ..contract.messages import Status
from ..gpu.watch import watch_of
from ..model.case import Case
from ..model.gpu import GpuConditions
from ..model.measurement import CaseFailed, Failure, Measurement, RunContext
from ..model.sampling import FOR_A_SERIES, Sampling
from ..system.console import progress
from ..system.hardware import cpus_for_lanes, cuda_toolkit
from ..system.nvml import gpus
from ..system.saving_pace import SavingPace
from .client import Worker
from .lanes import fits_in_lane, in_lanes
from .options import WorkerOptions

# Cases are measured in groups of this size, one round of each in turn. That spreads a case's rounds
# over time, so that a slow moment of the machine spoils at most one of them.
# Each round of a group starts a process, which on a GPU takes seconds.
_GROUP_SIZES = {Device.CPU: 12, Device.CUDA: 96}
# A save costs nearly as much as a quick case's round, so cases that finish close together are saved together.
_SECONDS_BETWEEN_SAVES = 0.25
# Fewer cases than this do not pay for another import of the framework.
_CASES_FOR_A_LANE = 24
_NEEDS_PROFILER = Failure(
    Status.SKIPPED,
    "it waits for the device, so only a profiler can time its kernels alone. Add cupti-python to matrix.req",
)


def run_context(packages: dict[str, str]) -> RunContext:
    driver = next((gpu.driver for gpu in gpus()), None)
    toolkit = cuda_toolkit() if driver else None
    return RunContext(packages=packages, platform=platform.platform(), gpu_driver=driver, cuda_toolkit=toolkit)


def measure_alone(
    build: Build, cases: Sequence[Case], options: WorkerOptions, sampling: Sampling = FOR_A_SERIES
) -> Iterator[list[Measurement]]:
    """Yields cases as they finish. A case that fails gets no more rounds."""
    if sampling.independent_rounds:
        # Each interpreter takes all of a benchmark's samples, and not one round's share of them.
        options = replace(options, attributes={**options.attributes, "rounds": 1})
    fitting = [case for case in cases if sampling.in_lanes and fits_in_lane(case, build)]
    if len(cpus := cpus_for_lanes()[: len(fitting) // _CASES_FOR_A_LANE] if fitting else []) > 1:
        yield from _in_lanes(build, fitting, options, sampling, cpus)
        cases = [case for case in cases if not fits_in_lane(case, build)]
        if not cases:
            return
    with Worker(build, options) as worker:
        yield from _measure_in(worker, run_context(worker.packages()), cases, options, sampling)


def _in_lanes(
    build: Build, cases: Sequence[Case], options: WorkerOptions, sampling: Sampling, cpus: Sequence[int]
) -> Iterator[list[Measurement]]:
    def measure(worker: Worker, groups: Iterator[Sequence[Case]], _cpu: int) -> Iterator[list[Measurement]]:
        context = run_context(worker.packages())
        for group in groups:
            yield from _measure_in(worker, context, group, options, sampling)

    unsaved, pace = list[Measurement](), SavingPace()
    try:
        with closing(in_lanes(cpus, partial(Worker, build, options), _groups(cases), measure)) as batches:
            for batch in batches:
                unsaved += batch
                if pace.is_due():
                    finished, unsaved = unsaved, []
                    with pace.saving():
                        yield finished
    finally:
        # After an error or Ctrl-C too, the caller gets to save what has been measured.
        if unsaved:
            yield unsaved


def _measure_in(
    worker: Worker, context: RunContext, cases: Sequence[Case], options: WorkerOptions, sampling: Sampling
) -> Iterator[list[Measurement]]:
    if sampling.checks_only:
        for case in sorted(cases, key=lambda case: case.device):
            yield [Measurement(case, failure=worker.try_case(case), context=context)]
        return
    with ExitStack() as stack:
        next_yield = 0.0
        rounds = {case: _round_numbers(case, options, sampling) for case in cases}
        total = sum(map(len, rounds.values()))
        bar = stack.enter_context(progress(total, worker.build.label)) if sampling.shows_rounds else None
        so_far = {case: Measurement(case) for case in cases}
        for position, group in _in_order(worker, rounds, sampling):
            finished: list[Measurement] = []
            for case in (case for case in group if not so_far[case].failure):
                measured, seen = _add_round(worker, so_far[case], sampling, is_last=rounds[case][position] == 1)
                if seen:
                    context = context.model_copy(update={"gpu_conditions": seen.joined(context.gpu_conditions)})
                if measured.gpu_effort and measured.gpu_effort.includes_gaps and not sampling.allows_launch_gaps:
                    measured = Measurement(case, failure=_NEEDS_PROFILER)
                so_far[case] = replace(measured, context=context)
                if bar is not None:
                    bar.update()
                if measured.failure or position == len(rounds[case]) - 1:
                    finished.append(so_far[case])
                if finished and time.monotonic() > next_yield:
                    yield finished
                    finished, next_yield = [], time.monotonic() + _SECONDS_BETWEEN_SAVES
            if finished:
                yield finished


def _round_numbers(case: Case, options: WorkerOptions, sampling: Sampling) -> list[int]:
    count = case.metric.rounds or 1
    if case.benchmark.rounds is not None:
        count = options.attributes.get("rounds") or case.benchmark.rounds
    numbers = range(sampling.independent_rounds or count, 0, -1)
    return [number for number in numbers if sampling.only_rounds is None or number in sampling.only_rounds]


def _in_order(
    worker: Worker, rounds: Mapping[Case, Sequence[int]], sampling: Sampling
) -> Iterator[tuple[int, list[Case]]]:
    """Each group of cases once for every position in their rounds, with the worker ready to start a new process."""
    groups, positions = list(_groups(list(rounds))), range(max(map(len, rounds.values()), default=0))
    order = [(position, group) for group in groups for position in positions]
    if sampling.independent_rounds:
        # An interpreter is slow to start, so each serves one round of every group.
        order.sort(key=lambda step: step[0])
    for position, group in order:
        if sampling.independent_rounds and position and group is groups[0]:
            worker.stop()
        worker.end_child()
        yield position, [case for case in group if position < len(rounds[case])]


def _groups(cases: Sequence[Case]) -> Iterator[Sequence[Case]]:
    for device, size in _GROUP_SIZES.items():
        own = [case for case in cases if case.device == device]
        yield from (own[start : start + size] for start in range(0, len(own), size))


def _add_round(
    worker: Worker, before: Measurement, sampling: Sampling, is_last: bool
) -> tuple[Measurement, GpuConditions | None]:
    started, case, conditions = time.monotonic(), before.case, None
    try:
        worker.open(case)
        if worker.gpu and case.is_timing:
            result, conditions = watch_of([worker.gpu]).undisturbed(worker.run, own_processes=1)
        else:
            result = worker.run()
        gpu_effort = worker.gpu_effort() if case.times_device else None
        profile = _profile(worker) if sampling.profiles and is_last else before.profile
        counts_bytes = sampling.counts_bytes and is_last and case.is_timing and case.operator
        bytes_moved = worker.bytes_moved() if counts_bytes else None
        worker.close_case()
    except CaseFailed as error:
        if error.deserves_retry:
            return _add_round(worker, before, sampling, is_last)
        after = replace(before, failure=error.failure)
    else:
        # A metric that has rounds gives one sample in each process.
        samples, calls = ((result.value,), 1) if case.metric.rounds else (result.samples, result.calls_in_sample)
        after = replace(
            before,
            samples=before.samples + samples,
            calls_in_sample=calls,
            round_medians=before.round_medians + ((statistics.median(samples),) if case.is_timing and samples else ()),
            value=result.value,
            profile=profile,
            output=worker.output,
            gpu_effort=gpu_effort,
            bytes_moved=bytes_moved,
        )
    return replace(after, seconds_spent=before.seconds_spent + time.monotonic() - started), conditions


def _profile(worker: Worker) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "profile")
        worker.profile(str(path))
        return path.read_bytes()
