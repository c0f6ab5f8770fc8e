"""The paired check of two builds, from selecting the cases to the exit code."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from .builds.build import Build
from .cases import Case, Selection
from .console import progress
from .errors import COULD_NOT_MEASURE, OpwatchError
from .machine import run_context
from .measure.pair import BASE, HEAD
from .measure.paired import Finding, Plan, Schedule
from .measure.process import CaseEnded
from .measure.runner import Runner, RunOptions
from .suite import Suite, describe_all
from .verdict import BROKEN, FASTER, SAME, SLOWER, Evidence

GOT_SLOWER, GOT_BROKEN = 1, 3
# Finished cases are handed over at once, unless that would take more than this share of the run.
_KEEPING_SHARE = 0.03


@dataclass(frozen=True)
class Comparison:
    base: Build
    head: Build
    factor: float
    findings: list[Finding]
    suite: Suite
    # Each side's packages, and the platform.
    contexts: list[dict[str, Any]]
    seconds: float = 0.0

    @property
    def complaints(self) -> list[str]:
        """Files that neither side can import."""
        return self.suite.complaints()

    @property
    def exit_code(self) -> int:
        return exit_code_for({finding.verdict for finding in self.findings}, self.complaints)


# Receives a comparison in parts, each with the cases that have finished since the last.
Keep = Callable[[Comparison], None]


def exit_code_for(verdicts: Collection[str], complaints: Collection[str]) -> int:
    if BROKEN in verdicts:
        return GOT_BROKEN
    if SLOWER in verdicts:
        return GOT_SLOWER
    return 0 if (SAME in verdicts or FASTER in verdicts) and not complaints else COULD_NOT_MEASURE


def survey(base: Build, head: Build, selection: Selection, options: RunOptions, factor: float) -> Comparison:
    """The cases that `check` would take, with nothing measured."""
    with Runner(base, options) as base_runner, Runner(head, options) as head_runner:
        return _survey((base_runner, head_runner), selection, options, factor)


def check(
    base: Build, head: Build, selection: Selection, options: RunOptions, plan: Plan, keep: Keep | None = None
) -> Comparison:
    started = time.monotonic()
    with Runner(base, options) as base_runner, Runner(head, options) as head_runner:
        runners = (base_runner, head_runner)
        comparison = _survey(runners, selection, options, plan.factor)
        keeper = _Keeper(comparison, keep)
        run_schedule(runners, comparison.findings, plan, keeper.hand_over_if_due)
        keeper.hand_over()
    return replace(comparison, seconds=time.monotonic() - started)


def run_schedule(
    runners: tuple[Runner, Runner], findings: list[Finding], plan: Plan, after_pair: Callable[[], None] = lambda: None
) -> None:
    with progress(len(findings), " to ".join(runner.build.label for runner in runners)) as bar:

        def on_progress() -> None:
            bar.update(sum(finding.is_finished for finding in findings) - bar.n)
            after_pair()

        Schedule(runners, plan, on_progress).run(findings)


class _Keeper:
    def __init__(self, comparison: Comparison, keep: Keep | None) -> None:
        self._comparison, self._keep = comparison, keep
        self._waiting = comparison.findings
        self._due = 0.0

    def hand_over_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.hand_over()

    def hand_over(self) -> None:
        if self._keep and (finished := [finding for finding in self._waiting if finding.is_finished]):
            started = time.monotonic()
            self._waiting = [finding for finding in self._waiting if not finding.is_finished]
            self._keep(replace(self._comparison, findings=finished))
            self._due = started + (time.monotonic() - started) / _KEEPING_SHARE


def _survey(runners: tuple[Runner, Runner], selection: Selection, options: RunOptions, factor: float) -> Comparison:
    base, head = (runner.build for runner in runners)
    base_suite, head_suite = describe_all(runners, options.benchmark_dir)
    if isinstance(base_suite, CaseEnded):
        raise OpwatchError(f"Can't load the benchmarks in {base.label}: {base_suite.reason}")
    findings = _match(base_suite, head_suite, selection, factor)
    suite = base_suite if isinstance(head_suite, CaseEnded) else head_suite.joined_with(base_suite)
    contexts = [run_context(runner.packages() if runner.is_running else {}) for runner in runners]
    return Comparison(base, head, factor, findings, suite, contexts)


def _match(base: Suite, head: Suite | CaseEnded, selection: Selection, factor: float) -> list[Finding]:
    """By name, because a benchmark's parameters may differ between the sides."""
    in_base = {case.name: case for case in base.cases}
    in_head = {} if isinstance(head, CaseEnded) else {case.name: case for case in head.cases}
    try:
        selected = selection.pick((in_base | in_head).values())
    except OpwatchError as error:
        raise OpwatchError("\n".join([*base.complaints(), str(error)])) from None
    findings = []
    for case in selected:
        evidence = Evidence(case.factor(factor), is_exact=case.metric == "memory")
        finding = Finding(in_base.get(case.name, case), in_head.get(case.name, case), evidence)
        if case.name not in in_base:
            finding.end(BASE, _why_absent(case, base))
        elif case.name not in in_head:
            finding.end(HEAD, _why_absent(case, head))
        findings.append(finding)
    return findings


def _why_absent(case: Case, suite: Suite | CaseEnded) -> CaseEnded:
    if isinstance(suite, CaseEnded):
        return suite
    for module, error in suite.broken.items():
        if case.name.startswith(f"{module}.") or not module:
            return CaseEnded("failed", f"its file can't be imported: {error}")
    return CaseEnded("skipped", "the benchmark has no such case here")
