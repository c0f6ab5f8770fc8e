"""Matches the code that cases run with the diffs of a history, and has a search walk the commits that matter."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from ..builds.targets import RevisionTarget
from ..labs.protocol import Lab
from ..measure.footprints.edits import read_edits, unreadable_commits
from ..model.footprint import CodeList
from ..model.question import Purpose
from ..system.console import say
from ..system.errors import BuildError
from ..system.text import counted
from .positions.candidates import find_candidates
from .positions.walk import walk
from .range_search import Search


def walk_between_points(lab: Lab, search: Search, commits: Sequence[str], parts: Sequence[tuple[int, int]]) -> None:
    """Each part has the positions of two neighbouring points of the survey. Raises OutOfTime."""
    history, narrowing = lab.history, search.narrowing

    @lru_cache(maxsize=2)
    def code_at(position: int) -> Mapping[str, CodeList] | None:
        search.require_time_to_survey()
        try:
            return lab.list_code(RevisionTarget.at(history, commits[position]), list(search.cases.values()))
        except BuildError:
            return None

    for first, last in parts:
        line = commits[first : last + 1]
        # Releases have no diffs.
        if len(line) < 3 or history.published_version(line[0]) is not None:
            continue
        edits = read_edits(history, line, lab.project.package)
        unreadable = unreadable_commits(history, line, lab.project.package)
        readable = {position for position in range(first + 1, last + 1) if commits[position] not in unreadable}
        if not edits:
            search.revisions.read |= readable
            continue
        if (before := code_at(first)) is None or (after := code_at(last)) is None:
            continue
        reached = {name: code.places() for name, code in before.items()}
        reached |= {name: code.places() | reached.get(name, set()) for name, code in after.items()}
        candidates = find_candidates(
            {position: edits[commit] for position, commit in enumerate(line, first) if commit in edits},
            reached,
            narrowing.compare(Purpose.PROBE, first, last, before),
        )
        for name, positions in candidates.reaching.items():
            narrowing.candidates[name].update(positions)
        search.revisions.read |= readable
        count = counted(len({at for positions in candidates.reaching.values() for at in positions}), "commit")
        say(f"From {history.label(line[0])} to {history.label(line[-1])}, code that a case runs is edited in {count}.")
        walk(narrowing, first, last, candidates, new_cases=after.keys() - before.keys())
