"""One case during a comparison: it feeds each round to the sequential test, and keeps the finding up to date."""

from dataclasses import replace

from ..model.comparison import Finding, Plan
from ..model.gpu import all_joined
from ..model.measurement import Failure
from ..model.verdict import Basis, Estimate, Side, Verdict
from ..stats.sequential import SequentialTest
from ..stats.values import have_ratio
from .pair import RoundResult

# Once a case's rounds have taken this long, its verdict is not held back for a narrower interval.
_SECONDS_FOR_PRECISION = 2.0


class CaseProgress:
    def __init__(self, unmeasured: Finding, size_alarm_rate: float, plan: Plan) -> None:
        self.finding = unmeasured
        self._work_may_differ = plan.work_may_differ
        self.test = SequentialTest(
            unmeasured.factor,
            unmeasured.case.metric.is_exact,
            size_alarm_rate,
            plan.leaves_small_changes,
            plan.precision,
            plan.shared_bias,
        )
        # How long its last round took.
        self.round_seconds = 0.0
        self.seconds_spent = 0.0
        # False once its footprint has shown that it runs no changed code.
        self.is_affected = True
        # How many of its values were noted during other cases' rounds, in their parents.
        self.values_in_store = 0

    @property
    def is_finished(self) -> bool:
        return bool(self.finding.failure or self.test.verdict)

    @property
    def wants_round(self) -> bool:
        return self.finding.failure is None and self.test.wants_round

    @property
    def minds_parents(self) -> bool:
        """An operator's other metrics are exact, or far noisier than the bias of two parent processes."""
        case = self.finding.case
        return case.is_timing or not (case.operator or self.finding.rounds < self.values_in_store)

    @property
    def needs_new_parents(self) -> bool:
        return self.minds_parents and not self.test.can_share_parents(are_known_alike=bool(self.finding.case.operator))

    def so_far(self) -> Finding:
        """For an undecided case that has had a round: the finding, with a rough estimate."""
        return replace(self.finding, estimate=self._ratio(self.test.rough_estimate()))

    def add(self, result: RoundResult, shares_parents: bool) -> None:
        shares_parents &= self.minds_parents
        finding, head_values = self.finding, () if result.head_value is None else (result.head_value,)
        self.finding = replace(
            finding,
            base_values=(*finding.base_values, result.base_value),
            head_values=(*finding.head_values, *head_values),
            changed_functions=result.footprint.functions if result.footprint else finding.changed_functions,
            gpu_conditions=all_joined([finding.gpu_conditions, result.gpu_conditions]),
            gpu_effort=result.gpu_effort,
        )
        worse = -result.log_ratio if finding.case.benchmark.higher_is_better else result.log_ratio
        self.test.add(worse, result.error, shares_parents)
        if self.test.precision and self.seconds_spent > _SECONDS_FOR_PRECISION:
            self.test.stop_narrowing()
        self.is_affected = result.footprint.is_affected if result.footprint else self.is_affected
        if not self.is_affected and self.test.accept_brief_look():
            self.finding = replace(self.finding, basis=Basis.UNCHANGED)
        self._update_finding()

    def fail(self, side: Side, failure: Failure) -> None:
        self.finding = self.finding.failed(side, failure)

    def give_up(self) -> None:
        self.test.give_up()
        self._update_finding()

    def _update_finding(self) -> None:
        test = self.test
        verdict, ratio = test.verdict or Verdict.UNSURE, self._ratio(test.estimate)
        self.finding = replace(self.finding, verdict=verdict, estimate=ratio, looks_slower=test.looks_slower)
        if self._work_may_differ and verdict in (Verdict.SAME, Verdict.FASTER):
            self.finding = replace(self.finding, verdict=Verdict.UNSURE, work_may_differ=True)

    def _ratio(self, worse: Estimate | None) -> Estimate | None:
        """The test's estimate says how much worse the head is. Reports give the head's value over the base's."""
        finding = self.finding
        if worse is None:
            return None
        if not all(map(have_ratio, finding.base_values, finding.head_values)):
            # `same` always has numbers, even if a stray round had no ratio.
            return worse if self.test.verdict == Verdict.SAME else None
        is_inverted = finding.case.benchmark.higher_is_better != (finding.base_values[0] < 0)
        return Estimate(1 / worse.ratio, 1 / worse.high, 1 / worse.low) if is_inverted else worse
