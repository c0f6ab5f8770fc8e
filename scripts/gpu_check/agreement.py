"""`gpu_time` is within 5% of the profiler's kernel time, for kernels of over 50 microseconds."""

import math
from typing import NamedTuple

from asv.util import pick_n

from opwatch.contract.facts import Tier
from opwatch.contract.messages import Status
from opwatch.measure.client import Worker
from opwatch.model.case import Case
from opwatch.model.measurement import CaseFailed, Failure
from opwatch.report.numbers import value_text

from .builds import build_of, cases_of
from .result import PartResult, table
from .running import FAILURE_HEADERS, failure_rows, measure_each, median_seconds

_LEAST_KERNEL_SECONDS = 50e-6
_TOLERANCE = 0.05


class _Times(NamedTuple):
    by_events: float
    by_profiler: float
    launches: float
    # Such a call has no time by events to judge.
    waits: bool

    @property
    def error(self) -> float:
        return self.by_events / self.by_profiler - 1


def check_agreement(framework: str, deadline: float, sample: int | None = None) -> PartResult:
    """With `sample`, only that many of the large cases, evenly spaced."""
    build = build_of(framework)
    cases = cases_of(build, lambda case: case.times_device and case.tier == Tier.STANDARD)
    largest: dict[str, Case] = {}
    for case in sorted(cases, key=lambda case: math.prod(case.shape)):
        largest |= {} if case.facts.library_off else {case.benchmark.name: case}
    chosen = list(largest.values())
    if sample:
        chosen = pick_n(sorted((case for case in chosen if case.facts.is_large), key=lambda case: case.name), sample)
    found = measure_each(build, chosen, deadline, _both_times)
    failures = {case.name: one for case, one in found.items() if isinstance(one, Failure)}
    timed = {case: one for case, one in found.items() if isinstance(one, _Times)}
    long = {case: one for case, one in timed.items() if one.by_profiler > _LEAST_KERNEL_SECONDS * one.launches}
    near = sum(abs(one.error) <= _TOLERANCE for one in long.values() if not one.waits)
    waiting = sum(one.waits for one in long.values())
    rows = [
        [
            *(value_text(seconds, "seconds") for seconds in (one.by_events, one.by_profiler)),
            f"{one.error:+.1%}" + " (waits for the device)" * one.waits,
            case.name,
        ]
        for case, one in sorted(long.items(), key=lambda item: -abs(item[1].error))
    ]
    tables = (
        table(["gpu_time", "profiler", "difference", "case"], rows),
        table(FAILURE_HEADERS, failure_rows(failures.items())),
    )
    return PartResult(
        holds=0 < near == len(long) - waiting and not failures,
        summary=(
            f"{near} of {len(long) - waiting} within 5%; {waiting} wait for the device and are not judged; "
            f"{len(timed) - len(long)} have shorter kernels; {len(failures)} were not measured"
        ),
        details="\n\n".join(filter(None, tables)),
    )


def _both_times(worker: Worker) -> _Times:
    seconds, listed = median_seconds(worker), worker.kernels()
    if listed.why_unlisted:
        raise CaseFailed(Failure(Status.SKIPPED, listed.why_unlisted))
    launches, by_profiler = (sum(one[column] for one in listed.kernels.values()) for column in (0, 1))
    return _Times(seconds, by_profiler, launches, worker.gpu_effort().is_profiled)
