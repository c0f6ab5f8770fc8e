"""How well a machine did at one factor, in comparisons whose right answer is known."""

from collections.abc import Iterable

from pydantic import computed_field

from .base import Record

_LEAST_FOUND_SHARE = 0.95
_MOST_UNSURE_SHARE = 0.03


def slowdown_to_inject(factor: float) -> float:
    """Just past the change that the verdict `same` rules out: 1.05 for a factor of 1.03."""
    return 1 + (factor - 1) * 5 / 3


class Calibration(Record):
    factor: float
    false_alarms: int
    # Slowdowns that were injected, and how many of them were found.
    injected: int
    found: int
    cases: int
    unsure: int
    # How long a comparison of identical code took.
    seconds: float

    @computed_field  # type: ignore[prop-decorator]
    @property
    def slowdown(self) -> float:
        return slowdown_to_inject(self.factor)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def holds(self) -> bool:
        finds_enough = self.found >= _LEAST_FOUND_SHARE * self.injected
        return not self.false_alarms and finds_enough and self.unsure <= _MOST_UNSURE_SHARE * self.cases


def smallest_that_holds(calibrations: Iterable[Calibration]) -> Calibration | None:
    return min((one for one in calibrations if one.holds), key=lambda one: one.factor, default=None)
