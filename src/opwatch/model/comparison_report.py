"""The report of a comparison, as `compare --json` writes it."""

from collections.abc import Iterable

from pydantic import Field, PositiveFloat

from ..system.exits import ExitCode
from .base import Record
from .comparison import exit_code_for
from .gpu import GpuConditions
from .measurement import RunContext
from .shards import ShardMark
from .verdict import LEVEL, Outcome, Verdict
from .work_report import OperatorChange, OperatorShares, WorkFacts


class ReportedOutcome(Outcome):
    # asv's name for the environment. Two interpreters are compared in none.
    environment: str | None = None
    # The command that compares this case again.
    command: str


class Circumstances(Record):
    """What was compared on what, in one environment and on one machine."""

    environment: str | None = None
    # The name of the code under test, as a key of each side's `packages`.
    package: str
    base: RunContext
    head: RunContext
    # With the keys of asv's machine.json.
    hardware: dict[str, str] = Field(default_factory=dict)
    # None for a project with its own benchmarks, whose threads opwatch does not limit.
    threads: int | None = None
    gpu_conditions: GpuConditions | None = Field(default=None, exclude_if=lambda found: found is None)
    # The variables that the run was started with, of those known to change what is measured.
    variables: dict[str, str] = Field(default_factory=dict)
    # For a user's own work: the variables and setup that each side has of its own.
    base_settings: tuple[str, ...] = Field(default=(), exclude_if=lambda found: not found)
    head_settings: tuple[str, ...] = Field(default=(), exclude_if=lambda found: not found)
    # The packages that it loads, if the sides are whole environments.
    loaded: tuple[str, ...] = Field(default=(), exclude_if=lambda found: not found)


class ComparisonReport(Record):
    """What `compare --json` writes. The terminal, Markdown and HTML reports are made from it."""

    base: str
    head: str
    factor: PositiveFloat
    level: PositiveFloat = LEVEL
    # The whole wait, from the start of the command.
    seconds: float
    exit_code: ExitCode
    # Whether anything was left unchecked, whatever the exit code is.
    incomplete: bool = False
    allow_incomplete: bool = False
    interrupted: bool = False
    import_errors: tuple[str, ...] = Field(validation_alias="complaints", serialization_alias="complaints")
    # One message for each environment in which nothing could be compared.
    environment_errors: tuple[str, ...] = ()
    setups: tuple[Circumstances, ...] = ()
    # The functions that the head has added or edited and that no case was seen to run.
    functions_not_run: tuple[str, ...] = ()
    # Set if the change could not be pinned to particular cases.
    why_all_were_measured: str | None = None
    cases: tuple[ReportedOutcome, ...]
    shard: ShardMark | None = Field(default=None, exclude_if=lambda shard: shard is None)
    # The rest is for a user's own work, and the operators only for --by-operator.
    work: WorkFacts | None = Field(default=None, exclude_if=lambda work: work is None)
    operators: tuple[OperatorChange, ...] | None = Field(default=None, exclude_if=lambda found: found is None)
    operator_shares: OperatorShares | None = Field(default=None, exclude_if=lambda found: found is None)
    operator_error: str | None = Field(default=None, exclude_if=lambda error: error is None)

    @property
    def errors(self) -> tuple[str, ...]:
        return (*self.environment_errors, *self.import_errors, *filter(None, [self.operator_error]))

    def concluded(self) -> "ComparisonReport":
        """The report with its cases sorted, and with the exit code that they call for."""
        doubts = self.work.doubts if self.work else ()
        has_gaps = any(case.incomplete for case in self.cases) or bool(doubts)
        code = exit_code_for(self.cases, self.errors + doubts * (not self.allow_incomplete), self.allow_incomplete)
        is_only_undecided = code == ExitCode.COULD_NOT_MEASURE and not self.errors
        if self.shard and is_only_undecided and (self.allow_incomplete or not has_gaps):
            # A shard may have only skipped cases. Whether anything at all was decided is for `merge` to say.
            code = ExitCode.OK
        if self.interrupted:
            code = ExitCode.worst([code, ExitCode.COULD_NOT_MEASURE])
        incomplete = has_gaps or self.interrupted or bool(self.errors)
        return self.model_copy(update={"cases": _worst_first(self.cases), "exit_code": code, "incomplete": incomplete})


def _worst_first(outcomes: Iterable[ReportedOutcome]) -> tuple[ReportedOutcome, ...]:
    """Sort by verdict, and then by the size of the change. A case that blocks the run is ranked with the unsure."""
    order = list(Verdict)

    def rank(outcome: ReportedOutcome) -> tuple[int, bool, float]:
        verdict = Verdict.UNSURE if outcome.incomplete and not outcome.verdict.is_change else outcome.verdict
        size = outcome.size if verdict == Verdict.FASTER else -outcome.size
        return order.index(verdict), not outcome.incomplete, size

    return tuple(sorted(outcomes, key=rank))
