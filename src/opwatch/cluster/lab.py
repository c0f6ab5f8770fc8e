"""A lab whose work is cut into jobs for a cluster. Results come back here, and only here are they stored."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..builds.sides import Side
from ..cases import Case, Selection
from ..check import Comparison, Keep
from ..console import progress
from ..lab import Lab
from ..machine import register
from ..measure.paired import Finding, Plan
from ..measure.solo import Measurement
from ..project import Project
from ..recovery import recover
from ..shards import estimated_milliseconds, split
from ..suite import Suite
from .job import Job

if TYPE_CHECKING:
    from .connection import Cluster

# A lost worker or an interruption costs this much. Shorter jobs would spend their time starting processes.
# Cases that changed or are noisy take a real job to about twice its estimate.
_JOB_MILLISECONDS = 60_000


class ClusterLab(Lab):
    def __init__(self, project: Project, cluster: "Cluster", environment: Any = None) -> None:
        super().__init__(project, environment)
        self._cluster = cluster
        self._environment_name = environment and environment.name

    @property
    def width(self) -> int:
        return max(self._cluster.workers(), 1)

    def machine(self) -> Any:
        recover(self.project.results_dir)
        return register(self.project.results_dir, found=self._cluster.hardware)

    def build(self, sides: Sequence[Side]) -> None:
        self._call("build", sides)

    def discover(self, sides: Sequence[Side]) -> Suite:
        return replace(self._call("discover", sides), folder=self.project.conf.benchmark_dir).complain()

    def survey(self, sides: Sequence[Side], selection: Selection, factor: float) -> Comparison:
        comparison = self._call("survey", sides, selection=selection, factor=factor)
        return replace(comparison, suite=replace(comparison.suite, folder=self.project.conf.benchmark_dir))

    def check(self, sides: Sequence[Side], selection: Selection, plan: Plan, keep: Keep | None = None) -> Comparison:
        started = time.monotonic()
        whole = self.survey(sides, selection, plan.factor)
        findings = {finding.case: finding for finding in whole.findings}
        jobs = {}
        for part in _jobs_of(list(findings), self.width):
            # The jobs share the run's false-alarm rate.
            share = replace(plan, alarm_rate=plan.alarm_rate * len(part) / len(findings))
            jobs[part] = self._job("check", sides, selection=Selection.of(case.name for case in part), plan=share)
        with progress(len(findings), " to ".join(side.label for side in sides)) as bar:
            for part, done in self._cluster.run(jobs, plan.deadline):
                done = done or replace(whole, findings=[_out_of_time(findings[case]) for case in part])
                findings |= {finding.case: finding for finding in done.findings}
                if keep:
                    keep(done)
                bar.update(len(part))
        return replace(whole, findings=list(findings.values()), seconds=time.monotonic() - started)

    def measure(self, work: Mapping[Side, Sequence[Case]]) -> Iterator[tuple[Side, list[Measurement]]]:
        # With enough revisions, each worker has one to itself, and builds no other.
        fewest = math.ceil(self.width / len(work))
        jobs = {
            (side, part): self._job("measure", [side], cases=part)
            for side, cases in work.items()
            for part in _jobs_of(cases, fewest)
        }
        for (side, _), finished in self._cluster.run(jobs):
            yield side, finished

    def top_lines(self, sides: Sequence[Side], case: Case, faster: bool) -> list[dict[str, Any]]:
        return list(self._call("top_lines", sides, case=case, faster=faster))

    def _job(self, method: str, sides: Sequence[Side], **arguments: Any) -> Job:
        return Job(self._environment_name, method, list(sides), arguments)

    def _call(self, method: str, sides: Sequence[Side], **arguments: Any) -> Any:
        return dict(self._cluster.run({method: self._job(method, sides, **arguments)}))[method]


def _jobs_of(cases: Sequence[Case], fewest: int) -> list[tuple[Case, ...]]:
    count = fewest * math.ceil(sum(map(estimated_milliseconds, cases)) / _JOB_MILLISECONDS / fewest)
    return [tuple(part) for part in split(cases, min(count, len(cases))) if part]


def _out_of_time(finding: Finding) -> Finding:
    finding.run_out_of_time()
    return finding
