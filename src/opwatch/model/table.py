"""A side-by-side table: different ways of computing the same thing, at the points of a grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..contract.facts import Device
from ..contract.messages import GpuEffort, Status
from .case import Case
from .comparison import Finding
from .gpu import GpuConditions
from .measurement import Failure
from .verdict import Verdict

Interval = tuple[float, float]


class Axes(NamedTuple):
    """What can differ between entries, from the largest kind of difference to the smallest."""

    framework: str
    device: Device
    implementation: str | None
    layout: str | None
    library_off: str | None


@dataclass(frozen=True)
class Timing:
    """The time of one call. Only one that was compared with a baseline has a verdict."""

    seconds: float
    seconds_interval: Interval | None = None
    ratio: float | None = None
    interval: Interval | None = None
    verdict: Verdict | None = None
    # The name of the baseline.
    against: str | None = None


@dataclass(eq=False)
class Entry:
    """One way of computing something, with all that is known of it so far."""

    # It names the side that runs it.
    framework: str
    case: Case
    # What the table calls it.
    name: str
    failure: Failure | None = None
    # The entry that this one is compared with. The first of a group that runs has none.
    baseline: "Entry | None" = None
    # This entry as the head, and its baseline as the base.
    finding: Finding | None = None
    # Its seconds in each round in which it was the base, or alone.
    round_seconds: list[float] = field(default_factory=list)
    timing: Timing | None = None
    gpu_conditions: GpuConditions | None = None
    # Given for `gpu_time`.
    gpu_effort: GpuEffort | None = None

    @property
    def seconds(self) -> float | None:
        return self.timing.seconds if self.timing else None

    @property
    def reason(self) -> str | None:
        """Why it has no time, or no verdict."""
        return self.failure.reason if self.failure else self.finding.reason if self.finding else None

    @property
    def axes(self) -> Axes:
        facts = self.case.facts
        return Axes(self.framework, facts.device, self.case.implementation, facts.layout, facts.library_off)

    def differences(self, other: "Entry") -> list[bool]:
        """Whether each axis differs. Sorting by this list puts the most similar entry first."""
        return [ours != theirs for ours, theirs in zip(self.axes, other.axes, strict=True)]


# The entries that compute the same thing, the plainest first.
Group = list[Entry]


@dataclass(frozen=True)
class Row:
    """One implementation at one point, as reports show it."""

    point: Mapping[str, Any]
    implementation: str
    status: Status
    reason: str | None = None
    time: Timing | None = None
    gpu_time: Timing | None = None
    # What one call moves and computes.
    bytes: float | None = None
    flops: float | None = None
    peak_bytes: int | None = None
    remark: str = ""

    @classmethod
    def of(cls, entry: Entry, point: Mapping[str, Any], **others: Any) -> "Row":
        status = entry.failure.status if entry.failure else Status.MEASURED if entry.timing else Status.SKIPPED
        reason = entry.reason or (None if entry.timing else "the run ended before it was timed")
        if entry.timing and entry.finding and not (entry.finding.ran_out_of_time or entry.finding.was_interrupted):
            # Its interval shows why it is unsure: it is noisy, or close to the factor.
            reason = None
        return cls(point, entry.name, status, reason, entry.timing, **others)

    @property
    def gb_per_s(self) -> float | None:
        return self._rate(self.bytes and self.bytes / 1e9)

    @property
    def flop_per_s(self) -> float | None:
        return self._rate(self.flops)

    def _rate(self, amount: float | None) -> float | None:
        timing = self.gpu_time or self.time
        return amount / timing.seconds if amount and timing else None


@dataclass(frozen=True)
class TableReport:
    title: str
    # Titles and values, such as the hardware.
    facts: Sequence[tuple[str, str]]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
