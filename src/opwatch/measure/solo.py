"""Measures one build alone, for a point in its series."""

import platform
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..builds.build import Build
from ..model.case import Case
from ..model.measurement import Failure, Measurement, RunContext, Status
from ..system.errors import BuildError
from ..system.hardware import gpus
from .client import CaseFailed, Worker
from .options import WorkerOptions

# Cases are measured in groups of this size, one round of each in turn. That spreads a case's rounds
# over time, so that a slow moment of the machine spoils at most one of them.
_GROUP_SIZE = 12
# A save costs nearly as much as a quick case's round, so cases that finish close together are saved together.
_SECONDS_BETWEEN_SAVES = 0.25


def run_context(packages: dict[str, str]) -> RunContext:
    driver = next((gpu.driver for gpu in gpus()), None)
    return RunContext(packages=packages, platform=platform.platform(), gpu_driver=driver)


def measure_alone(
    build: Callable[[], Build],
    cases: Sequence[Case],
    options: WorkerOptions,
    only_rounds: Collection[int] | None = None,
    profile: bool = False,
) -> Iterator[list[Measurement]]:
    """Yields cases as they finish, or all of them at once if the build fails.

    `only_rounds` is for asv's --interleave-rounds. As in asv, rounds are numbered downwards, and the last is 1.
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
        for start in range(0, len(cases), _GROUP_SIZE):
            rounds_left = {case: round_numbers(case) for case in cases[start : start + _GROUP_SIZE]}
            so_far = {case: Measurement(case, context=context) for case in rounds_left}
            while rounds_left := {case: numbers for case, numbers in rounds_left.items() if numbers}:
                worker.end_child()
                finished: list[Measurement] = []
                for case, numbers in rounds_left.items():
                    so_far[case] = _add_round(worker, so_far[case], with_profile=profile and numbers[0] == 1)
                    failure = so_far[case].failure
                    del numbers[: len(numbers) if failure else 1]
                    finished += [] if numbers else [so_far[case]]
                    if finished and time.monotonic() > next_yield:
                        yield finished
                        finished, next_yield = [], time.monotonic() + _SECONDS_BETWEEN_SAVES
                if finished:
                    yield finished


def _add_round(worker: Worker, before: Measurement, with_profile: bool) -> Measurement:
    started, case = time.monotonic(), before.case
    try:
        worker.open(case)
        result = worker.run()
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
        )
    return replace(after, seconds_spent=before.seconds_spent + time.monotonic() - started)


def _profile(worker: Worker) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "profile")
        worker.profile(str(path))
        return path.read_bytes()
