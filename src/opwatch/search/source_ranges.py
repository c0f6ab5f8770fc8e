"""Finds the commits between the two wheels at which a search has ended."""

import re
from collections.abc import Callable

from packaging.utils import canonicalize_name
from packaging.version import Version

from ..builds.contents import Contents, Installed, installed_at
from ..builds.histories.releases import ReleaseHistory
from ..builds.histories.source_commits import fetch_originals, recorded_commit
from ..labs.protocol import Lab
from ..model.steps import SearchReport, SourceRange, Step, StepKind
from ..project.nightlies import UPSTREAMS, Upstream, day_of, dev_version
from ..system.console import say
from ..system.errors import BuildError
from .range_search import Search

# A wheel that has left the cache must be installed again, so only the largest steps are looked up.
_STEPS_LOOKED_UP = 5
_REPOSITORY = re.compile(r"https://(github\.com|gitlab\.com|codeberg\.org|bitbucket\.org)/(?!sponsors/)[\w.-]+/[\w.-]+")

# Given the repository and two of its commits, the command that searches between them.
CommandFor = Callable[[str, str, str], str]


def with_source_ranges(
    lab: Lab, search: Search, report: SearchReport, command_for: Callable[[Step], CommandFor]
) -> SearchReport:
    """Each step between two releases is also given the package's name, and the releases that it passes over."""
    if not isinstance(lab.history, ReleaseHistory):
        return report
    steps = []
    for rank, step in enumerate(report.steps):
        source = None
        if rank < _STEPS_LOOKED_UP and search.has_time:
            with search.extra():
                source = _source_range(lab, step, command_for(step))
        passed_over = tuple(lab.history.left_out_between(*step.ends))
        kind = StepKind.RANGE if passed_over and step.kind == StepKind.COMMIT else step.kind
        facts = {"source": source, "package": lab.project.distribution, "passed_over": passed_over, "kind": kind}
        steps.append(step.model_copy(update={**facts, "is_one_revision": step.is_one_revision and not passed_over}))
    return report.model_copy(update={"steps": tuple(steps), "interrupted": search.interrupt is not None})


def _source_range(lab: Lab, step: Step, command_for: CommandFor) -> SourceRange | None:
    upstream = UPSTREAMS.get(lab.project.package)
    if upstream is None:
        return _between_tags(lab, step, command_for) if lab.project.is_any_package else None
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


def _between_tags(lab: Lab, step: Step, command_for: CommandFor) -> SourceRange | None:
    if any(map(dev_version, step.ends)) or (package := _installed(lab, step.commit)) is None:
        return None
    metadata = package.distribution.metadata
    # Such as "Source Code, https://...". A link to the issues names the repository too.
    links = sorted([*metadata.get_all("Project-URL", []), *metadata.get_all("Home-page", [])], key=_is_not_source)
    found = next(filter(None, map(_REPOSITORY.search, links)), None)
    repository = found[0].removesuffix(".git") if found else "ITS_REPOSITORY"
    old, new = sorted(step.ends, key=Version)
    return SourceRange(repository=repository, after=old, commit=new, command=command_for(repository, old, new))


def _is_not_source(link: str) -> bool:
    return not re.match(r"source|repo|code|github", link, re.IGNORECASE)


def _installed(lab: Lab, name: str) -> Installed | None:
    try:
        build = lab.environment.build(lab.history, lab.history.resolve(name))
    except BuildError as error:
        say(f"{error}\nSo its commit is not known.")
        return None
    packages = installed_at([build.root]) if build.root else Contents.of(build).packages
    return packages.get(canonicalize_name(lab.project.distribution))


def _commit_of(lab: Lab, upstream: Upstream, name: str) -> str | None:
    if (package := _installed(lab, name)) is None:
        return None
    commit = recorded_commit(upstream, package.site)
    if commit is None:
        say(f"{lab.project.package} {name} does not record its commit, so the report can't give the range of commits.")
    return commit
