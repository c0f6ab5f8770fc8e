"""`opwatch versus`: the same work on other frameworks, devices, layouts and libraries, measured in pairs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .builds.build import Build
from .cases import Case, Selection
from .check import run_schedule
from .console import progress
from .measure.paired import Finding, Plan
from .measure.process import CaseEnded
from .measure.runner import Runner, RunOptions
from .suite import describe
from .verdict import Evidence

# From the axis that is least a change of subject. An entry is compared across the first one that it can be.
AXES = ("library_off", "layout", "implementation", "device", "framework")


@dataclass
class Entry:
    framework: str
    case: Case
    ended: CaseEnded | None = None
    baseline: "Entry | None" = None
    # Its time over its baseline's.
    finding: Finding | None = None
    seconds: float | None = None

    @property
    def work(self) -> tuple[str, str, str]:
        facts = self.case.facts
        return facts["operator"], facts["work"], facts["pass"]

    @property
    def variant(self) -> dict[str, str | None]:
        return {axis: {**self.case.facts, "framework": self.framework}[axis] for axis in AXES}


def versus(builds: Mapping[str, Build], selection: Selection, options: RunOptions, plan: Plan) -> list[list[Entry]]:
    """Groups of entries that do the same work. The first framework in `builds` sets the baseline."""
    groups = _same_work(builds, selection, options)
    pairings: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for group in groups:
        running = [entry for entry in group if entry.ended is None]
        for position, entry in enumerate(running[1:], 1):
            entry.baseline = _nearest(entry, running[:position])
            entry.finding = Finding(entry.baseline.case, entry.case, Evidence(plan.factor))
            pairings[entry.baseline.framework, entry.framework].append(entry)
    for (one, other), entries in pairings.items():
        with Runner(builds[one], options) as first, Runner(builds[other], options) as second:
            run_schedule((first, second), [entry.finding for entry in entries if entry.finding], plan)
    for entry in (entry for group in groups for entry in group):
        finding, baseline = entry.finding, entry.baseline
        if finding and baseline and finding.estimate and finding.level:
            # Chained through the ratios, so that the times in a table agree with them.
            baseline.seconds = baseline.seconds or finding.level
            entry.seconds = baseline.seconds * finding.estimate.ratio
    return groups


def _same_work(builds: Mapping[str, Build], selection: Selection, options: RunOptions) -> list[list[Entry]]:
    offered = {}
    for framework, build in builds.items():
        with Runner(build, options) as runner:
            cases = describe(runner, options.benchmark_dir).complain().cases
        offered[framework] = [Entry(framework, case) for case in cases if case.facts.get("metric") == "time"]
    picked = set(selection.pick({entry.case: None for entries in offered.values() for entry in entries}))
    groups: dict[tuple[str, str, str], list[Entry]] = defaultdict(list)
    for entries in offered.values():
        for entry in sorted((entry for entry in entries if entry.case in picked), key=_plainest_first):
            groups[entry.work].append(entry)
    rivals = [group for group in groups.values() if len(group) > 1]
    with progress(sum(map(len, rivals)), "checking") as bar:
        for framework, build in builds.items():
            with Runner(build, options) as runner:
                for entry in (entry for group in rivals for entry in group if entry.framework == framework):
                    entry.ended = runner.try_case(entry.case)
                    bar.update()
    return sorted(rivals, key=lambda group: (group[0].work[0], group[0].work[1], group[0].work[2] != "forward"))


def _plainest_first(entry: Entry) -> list[tuple[bool, str]]:
    values = reversed(entry.variant.values())
    return [(value not in (None, "contiguous", "cpu", entry.framework), value or "") for value in values]


def _nearest(entry: Entry, earlier: Sequence[Entry]) -> Entry:
    def distance(other: Entry) -> list[bool]:
        return [entry.variant[axis] != other.variant[axis] for axis in reversed(AXES)]

    return min(earlier, key=distance)
