"""Works out which revisions of a range a search has not measured, and what it knows of them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from ...model.steps import WhyNotMeasured
from ...model.verdict import Verdict
from .questions import Outcomes, has_run


class MeasuredRevisions:
    def __init__(self, commits: Sequence[str]) -> None:
        """`commits` has the revision at each position. Where two branches part, one is at two positions."""
        # The positions whose diff from the one before is known to affect only that commit's candidate cases.
        self.read: set[int] = set()
        self.unbuilt: set[str] = set()
        self._commits = commits
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, commit in enumerate(commits):
            self._positions[commit].append(position)
        self._measured: dict[str, set[str]] = defaultdict(set)
        self._failed: dict[str, set[int]] = defaultdict(set)

    def learn(self, old: int, new: int, outcomes: Outcomes) -> None:
        for name, outcome in outcomes.items():
            self._measured[name].add(self._commits[old])
            if outcome.verdict == Verdict.BROKEN:
                self._failed[name].add(new)
            elif has_run(outcome):
                self._measured[name].add(self._commits[new])

    def gaps(
        self, names: Collection[str], candidates: Mapping[str, Collection[int]], breaks: Mapping[str, Collection[range]]
    ) -> dict[int, WhyNotMeasured]:
        """By position. `breaks` are where each case is reported as broken, which counts as measured."""
        lacking: dict[int, set[WhyNotMeasured]] = defaultdict(set)
        partly_seen: set[int] = set()
        # Most cases have the same story.
        stories = {
            (
                self._measured_at(name, breaks.get(name, ())),
                frozenset(self._failed[name]),
                frozenset(candidates.get(name, ())),
            )
            for name in names
        }
        for measured, failed, edits in stories:
            for stretch in self._stretches(edits):
                is_seen = not measured.isdisjoint(stretch)
                partly_seen.update(stretch if is_seen else ())
                why = WhyNotMeasured.SAME_CODE if is_seen else WhyNotMeasured.NOT_LOOKED_AT
                for at in set(stretch) - measured:
                    lacking[at].add(WhyNotMeasured.FAILS if at in failed else why)
        gaps = {}
        for at, reasons in sorted(lacking.items()):
            why = WhyNotMeasured.NO_BUILD if self._commits[at] in self.unbuilt else WhyNotMeasured.worst(reasons)
            if at == self._positions[self._commits[at]][0]:
                gaps[at] = (
                    WhyNotMeasured.SOME_CASES if why == WhyNotMeasured.NOT_LOOKED_AT and at in partly_seen else why
                )
        return gaps

    def _measured_at(self, name: str, breaks: Collection[range]) -> frozenset[int]:
        reported = (at for at in self._failed[name] if any(at in span for span in breaks))
        return frozenset([*(at for commit in self._measured[name] for at in self._positions[commit]), *reported])

    def _stretches(self, edits: Collection[int]) -> list[range]:
        """Runs of positions in which a case runs the same code."""
        starts = [at for at in range(len(self._commits)) if at not in self.read or at in edits]
        return list(map(range, starts, [*starts[1:], len(self._commits)]))
