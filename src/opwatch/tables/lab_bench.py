"""Runs a table's entries in a lab, each in the build of its framework."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..builds.configured import ConfiguredTarget
from ..labs.protocol import Lab
from ..model.comparison import Comparison, ComparisonInterrupted, Finding, Plan
from ..model.measurement import Failure, Measurement, RunContext
from ..model.sampling import Sampling
from ..model.table import Entry
from ..system.console import progress
from .engine import ROUNDS_ALONE, OnFinding

_ALONE = Sampling(independent_rounds=ROUNDS_ALONE, allows_launch_gaps=True, shows_rounds=True)


class LabBench:
    def __init__(self, lab: Lab, targets: Mapping[str, ConfiguredTarget]) -> None:
        """`targets` has a build for each `Entry.framework`."""
        self._lab, self._targets = lab, targets
        # The software of the build that was last measured alone, or checked.
        self.context = RunContext()

    def now(self) -> float:
        return self._lab.now()

    def check(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, Failure | None]]:
        with progress(len(entries), "checking") as bar:
            for entry, measured in self.measure(entries, Sampling(checks_only=True)):
                bar.update()
                yield entry, measured.failure

    def compare(self, entries: Sequence[Entry], plan: Plan, on_finding: OnFinding) -> None:
        by_sides: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        for entry in entries:
            assert entry.baseline is not None
            by_sides[entry.baseline.framework, entry.framework].append(entry)
        for (base, head), own in by_sides.items():
            # A table ranks different cases, so all its times must be of one kind: with freed memory kept.
            share = replace(plan.share(len(own) / len(entries)), times_page_faults=False)
            self._compare(base, head, own, share, on_finding)

    def _compare(self, base: str, head: str, entries: Sequence[Entry], plan: Plan, on_finding: OnFinding) -> None:
        waiting = {entry.case: entry for entry in entries}

        def take(comparison: Comparison) -> None:
            for finding in comparison.findings:
                if entry := waiting.pop(finding.case, None):
                    on_finding(entry, finding)

        pairs = [Finding(entry.baseline.case, entry.case, plan.factor) for entry in entries if entry.baseline]
        try:
            take(self._lab.compare((self._targets[base], self._targets[head]), pairs, plan, take))
        except ComparisonInterrupted as interrupt:
            take(interrupt.so_far)
            raise

    def time_alone(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, Measurement]]:
        return self.measure(entries, _ALONE)

    def measure(self, entries: Sequence[Entry], sampling: Sampling) -> Iterator[tuple[Entry, Measurement]]:
        entry_of = {(self._targets[entry.framework], entry.case): entry for entry in entries}
        cases = defaultdict(list)
        for target, case in entry_of:
            cases[target].append(case)
        for target, finished in self._lab.measure(cases, sampling):
            for one in finished:
                self.context = one.context or self.context
                yield entry_of[target, one.case], one
