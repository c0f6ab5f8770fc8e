"""The report of a comparison, as `compare --json` writes it."""

import math
from collections.abc import Iterable

from pydantic import Field, PositiveFloat

from ..system.exits import ExitCode
from .base import Record
from .shards import ShardMark
from .verdict import LEVEL, Outcome, Verdict


class ReportedOutcome(Outcome):
    # The command that compares this case again.
    command: str


class ComparisonReport(Record):
    """What `compare --json` writes. The terminal, Markdown and HTML reports are made from it."""

    base: str
    head: str
    factor: PositiveFloat
    level: PositiveFloat = LEVEL
    seconds: float
    exit_code: ExitCode
    import_errors: tuple[str, ...] = Field(validation_alias="complaints", serialization_alias="complaints")
    cases: tuple[ReportedOutcome, ...]
    shard: ShardMark | None = Field(default=None, exclude_if=lambda shard: shard is None)


def worst_first(outcomes: Iterable[ReportedOutcome]) -> tuple[ReportedOutcome, ...]:
    """Sort by verdict, and then by the size of the change."""
    order = list(Verdict)

    def rank(outcome: ReportedOutcome) -> tuple[int, float]:
        size = math.log(outcome.ratio or 1)
        return order.index(outcome.verdict), size if outcome.verdict == Verdict.FASTER else -size

    return tuple(sorted(outcomes, key=rank))
