"""How cases are measured on one side alone. A comparison of two sides has a `Plan` instead."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Sampling:
    """The defaults give a point of a series: each case gets the rounds that its benchmark asks for."""

    # If given, each case gets this many rounds, and each round starts a new interpreter. Processes that are forked from
    # one interpreter share its memory layout, so only such rounds are independent enough for an interval.
    independent_rounds: int | None = None
    # Whether a case is only set up and checked, to find out if it can run. It then has a failure or nothing.
    checks_only: bool = False
    # For asv's --interleave-rounds: the rounds to take now. As in asv, they are numbered downwards, and the last is 1.
    only_rounds: Collection[int] | None = None
    # Whether to profile each case after its last round.
    profiles: bool = False
    # A GPU time that holds the gaps between launches is another quantity than the rest of a series, so by default
    # such a case is skipped.
    allows_launch_gaps: bool = False
    # Whether a progress bar counts the rounds. Without it, the caller can count the cases as they finish.
    shows_rounds: bool = False
    # Whether each core may measure other cases at once. They share the memory bus, so that is for points which are
    # also paired.
    in_lanes: bool = False
    # Whether an operator's timing also counts the bytes that a call moves.
    counts_bytes: bool = False


FOR_A_SERIES = Sampling()
FOR_TRACKING = Sampling(in_lanes=True, counts_bytes=True)
