"""What the schedule needs from the two sides of a comparison: workers, or callables in this process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from ..contract.messages import GpuEffort
from ..model.case import Case
from ..model.footprint import CodeChange, Footprint
from ..model.gpu import GpuConditions
from ..model.measurement import Failure, RunContext
from ..model.suite import Suite
from ..model.verdict import Side


class SideFailed(Exception):
    def __init__(self, side: Side, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.side = side
        self.failure = failure


class NeedsAllCores(Exception):
    """The case works in several threads, so a round on a lane's single core would hide what they gain."""


@dataclass(frozen=True)
class RoundOptions:
    # The side that takes the first turn.
    first: Side
    # The CPU to pin both sides to.
    cpu: int | None
    # Turns continue until the log ratio has this standard error, or for this many seconds.
    target_error: float
    max_seconds: float
    times_base_alone: bool = False
    # The median log ratio of the case's earlier rounds, if it has had any.
    lean: float | None = None
    # Whether to find out what changed code the case runs. If it runs none, the round is brief.
    traces: bool = False
    # For calibration: how many times as long a busy wait makes each side's calls.
    slowdowns: tuple[float, float] | None = None
    is_in_lane: bool = False
    # The pair sets these two. This is what it has cost to start the parents, if they are new.
    parents_seconds: float = 0.0
    # Whether both sides may run a timing's setup at once, even though it gets processes of its own.
    sets_up_together: bool = False
    # Whether an operator is also timed with the page faults that it has in a new program, if its sides differ in those.
    times_page_faults: bool = True


@dataclass(frozen=True, eq=False)
class RoundRequest:
    cases: tuple[Case, Case]
    options: RoundOptions
    expected_seconds: float


@dataclass(frozen=True)
class RoundResult:
    # Of head over base.
    log_ratio: float
    # The standard error of the log ratio. A case that gives one value in each process has none.
    error: float | None
    base_value: float
    # Given for a case that is not a timing. Its `log_ratio` then comes from `stats.values.log_increase`.
    head_value: float | None = None
    # Given if the case was traced.
    footprint: Footprint | None = None
    # Given for a timing on a GPU, and the work for `gpu_time` only.
    gpu_conditions: GpuConditions | None = None
    gpu_effort: tuple[GpuEffort, GpuEffort] | None = None


# Takes a request, how its round ended, and the seconds that it took.
OnRound = Callable[[RoundRequest, RoundResult | SideFailed, float], None]


def attempt(
    measure: Callable[[tuple[Case, Case], RoundOptions], RoundResult], cases: tuple[Case, Case], options: RoundOptions
) -> RoundResult | SideFailed:
    try:
        return measure(cases, options)
    except SideFailed as error:
        return error


class ScheduledPair(Protocol):
    """Every tuple here has the base first."""

    def now(self) -> float:
        """The time, on the clock that deadlines use."""

    @property
    def code_change(self) -> CodeChange | None:
        """How the builds differ, once `describe` has compared their code."""

    def set_deadline(self, deadline: float) -> None:
        """After this time, the methods below raise OutOfTime."""

    def begin_rounds(self, first_cases: tuple[Case, Case], needs_new_parents: bool) -> bool:
        """The next round gets new children. Returns whether their parents are new too, and have had no round."""

    def try_head(self, case: Case) -> Failure | None:
        """Run a case once in the head alone. Returns why it gave no value, if it gave none."""

    def measure_round(self, cases: tuple[Case, Case], options: RoundOptions) -> RoundResult:
        """Raises SideFailed."""

    def choose_for_lanes(self, requests: Sequence[RoundRequest]) -> list[RoundRequest]:
        """The requests that would be done sooner if several ran at the same time, each on a core of its own."""

    def measure_in_lanes(self, requests: Sequence[RoundRequest], on_round: OnRound) -> None:
        """Give each request a round, with new parents. One that turns out to need all the cores gets none."""


class Pair(ScheduledPair, Protocol):
    """Two builds, which can also list their benchmarks."""

    @property
    def labels(self) -> tuple[str, str]: ...

    def describe(self, seconds_to_compare_code: float | None) -> tuple[Suite | Failure, Suite | Failure]:
        """It also sets `code_change`, unless it is given None."""

    def contexts(self) -> tuple[RunContext, RunContext]: ...
