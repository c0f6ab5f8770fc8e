"""Finds the commits between the two wheels at which a search has ended."""

from collections.abc import Callable

from ..builds.histories.releases import ReleaseHistory
from ..builds.histories.source_commits import fetch_originals, recorded_commit
from ..labs.protocol import Lab
from ..model.steps import SearchReport, SourceRange, Step
from ..project.nightlies import UPSTREAMS, Upstream, day_of, dev_version
from ..system.console import say
from ..system.errors import BuildError

# A wheel that has left the cache must be installed again, so only the largest steps are looked up.
_STEPS_LOOKED_UP = 5

# Given the repository and two of its commits, the command that searches between them.
CommandFor = Callable[[str, str, str], str]


def with_source_ranges(lab: Lab, report: SearchReport, deadline: float, command_for: CommandFor) -> SearchReport:
    upstream = UPSTREAMS.get(lab.project.package)
    if upstream is None or not isinstance(lab.history, ReleaseHistory) or report.interrupted:
        return report
    steps = (
        step.model_copy(update={"source": _source_range(lab, upstream, step, command_for)})
        if rank < _STEPS_LOOKED_UP and lab.now() < deadline
        else step
        for rank, step in enumerate(report.steps)
    )
    return report.model_copy(update={"steps": tuple(steps)})


def _source_range(lab: Lab, upstream: Upstream, step: Step, command_for: CommandFor) -> SourceRange | None:
    old, new = (_commit_of(lab, upstream, name) for name in step.ends)
    if not (old and new):
        return None
    first_day, last_day = (day_of(version) if (version := dev_version(name)) else None for name in step.ends)
    are_copies = False
    if upstream.original_in_subject and (first_day or last_day):
        originals = fetch_originals(upstream, [old, new])
        (old, new), are_copies = originals or (old, new), originals is None
    return SourceRange(
        repository=upstream.repository,
        after=old,
        commit=new,
        on_nightly_branch=are_copies,
        days=(last_day - first_day).days if first_day and last_day else None,
        command=command_for(upstream.repository, old, new) if old != new else None,
    )


def _commit_of(lab: Lab, upstream: Upstream, name: str) -> str | None:
    try:
        site = lab.environment.build(lab.history, lab.history.resolve(name)).root
    except BuildError as error:
        say(f"{error}\nSo its commit is not known.")
        return None
    commit = recorded_commit(upstream, site) if site else None
    if commit is None:
        say(f"{lab.project.package} {name} does not record its commit, so the report can't give the range of commits.")
    return commit
