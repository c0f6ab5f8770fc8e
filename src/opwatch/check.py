"""The paired check of two builds, from selecting the cases to the exit code."""

import time
from collections import Counter
from dataclasses import dataclass

from .builds.build import Build
from .cases import Case, Selection
from .console import progress
from .errors import COULD_NOT_MEASURE, OpwatchError
from .measure.pair import BASE, HEAD
from .measure.paired import Finding, Plan, Schedule
from .measure.process import CaseEnded
from .measure.runner import Runner, RunOptions
from .suite import Suite, describe_all
from .verdict import BROKEN, FASTER, SAME, SLOWER, Evidence

GOT_SLOWER, GOT_BROKEN = 1, 3


@dataclass(frozen=True)
class Comparison:
    base: Build
    head: Build
    factor: float
    findings: list[Finding]
    suite: Suite
    # Files that neither side can import.
    complaints: list[str]
    packages: tuple[dict[str, str], dict[str, str]]
    seconds: float

    @property
    def counts(self) -> Counter[str]:
        return Counter(finding.verdict for finding in self.findings)

    @property
    def exit_code(self) -> int:
        counts = self.counts
        if counts[BROKEN]:
            return GOT_BROKEN
        if counts[SLOWER]:
            return GOT_SLOWER
        return 0 if counts[SAME] + counts[FASTER] and not self.complaints else COULD_NOT_MEASURE


def check(base: Build, head: Build, selection: Selection, options: RunOptions, plan: Plan) -> Comparison:
    started = time.monotonic()
    with Runner(base, options) as base_runner, Runner(head, options) as head_runner:
        runners = (base_runner, head_runner)
        base_suite, head_suite = describe_all(runners, options.benchmark_dir)
        if isinstance(base_suite, CaseEnded):
            raise OpwatchError(f"Can't load the benchmarks in {base.label}: {base_suite.reason}")
        findings = _match(base_suite, head_suite, selection, plan.factor)
        suite = base_suite if isinstance(head_suite, CaseEnded) else head_suite.joined_with(base_suite)
        packages = [runner.packages() if runner.is_running else {} for runner in runners]
        run_schedule(runners, findings, plan)
    seconds = time.monotonic() - started
    return Comparison(base, head, plan.factor, findings, suite, suite.complaints(), (packages[0], packages[1]), seconds)


def run_schedule(runners: tuple[Runner, Runner], findings: list[Finding], plan: Plan) -> None:
    with progress(len(findings), " to ".join(runner.build.label for runner in runners)) as bar:

        def show_progress() -> None:
            bar.update(sum(bool(finding.trouble or finding.evidence.verdict) for finding in findings) - bar.n)

        Schedule(runners, plan, show_progress).run(findings)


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
