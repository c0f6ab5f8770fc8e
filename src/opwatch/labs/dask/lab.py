"""The lab that sends jobs to a cluster. Results come back to this machine, and are stored only here."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from ...builds.configured import AnyTarget
from ...builds.environments.protocol import Environment
from ...builds.targets import Target
from ...contract.messages import Coverage
from ...model.case import Case
from ...model.comparison import Comparison, ComparisonInterrupted, OnFinished, Pairing, Plan
from ...model.explanation import Explanation
from ...model.footprint import CodeList
from ...model.measurement import Machine, Measurement
from ...model.sampling import FOR_A_SERIES, Sampling
from ...model.selection import Selection
from ...model.shards import estimated_ms, split
from ...model.suite import Suite
from ...model.verdict import Side
from ...results.machines import machine_for_hardware
from ...results.recovery import recover
from ...system.console import progress
from ..local import LocalLab
from ..protocol import OneSide, Sides
from . import actions
from .cluster import Cluster
from .job import Job
from .payload import PackedTarget

# A lost worker or an interruption wastes one job, but short jobs would spend their time starting processes.
# Changed or noisy cases make a real job take about twice this estimate.
_JOB_MS = 60_000
_Result = TypeVar("_Result")


class DaskLab:
    def __init__(self, local: LocalLab, cluster: Cluster, environment_name: str | None = None) -> None:
        """`local` supplies the project, history and environment. It builds and measures nothing."""
        self.project, self.history = local.project, local.history
        self._local = local
        self._cluster = cluster
        self._environment_name = environment_name

    @property
    def environment(self) -> Environment:
        return self._local.environment

    @property
    def parallelism(self) -> int:
        return max(self._cluster.worker_count(), 1)

    @property
    def has_gpu(self) -> bool:
        return self._cluster.hardware.gpu != "none"

    def in_each_environment(self, specifiers: Sequence[str] | None = None) -> list["DaskLab"]:
        return [
            DaskLab(lab, self._cluster, lab.environment.name) for lab in self._local.in_each_environment(specifiers)
        ]

    def now(self) -> float:
        return time.monotonic()

    def machine(self) -> Machine:
        recover(self.project.results_dir)
        return machine_for_hardware(self._cluster.hardware, self.project.results_dir)

    def build(self, targets: Sequence[AnyTarget]) -> None:
        self._run_one(self._job("build", actions.build, targets))

    def discover(self, targets: Iterable[AnyTarget], in_build: bool = False) -> Suite:
        return self._located_here(self._run_one(self._job("discover", partial(actions.discover, in_build), targets)))

    def match_cases(self, sides: Sides, pairing: Pairing, factor: float) -> Comparison:
        matched = self._run_one(self._job("match cases", partial(actions.match_cases, pairing, factor), sides))
        return replace(matched, suite=self._located_here(matched.suite))

    def compare(self, sides: Sides, pairing: Pairing, plan: Plan, on_finished: OnFinished | None = None) -> Comparison:
        started = self.now()
        plan = replace(plan, measures_all=plan.measures_all or self.project.settings.measure_all)
        whole = self.match_cases(sides, pairing, plan.factor)
        findings = {finding.cases: finding for finding in whole.findings}
        jobs = {}
        for heads in map(set, _split_into_jobs(list(dict.fromkeys(head for _, head in findings)), self.parallelism)):
            part = tuple(cases for cases in findings if cases[Side.HEAD] in heads)
            # A job that has to list the benchmarks also finds out which of them run changed code.
            by_name = isinstance(pairing, Selection)
            own = Selection.of(case.name for case in heads) if by_name else [findings[cases] for cases in part]
            action = partial(actions.compare, own, plan.share(len(part) / len(findings)))
            jobs[part] = self._job("compare", action, sides, plan.deadline)

        def so_far() -> Comparison:
            return replace(whole.with_findings(findings.values()), seconds=self.now() - started)

        try:
            with progress(len(findings), " to ".join(side.label for side in sides)) as bar:
                for part, finished in self._cluster.run(jobs):
                    finished = finished or whole.with_findings(findings[cases].never_reached() for cases in part)
                    whole = replace(whole, code_change=whole.code_change or finished.code_change)
                    findings |= {finding.cases: finding for finding in finished.findings}
                    if on_finished:
                        on_finished(finished)
                    bar.update(len(part))
        except KeyboardInterrupt as interrupt:
            raise ComparisonInterrupted(interrupt, so_far()) from interrupt
        return so_far()

    def measure(
        self, cases: Mapping[OneSide, Sequence[Case]], sampling: Sampling = FOR_A_SERIES
    ) -> Iterator[tuple[OneSide, list[Measurement]]]:
        # With enough revisions, each worker has one to itself, and so builds no other.
        least_jobs = math.ceil(self.parallelism / len(cases))
        jobs = {
            (target, part): self._job("measure", partial(actions.measure, part, sampling), [target])
            for target, own in cases.items()
            for part in _split_into_jobs(own, least_jobs)
        }
        for (target, _), finished in self._cluster.run(jobs):
            yield target, finished or []

    def coverage(self, target: AnyTarget) -> Coverage:
        return self._run_one(self._job("coverage", actions.coverage, [target]))

    def list_code(self, target: Target, cases: Sequence[Case]) -> dict[str, CodeList] | None:
        return self._run_one(self._job("list code", partial(actions.list_code, cases), [target]))

    def explain(self, sides: Sides, case: Case, save_in: Path | None = None) -> Explanation:
        """The profiles stay on the worker, so `save_in` is not used."""
        return self._run_one(self._job("explain", partial(actions.explain, case), sides))

    def _job(
        self,
        name: str,
        action: Callable[[LocalLab, Any, float], _Result],
        targets: Iterable[AnyTarget],
        deadline: float = math.inf,
    ) -> Job[_Result]:
        return Job(name, action, [PackedTarget.of(target) for target in targets], self._environment_name, deadline)

    def _run_one(self, job: Job[_Result]) -> _Result:
        ((_, result),) = self._cluster.run({job.name: job})
        return cast(_Result, result)  # Only a job with a deadline can give None.

    def _located_here(self, suite: Suite) -> Suite:
        """Messages should name the user's files, not the worker's copies."""
        return replace(suite, folder=self.project.benchmark_dir)


def _split_into_jobs(cases: Sequence[Case], least_jobs: int) -> list[tuple[Case, ...]]:
    count = least_jobs * math.ceil(sum(map(estimated_ms, cases)) / _JOB_MS / least_jobs)
    return [tuple(part) for part in split(cases, min(count, len(cases))) if part]
