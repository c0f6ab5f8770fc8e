"""Fills a table: checks every entry, and then compares each with its baseline, as `compare` would."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from ..model.comparison import Finding, Plan
from ..model.measurement import Failure, Measurement
from ..model.table import Entry, Group, Interval, Timing
from ..model.verdict import LEVEL, Side
from ..stats.estimators import estimate

# An entry that has no rival gets its interval from this many rounds.
ROUNDS_ALONE = 5
OnFinding = Callable[[Entry, Finding], None]


class Bench(Protocol):
    """Where the entries run: in a lab's workers, or in this process."""

    def now(self) -> float:
        """The time, on the clock that deadlines use."""

    def check(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, Failure | None]]: ...

    def compare(self, entries: Sequence[Entry], plan: Plan, on_finding: OnFinding) -> None:
        """Compare each with its `baseline`."""

    def time_alone(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, Measurement]]: ...


def fill(
    groups: Sequence[Group], bench: Bench, plan: Plan, on_known: Callable[[Entry], None], needs_rival: bool = False
) -> None:
    """`on_known` gets each entry as soon as it has a time or a failure, and again if it turns out wrong later.

    With `needs_rival`, an entry whose rivals were all skipped is not timed. After an interrupt, the entries keep what
    was known.
    """
    group_of = {entry: group for group in groups for entry in group}
    told: set[tuple[Entry, bool]] = set()

    def update(group: Group) -> None:
        _derive_timings(group)
        for entry in group:
            if (entry.failure or entry.timing) and (news := (entry, entry.failure is None)) not in told:
                told.add(news)
                on_known(entry)

    def on_finding(entry: Entry, finding: Finding) -> None:
        _record(entry, finding)
        update(group_of[entry])

    for entry, failure in bench.check(list(group_of)):
        entry.failure = failure
        update(group_of[entry])
    # A baseline that fails while it is timed leaves its entries to another.
    while waiting := [entry for group in groups for entry in _choose_baselines(group)]:
        # An entry may be called faster as well as slower.
        bench.compare(waiting, plan.share(1 / 2), on_finding)
    alone = [running[0] for group in groups if len(running := _running(group)) == 1 and not running[0].timing]
    alone = [one for one in alone if not needs_rival or any(_has_failed(other) for other in group_of[one])]
    for entry, measured in bench.time_alone(alone) if alone and bench.now() < plan.deadline else ():
        entry.failure, entry.round_seconds = measured.failure, list(measured.round_medians)
        entry.gpu_effort = measured.gpu_effort
        entry.gpu_conditions = measured.context.gpu_conditions if measured.context else None
        update(group_of[entry])


def _running(group: Group) -> list[Entry]:
    return [entry for entry in group if entry.failure is None]


def _has_failed(entry: Entry) -> bool:
    return entry.failure is not None and entry.failure.leaves_gap


def _choose_baselines(group: Group) -> list[Entry]:
    """Each entry's baseline is the most similar one above it. Returns those that have yet to be compared with it."""
    running = _running(group)
    for position, entry in enumerate(running):
        baseline = min(running[:position], key=entry.differences, default=None)
        if baseline is not entry.baseline:
            entry.baseline, entry.finding = baseline, None
    _derive_timings(group)
    return [entry for entry in running if entry.baseline and entry.finding is None]


def _record(entry: Entry, finding: Finding) -> None:
    baseline = entry.baseline
    assert baseline is not None
    if finding.failure:
        (baseline if finding.failed_side == Side.BASE else entry).failure = finding.failure
        return
    entry.finding, entry.gpu_conditions = finding, finding.gpu_conditions
    baseline.round_seconds += finding.base_values
    if finding.gpu_effort:
        baseline.gpu_effort, entry.gpu_effort = finding.gpu_effort


def _derive_timings(group: Group) -> None:
    """Each time is its baseline's multiplied by the ratio, so that the times in a group agree with the ratios."""
    for entry in group:
        entry.timing = None
        baseline, finding = entry.baseline, entry.finding
        if entry.failure:
            continue
        if baseline is None and entry.round_seconds:
            entry.timing = _own_timing(entry.round_seconds)
        elif baseline and baseline.timing and finding and (found := finding.estimate):
            known = baseline.timing.seconds_interval
            interval: Interval | None = (known[0] * found.low, known[1] * found.high) if known else None
            seconds, ends = baseline.timing.seconds * found.ratio, (found.low, found.high)
            entry.timing = Timing(seconds, interval, found.ratio, ends, finding.verdict, baseline.name)


def _own_timing(round_seconds: Sequence[float]) -> Timing:
    if len(round_seconds) == 1:
        return Timing(round_seconds[0])
    found = estimate([math.log(seconds) for seconds in round_seconds], 1 - LEVEL)
    return Timing(found.ratio, (found.low, found.high))
