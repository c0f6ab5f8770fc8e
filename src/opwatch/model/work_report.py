"""What a report says of a user's own work, besides its time."""

from pydantic import Field

from ..contract.facts import Pass
from ..contract.own_work import State
from .base import Record
from .verdict import Verdict

# The metric of the row that a report gets if the sides compute different results.
RESULT_METRIC = "result"


class ResultCheck(Record):
    """How the results of the two sides compare. There is no reference."""

    compared: int = 0
    # Among the results that agree, as a share of each one's largest value.
    largest_difference: float = 0.0
    differences: tuple[str, ...] = ()
    # The results that differ between two runs of the base, and so say nothing.
    unrepeatable: tuple[str, ...] = ()


class WorkFacts(Record):
    title: str
    is_whole_script: bool
    is_suite: bool = False
    results: ResultCheck = ResultCheck()
    # On the base and on the head, from one run each.
    import_seconds: tuple[float, float] | None = None
    restored: tuple[str, ...] = ()
    state: State | None = None
    cycle: int = 1
    # On the side that made fewer. A cost that only later calls pay is not seen.
    calls_watched: int | None = None
    # Signs that the sides do different work, so that equal times would prove nothing.
    doubts: tuple[str, ...] = ()


class OperatorChange(Record):
    name: str
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[str, ...]
    pass_: Pass = Field(validation_alias="pass", serialization_alias="pass")
    # On the head, or on the base if only that dispatches it.
    calls: int
    base_calls: int
    head_calls: int
    added_seconds: float
    verdict: Verdict
    # These are for one call.
    base_seconds: float | None = None
    head_seconds: float | None = None
    interval: tuple[float, float] | None = None
    factor: float
    reason: str | None = None


class OperatorShares(Record):
    """How much of the function its replayed operators account for."""

    # Their time over the function's, on the base and on the head.
    replayed_share: tuple[float, float]
    # Their added time over the function's. None if the function has not changed.
    explained_share: float | None
    added_seconds: float
    left_out: dict[str, str]
