"""What is known about a GPU while it is timed, and how fast it works."""

from collections.abc import Iterable
from functools import reduce

from ..contract.messages import GpuEffort
from .base import Record


class GpuConditions(Record):
    """The state of the device during the rounds that were kept. None stands for what the driver does not tell."""

    # The lowest and the highest reading.
    sm_mhz: tuple[int, int] | None = None
    memory_mhz: tuple[int, int] | None = None
    # Every reason for throttling that was seen, in discarded rounds too.
    throttling: tuple[str, ...] | None = ()
    # The most other processes that had the device open.
    other_processes: int | None = 0
    discarded_rounds: int = 0

    def joined(self, other: "GpuConditions | None") -> "GpuConditions":
        if other is None:
            return self
        reasons = tuple(sorted({*(self.throttling or ()), *(other.throttling or ())}))
        most = max(self.other_processes or 0, other.other_processes or 0)
        return GpuConditions(
            sm_mhz=span([*(self.sm_mhz or ()), *(other.sm_mhz or ())]),
            memory_mhz=span([*(self.memory_mhz or ()), *(other.memory_mhz or ())]),
            throttling=reasons or (None if None in (self.throttling, other.throttling) else ()),
            other_processes=most or (None if None in (self.other_processes, other.other_processes) else 0),
            discarded_rounds=self.discarded_rounds + other.discarded_rounds,
        )


def all_joined(conditions: Iterable[GpuConditions | None]) -> GpuConditions | None:
    known = [one for one in conditions if one]
    return reduce(GpuConditions.joined, known) if known else None


def span(readings: Iterable[int | None]) -> tuple[int, int] | None:
    known = [one for one in readings if one is not None]
    return (min(known), max(known)) if known else None


class Throughput(Record):
    """How fast a `gpu_time` case works. An operator that counts its arithmetic has both rates."""

    gb_per_s: float
    peak_gb_per_s: float
    flop_per_s: float | None = None
    peak_flop_per_s: float | None = None
    # Of the peak that it comes nearer to.
    share_of_peak: float

    @classmethod
    def of(cls, effort: GpuEffort, seconds: float) -> "Throughput | None":
        if effort.bytes is None or effort.peak_bytes is None:
            return None
        flop_per_s = effort.flops / seconds if effort.flops and effort.peak_flops else None
        arithmetic_share = flop_per_s / effort.peak_flops if flop_per_s and effort.peak_flops else 0.0
        return cls(
            gb_per_s=effort.bytes / seconds / 1e9,
            peak_gb_per_s=effort.peak_bytes / 1e9,
            flop_per_s=flop_per_s,
            peak_flop_per_s=effort.peak_flops if flop_per_s else None,
            share_of_peak=max(effort.bytes / seconds / effort.peak_bytes, arithmetic_share),
        )
