"""Works out which commits may affect each case, from the places that commits edit and those that cases reach."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...model.footprint import ANY_CODE, Edit, Place
from ...model.verdict import Outcome

# A place that more cases reach than this is shared code, which a few cases watch on behalf of all.
_MOST_CASES = 48
# Among the cases of one metric and pass, sorted by value, these watch shared code. The smallest shows added overhead
# best, and the larger ones show an added copy.
_WATCHING_QUANTILES = (0, 0.4, 0.75)
# Each value of these metrics needs a process of its own.
_OWN_PROCESS = ("first_call", "import")


@dataclass(frozen=True)
class Candidates:
    """Both fields have positions in the range, by the name of a case."""

    # The commits that edit anything which the case reaches.
    reaching: Mapping[str, Collection[int]]
    # Those of them after which the case is to be measured.
    watched: Mapping[str, Collection[int]]


class _Cases(NamedTuple):
    reaching: set[str]
    watching: set[str]


def find_candidates(
    edits: Mapping[int, Edit], reached: Mapping[str, Collection[Place]], outcomes: Mapping[str, Outcome]
) -> Candidates:
    """`outcomes` give each case's metric, pass and rough size."""
    cases_at: dict[Place, _Cases] = {}
    for place in {place for edit in edits.values() for place in edit.places}:
        if names := {name for name, places in reached.items() if place in places}:
            cases_at[place] = _cases(names, outcomes)
    everyone = _cases(set(reached), outcomes)
    unseen = {name for name, places in reached.items() if ANY_CODE in places}
    # Watching the time of the import would build nearly every commit.
    watching = {name for name in unseen if name not in outcomes or outcomes[name].metric not in _OWN_PROCESS}
    out_of_sight = _Cases(unseen, _cases(watching, outcomes).watching)
    traced = set(cases_at)
    reaching, watched = defaultdict[str, set[int]](set), defaultdict[str, set[int]](set)
    for position, edit in sorted(edits.items()):
        hit = _joined([cases_at[place] for place in edit.places if place in cases_at])
        in_doubt = _joined([hit, *[out_of_sight] * bool(edit.places), *[everyone] * edit.is_indirect])
        for name in in_doubt.reaching:
            reaching[name].add(position)
        for name in in_doubt.watching:
            watched[name].add(position)
        # Code that comes and goes between two traces is in neither. The cases that its commit reaches may run it.
        for place in edit.introduced - traced:
            cases_at[place] = _joined([hit, cases_at[place]]) if place in cases_at else hit
    return Candidates(dict(reaching), dict(watched))


def _cases(names: set[str], outcomes: Mapping[str, Outcome]) -> _Cases:
    return _Cases(names, names if len(names) <= _MOST_CASES else _watchers(names, outcomes))


def _joined(groups: Collection[_Cases]) -> _Cases:
    return _Cases(
        {name for group in groups for name in group.reaching}, {name for group in groups for name in group.watching}
    )


def _watchers(names: Collection[str], outcomes: Mapping[str, Outcome]) -> set[str]:
    kinds = defaultdict(list)
    for outcome in (outcomes[name] for name in names if name in outcomes and outcomes[name].base_value is not None):
        kinds[outcome.metric, outcome.pass_].append((outcome.base_value, outcome.name))
    return {
        sorted(sized)[int(quantile * len(sized))][1]
        for (metric, _), sized in kinds.items()
        if metric not in _OWN_PROCESS
        for quantile in _WATCHING_QUANTILES
    } or set(sorted(names)[:_MOST_CASES])
