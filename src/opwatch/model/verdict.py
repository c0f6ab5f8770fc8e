"""What a comparison concludes about one case."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from pydantic import Field, PositiveFloat

from ..contract.text_enum import TextEnum
from .case import CaseIdentity
from .explanation import FunctionTime
from .flame_graph import FlameGraph
from .gpu import GpuConditions, Throughput

# The confidence level of every reported interval.
LEVEL = 0.95
# The most that two parent processes are assumed to add to all the rounds that share them, as a log ratio.
PARENT_BIAS = 0.03
# Keeps an inferred ratio finite.
_LARGEST_SIZE = 50.0


class Side(IntEnum):
    """Also the index into any pair of values, one for each side."""

    BASE = 0
    HEAD = 1

    @property
    def other(self) -> "Side":
        return Side(1 - self)

    @property
    def label(self) -> str:
        return self.name.lower()


class Verdict(TextEnum):
    """Listed in the order that reports use, the worst first."""

    BROKEN = "broken"
    SLOWER = "slower"
    UNSURE = "unsure"
    FASTER = "faster"
    SAME = "same"
    SKIPPED = "skipped"

    @property
    def is_change(self) -> bool:
        return self in (Verdict.BROKEN, Verdict.SLOWER, Verdict.FASTER)


class Basis(TextEnum):
    """What a verdict rests on."""

    MEASURED = "measured"
    # The case runs the same code on both sides, and one brief timing saw nothing suspicious.
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Estimate:
    """A ratio of head over base, with its confidence interval."""

    ratio: float
    low: float
    high: float

    def change(self, factor: float) -> Verdict | None:
        """The one rule for what counts as a change: the ratio is past the factor, and the interval excludes 1.

        `slower` stands for any increase here, also where more is better.
        """
        if self.low > 1 and self.ratio > factor:
            return Verdict.SLOWER
        return Verdict.FASTER if self.high < 1 and self.ratio < 1 / factor else None


class Undecided(NamedTuple):
    """A case's comparison between two commits that has no verdict."""

    base: str
    head: str
    name: str
    # Whether it has ruled out a large change.
    is_small: bool = False


class Outcome(CaseIdentity):
    """A case's verdict, with its numbers. Searches, reports and stored files all use this form."""

    verdict: Verdict
    basis: Basis = Basis.MEASURED
    ratio: PositiveFloat | None = None
    interval: tuple[PositiveFloat, PositiveFloat] | None = None
    # Why it is broken, skipped or unsure.
    reason: str | None = None
    base_value: float | None = None
    # For a case that is not a timing, this is the value as measured. It is given even where there is no ratio.
    head_value: float | None = None
    unit: str
    higher_is_better: bool = False
    version: str
    # The functions that account for most of the change. Only the largest changes are profiled.
    profile: tuple[FunctionTime, ...] = Field(default=(), exclude_if=lambda profile: not profile)
    flame_graph: FlameGraph = Field(default=(), exclude_if=lambda graph: not graph)
    factor: PositiveFloat
    rounds: int = 0
    # Whether this case keeps the run from passing, although it is neither slower nor broken.
    incomplete: bool = False
    # In a history: what else differed between the two sides, such as "numpy 1.26.4 to 2.1.3".
    also_changed: tuple[str, ...] = Field(default=(), exclude_if=lambda changes: not changes)
    # Whether it was skipped because the GPU was unusable or disturbed.
    machine_fault: bool = Field(default=False, exclude_if=lambda is_so: not is_so)
    gpu_conditions: GpuConditions | None = Field(default=None, exclude_if=lambda found: found is None)
    # The rest is for `gpu_time`: the head's rates, and the sides whose time has gaps between launches in it.
    throughput: Throughput | None = Field(default=None, exclude_if=lambda found: found is None)
    includes_launch_gaps: tuple[str, ...] = Field(default=(), exclude_if=lambda sides: not sides)

    @property
    def size(self) -> float:
        """The log of the ratio, signed so that worse is positive. It is infinite for a change that has no ratio."""
        if self.basis == Basis.UNCHANGED:
            return 0.0
        if self.ratio is None and self.verdict.is_change:
            return -math.inf if self.verdict == Verdict.FASTER else math.inf
        return math.log(self.ratio or 1) * self._direction

    def with_size(self, size: float) -> "Outcome":
        """An undecided outcome of the same case, for a change that was inferred and not measured."""
        ratio = math.exp(self._direction * max(-_LARGEST_SIZE, min(size, _LARGEST_SIZE)))
        inferred = {"verdict": Verdict.UNSURE, "basis": Basis.MEASURED, "ratio": ratio, "interval": None}
        return self.model_copy(update=inferred)

    @property
    def _direction(self) -> int:
        """1 if a larger ratio is worse."""
        return -1 if self.higher_is_better != ((self.base_value or 0) < 0) else 1

    def is_past_factor(self, margins: float = 1) -> bool:
        """Whether the ratio is further from 1, in either direction, than this many times the factor's margin."""
        return abs(self.size) > margins * math.log(self.factor)
