"""Time of the first forward call in a new process, which includes any planning and kernel compilation."""

from .._harness import STANDARD, Case, Metric, PreparedCase
from .._harness.declaration import Declaration
from .._harness.metric import ONE_SHOT_FACTOR


def _first_standard_case(operator: type[Declaration], cases: list[Case]) -> list[Case]:
    """Select the first standard case, with each library on and off. Only one, as each sample needs a process."""
    standard = [case for case in cases if case.tier == STANDARD and operator.plans]
    return [case for case in standard if case.work == standard[0].work and case.layout == "contiguous"]


def _seconds(case: PreparedCase, direction: str) -> float:
    # Not `case.call`, whose check would warm the operator up.
    with case.framework.without_disk_caches():
        start = case.clock.read()
        returned = case.workload.forward()
        seconds = case.clock.read() - start
    case.check_first_call(returned)
    return seconds


FIRST_CALL = Metric(
    name="first_call",
    unit="seconds",
    asv_method="track_first_call",
    passes=("forward",),
    select_cases=_first_standard_case,
    measure=_seconds,
    least_factor=ONE_SHOT_FACTOR,
    rounds=5,
    cost_ms=1500,
)
