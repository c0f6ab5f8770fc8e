"""`opwatch track`: measure what is missing, then publish."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from asv.commands.publish import Publish
from asv.console import log
from asv.results import iter_results_for_machine
from asv.util import pick_n

from . import suite
from .builds.history import with_start
from .cases import Selection
from .console import counted, progress, say
from .errors import OpwatchError
from .measure.runner import RunOptions
from .project import Project
from .record import Recording, record_revision
from .report.history import largest_changes, without_value
from .store import UNBUILT, Sheet

_FIRST_RUN_REVISIONS = 3


def track(
    project: Project, ranges: Sequence[str], selection: Selection, steps: int | None, retry: bool
) -> tuple[str, bool]:
    """Returns the summary to print, and whether everything was either measured or skipped."""
    if project.framework is None:
        raise OpwatchError("`opwatch track` needs a config with opwatch.framework. Use `asv run` here.")
    history, conf = project.history, project.conf
    history.pull()
    host = project.machine()
    commits = _revisions(project, host, ranges)
    if steps:
        commits = pick_n(commits, steps)
    summaries, clean = [], True
    for environment in project.environments():
        builds = {commit: partial(environment.build, history, commit) for commit in commits}
        found = suite.discover(environment.bare(), reversed(builds.values()), conf.benchmark_dir)
        cases = selection.pick(found.cases)
        host.save(conf.results_dir)
        found.save(conf)
        sheets = {c: Sheet.open(project.results_dir, host, environment, c, history.get_date(c)) for c in commits}
        missing = {c: [case for case in cases if _is_missing(sheets[c].status(case), retry)] for c in commits}
        total = sum(map(len, missing.values()))
        say(f"{counted(len(commits), 'revision')} on {host.machine}, {counted(total, 'case')} to measure")
        with progress(total, project.framework) as bar:
            for commit in (commit for commit in commits if missing[commit]):
                bar.set_description(f"{project.framework} {history.label(commit)}")
                done = []
                for one in record_revision(
                    sheets[commit], builds[commit], missing[commit], RunOptions.of(conf), Recording()
                ):
                    done.append(one)
                    bar.update()
                for line in without_value(done):
                    say(f"{history.label(commit)}: {line}")
                clean &= all(one.ended is None or one.ended.status == "skipped" for one in done)
        clean &= not found.broken
        summaries.append(largest_changes([(history.label(c), sheets[c]) for c in commits], cases))
    with log.set_level(logging.WARNING):
        Publish.run(conf, pull=False)
    return "\n\n".join(filter(None, summaries)), clean


def _is_missing(status: str | None, retry: bool) -> bool:
    # A build may have failed for want of a network, so it is always tried again.
    return status in (None, UNBUILT) or (retry and status != "measured")


def _revisions(project: Project, host: Any, ranges: Sequence[str]) -> list[str]:
    """Oldest first."""
    history = project.history
    if ranges:
        commits = {commit for range_spec in ranges for commit in with_start(history, range_spec)}
    else:
        measured = {one.commit_hash for one in iter_results_for_machine(project.conf.results_dir, host.machine)}
        new = history.get_new_branch_commits(project.conf.branches, measured)
        on_branches = {c for branch in project.conf.branches for c in history.get_branch_commits(branch)}
        known = measured & on_branches
        commits = {*known, *(new if known else new[:_FIRST_RUN_REVISIONS])}
        if not commits:
            raise OpwatchError("This history has no revision that can run here.")
    positions = history.get_revisions(commits)
    return sorted(commits, key=positions.__getitem__)
