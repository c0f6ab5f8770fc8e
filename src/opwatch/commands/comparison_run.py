"""The run behind `opwatch compare` and `asv continuous`: two sides, every environment, one report."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..labs.matrix import ChosenEnvironment
from ..labs.protocol import Sides
from ..model.case import Case
from ..model.comparison import Comparison, ComparisonInterrupted, Plan
from ..model.comparison_report import ComparisonReport
from ..model.selection import Selection
from ..model.shards import Shard, ShardMark
from ..report.comparison.assembly import report_of
from ..search.culprits import with_profiles
from ..system.console import say
from ..system.errors import DiskFull, OpwatchError
from ..system.exits import ExitCode
from ..system.startup import seconds_since_start


@dataclass(frozen=True)
class ComparisonRequest:
    selection: Selection
    # For the whole run. Each environment gets a share of its false-alarm rate, and a deadline.
    plan: Plan
    time_budget: float | None = None
    shard: Shard | None = None
    allow_incomplete: bool = False


class ComparisonRun:
    """`on_compared` is called as each environment ends, even if it was interrupted."""

    def __init__(
        self,
        environments: Sequence[ChosenEnvironment],
        sides: Sides,
        request: ComparisonRequest,
        on_compared: Callable[[ChosenEnvironment, Comparison], None] | None = None,
    ) -> None:
        self._environments, self._sides, self._request = environments, sides, request
        self._on_compared = on_compared
        self._settings = environments[0].lab.project.settings
        self._compared: list[tuple[ChosenEnvironment, Comparison]] = []
        self._errors: list[tuple[ChosenEnvironment, OpwatchError]] = []
        self._mark: ShardMark | None = None

    def run(
        self,
        present: Callable[[ComparisonReport], None],
        complete: Callable[[ComparisonReport], ComparisonReport] = lambda report: report,
    ) -> ExitCode:
        """`complete` may add to the report. After Ctrl-C or a signal, what is decided is still presented."""
        try:
            self._compare_in_each_environment()
            if not self._compared:
                raise self._errors[0][1]
            report = complete(self._report(interrupted=False)).concluded()
        except KeyboardInterrupt:
            if self._compared:
                # Ctrl-C also ends the program that reads our output, and that must not change the exit code.
                with contextlib.suppress(BrokenPipeError):
                    present(self._report(interrupted=True))
            raise
        present(report.model_copy(update={"seconds": seconds_since_start()}))
        return report.exit_code

    def _compare_in_each_environment(self) -> None:
        shard, count = self._request.shard, len(self._environments)
        plan = self._request.plan.share((shard.fraction if shard else 1) / count)
        own_cases = self._cases_of_shard(shard) if shard else [None] * count
        seconds_left = self._settings.seconds_allowed(self._request.time_budget)
        for position, (environment, of_shard) in enumerate(zip(self._environments, own_cases, strict=True)):
            lab = environment.lab
            if count > 1:
                say(f"Environment {position + 1} of {count}: {environment.name}")
            try:
                # Built first, so that the time budget is spent on measuring.
                lab.build(self._sides)
                started = lab.now()
                self._compare(
                    environment, of_shard, replace(plan, deadline=started + seconds_left / (count - position))
                )
                seconds_left -= lab.now() - started
            except DiskFull:
                raise
            except OpwatchError as error:
                # One environment that can't be built must not hide a slowdown in another.
                if count == 1 or any(done is environment for done, _ in self._compared):
                    raise
                self._errors.append((environment, error))

    def _cases_of_shard(self, shard: Shard) -> Sequence[Comparison | None]:
        """For each environment, this shard's cases with nothing measured. It also marks the report as that shard's."""
        own_cases = []
        all_cases: list[Case] = []
        for environment in self._environments:
            whole = environment.lab.match_cases(self._sides, self._request.selection, self._request.plan.factor)
            cases = [finding.case for finding in whole.findings]
            own = set(shard.take(cases))
            own_cases.append(whole.with_findings(finding for finding in whole.findings if finding.case in own))
            all_cases += cases
        names = [environment.name for environment in self._environments]
        identities = [side.identity for side in self._sides]
        self._mark = shard.mark(all_cases, "compare", identities, self._request.plan.factor, names)
        return own_cases

    def _compare(self, environment: ChosenEnvironment, of_shard: Comparison | None, plan: Plan) -> None:
        lab, comparison = environment.lab, of_shard
        selection = Selection.of(one.case.name for one in of_shard.findings) if of_shard else self._request.selection
        try:
            if of_shard is None or of_shard.findings:
                comparison = lab.compare(self._sides, selection, plan)
                comparison = with_profiles(lab, self._sides, comparison, plan.deadline)
        except ComparisonInterrupted as interrupt:
            comparison = interrupt.so_far
            raise
        finally:
            if comparison:
                self._compared.append((environment, comparison))
                if self._on_compared:
                    self._on_compared(environment, comparison)

    def _report(self, interrupted: bool) -> ComparisonReport:
        about_the_run = {
            "allow_incomplete": self._request.allow_incomplete or self._settings.allow_incomplete,
            "interrupted": interrupted,
            "environment_errors": tuple(f"{environment.name}: {error}" for environment, error in self._errors),
            "shard": self._mark,
        }
        return report_of(self._sides, self._compared).model_copy(update=about_the_run).concluded()
