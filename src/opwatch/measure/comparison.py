"""A paired comparison, from matching the cases of both sides to their findings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath

from ..contract.messages import Status
from ..model.case import Case
from ..model.comparison import Comparison, ComparisonInterrupted, Finding, OnFinished, Pairing, Plan
from ..model.measurement import Failure, RunContext
from ..model.selection import Selection
from ..model.suite import Suite
from ..model.verdict import Side
from ..system.console import progress, say
from ..system.errors import OpwatchError
from ..system.saving_pace import SavingPace
from .case_progress import CaseProgress
from .discovery import require_loaded, select_to_run
from .live import LiveView
from .pair import Pair
from .schedule import Schedule

# The builds' libraries are compared if that is quick, or if leaving cases out could win the time back.
_SECONDS_TO_COMPARE_CODE, _SECONDS_SAVED_A_CASE = 5.0, 0.15


def match_cases(pair: Pair, pairing: Pairing, factor: float, compares_code: bool = False) -> Comparison:
    """The comparison that `compare` would make, with nothing measured yet."""
    if isinstance(pairing, Sequence):
        return Comparison(pair.labels, (RunContext(), RunContext()), factor, Suite(PurePath()), tuple(pairing))
    comparison = _described(pair, pairing, factor, _SECONDS_TO_COMPARE_CODE if compares_code else None)
    needed = comparison.code_change and comparison.code_change.seconds_needed
    if needed and needed < _SECONDS_SAVED_A_CASE * len(comparison.findings):
        say(f"Comparing the compiled libraries function by function takes about {needed:.0f} s, once.")
        return _described(pair, pairing, factor, math.inf)
    return comparison


def _described(
    pair: Pair,
    pairing: Selection | Callable[[Suite], Sequence[Finding]],
    factor: float,
    seconds_to_compare_code: float | None,
) -> Comparison:
    base, head = pair.describe(seconds_to_compare_code)
    base = require_loaded(base, pair.labels[Side.BASE])
    findings = _match_by_name(base, head, pairing, factor) if isinstance(pairing, Selection) else pairing(base)
    suite = base if isinstance(head, Failure) else head.joined_with(base)
    return Comparison(pair.labels, pair.contexts(), factor, suite, tuple(findings), code_change=pair.code_change)


def compare(pair: Pair, pairing: Pairing, plan: Plan, on_finished: OnFinished | None = None) -> Comparison:
    """The findings keep the order of the pairs. Ctrl-C raises ComparisonInterrupted, which has those so far."""
    started = pair.now()
    comparison = match_cases(pair, pairing, plan.factor, compares_code=not plan.measures_all)
    batcher = _Batcher(comparison, on_finished)

    def with_findings(findings: Sequence[Finding]) -> Comparison:
        batcher.flush()
        return replace(comparison.with_findings(findings), seconds=pair.now() - started)

    with progress(len(comparison.findings), " to ".join(pair.labels)) as bar:
        view = LiveView(bar, len(comparison.findings), plan.announces)

        def on_news(case: CaseProgress) -> None:
            view.update(case)
            if case.is_finished:
                batcher.add(case.finding)

        schedule = Schedule(pair, comparison.findings, plan, on_news)
        try:
            return with_findings(schedule.run())
        except KeyboardInterrupt as interrupt:
            raise ComparisonInterrupted(interrupt, with_findings(schedule.findings_after_interrupt())) from None


class _Batcher:
    """Collects finished cases, and passes them on as often as the cost of doing so allows."""

    def __init__(self, comparison: Comparison, on_finished: OnFinished | None) -> None:
        self._comparison, self._on_finished = comparison, on_finished
        self._finished: list[Finding] = []
        self._pace = SavingPace()

    def add(self, finding: Finding) -> None:
        self._finished.append(finding)
        if self._pace.is_due():
            self.flush()

    def flush(self) -> None:
        if self._on_finished and self._finished:
            finished, self._finished = self._finished, []
            with self._pace.saving():
                self._on_finished(self._comparison.with_findings(finished))


def _match_by_name(base: Suite, head: Suite | Failure, selection: Selection, factor: float) -> list[Finding]:
    """Match by name and not by position, because a benchmark's parameters may differ between the sides."""
    in_base = {case.name: case for case in base.cases}
    in_head = {} if isinstance(head, Failure) else {case.name: case for case in head.cases}
    try:
        selected = select_to_run(selection, list((in_base | in_head).values()))
    except OpwatchError as error:
        raise OpwatchError("\n".join([*base.import_errors, str(error)])) from None
    findings = []
    for case in selected:
        finding = Finding(in_base.get(case.name, case), in_head.get(case.name, case), case.factor(factor))
        if case.name not in in_base:
            finding = finding.failed(Side.BASE, _why_absent(case, base))
        elif case.name not in in_head:
            finding = finding.failed(Side.HEAD, _why_absent(case, head))
        findings.append(finding)
    return findings


def _why_absent(case: Case, suite: Suite | Failure) -> Failure:
    if isinstance(suite, Failure):
        return suite
    for module in suite.broken:
        if module.holds(case.benchmark.module):
            return Failure(Status.FAILED, f"its file can't be imported: {module.reason}")
    return Failure(Status.SKIPPED, "the benchmark has no such case here")
