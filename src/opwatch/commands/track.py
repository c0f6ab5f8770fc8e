"""`opwatch track`: measure what is missing, pair each revision with the one before, and publish the site."""

import logging
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from asv.console import log

from ..builds.histories.ranges import evenly_spread, including_start, newest_patches, oldest_first, on_branches
from ..labs.protocol import Lab, open_store
from ..model.case import Case
from ..model.comparison import Plan
from ..model.selection import Selection
from ..model.shards import Shard
from ..project.project import Project
from ..report.failures import failure_lines
from ..report.site.accepted import accepted_reasons, read_accepted
from ..report.site.layout import DATA_FOLDER
from ..report.tracking import TrackSummary
from ..results.benchmark_list import save_suite
from ..results.breakages import find_breakages
from ..results.lineage import Lineage, fork_points
from ..results.receipts import finish_receipt, start_receipt
from ..results.recovery import require_no_conflict
from ..results.table import Testbed, read_table
from ..search.anchoring import anchor_series
from ..search.listing import find_cases
from ..search.tracker import Tracker
from ..system.console import say, show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from ..system.text import counted
from .publish import publish

_REVISIONS_IN_FIRST_RUN = 3
_SITE_HINT = (
    "`asv publish` and `asv gh-pages` would replace this site with asv's. "
    'To keep it, add "opwatch": {"site": "opwatch"} to the config.'
)


def track(
    lab: Lab,
    ranges: Sequence[str],
    selection: Selection,
    factor: float,
    max_revisions: int | None = None,
    retry: bool = False,
    shard: Shard | None = None,
    minor_releases: bool = False,
) -> ExitCode:
    project, history = lab.project, lab.history
    require_no_conflict(project.results_dir)
    labs = lab.in_each_environment()
    history.fetch()
    store = open_store(labs[0])
    stored = store.commits_by_environment()
    measured: set[str] = set().union(*stored.values())
    if minor_releases and (not project.tracks_releases or project.tracks_nightlies):
        raise OpwatchError("--minor-releases needs a history of releases. In a repository, name each tag as 'TAG^!'.")

    def thinned(commits: Sequence[str]) -> list[str]:
        return evenly_spread(newest_patches(history, commits) if minor_releases else commits, max_revisions)

    if ranges:
        commits = _commits_in(lab, ranges, thinned)
    elif project.framework:
        commits = thinned(_measured_and_newer(lab, measured))
    else:
        in_each_environment = [stored.get(one.environment.name, set()) for one in labs]
        commits = thinned(_commits_since_last_run(lab, in_each_environment, measured))
    say(f"Tracking {counted(len(commits), 'revision')}, up to {history.label(commits[-1])}")
    suite, cases = find_cases(labs[0], commits, selection)
    save_suite(project.results_dir, suite)

    plan, receipt = Plan(factor), None
    if shard:
        mark = shard.mark(cases, "track", project.history_name, tuple(ranges), commits[-1], max_revisions, factor)
        cases, plan = shard.take(cases), plan.share(shard.fraction)
        receipt = start_receipt(project.results_dir, mark, cases)
    present = [commit for commit, position in history.positions(measured).items() if position >= 0]
    walked = Lineage(history, oldest_first(history, [*commits, *present]), project.branches)
    describe = partial(failure_lines, skips_said=set())
    trackers = [Tracker(one, cases, plan, retry, describe) for one in labs]
    steps = [step for tracker in trackers for step in tracker.run(commits, measured, walked)]

    table = read_table(project, history)
    if sum(anchor_series(one, table, set(commits), cases) for one in labs):
        table = read_table(project, history)
    lineage, selected = Lineage(history, table.commits, project.branches), set(cases)
    testbeds = {Testbed(store.machine.name, one.environment.name) for one in labs}
    own = (one for one in find_breakages(table, lineage) if one.testbed in testbeds and one.case in selected)
    breakages = [one for one in own if not one.commits.isdisjoint(commits)]
    entries = read_accepted(project, history) if breakages else []
    accepted = accepted_reasons(entries, table.cases)
    undecided = [one for tracker in trackers for one in tracker.undecided]
    uncompared = [commit for commit in commits if any(tracker.is_uncompared(commit) for tracker in trackers)]
    has_pairs = any(tracker.compared for tracker in trackers)
    findings = TrackSummary(steps, breakages, accepted, undecided, uncompared, has_pairs)
    tried = {one.case for one in breakages}.union(*(tracker.cases_with_points(commits) for tracker in trackers))
    # Another shard may have a name's other cases.
    never_measured = [] if shard else _never_measured(selection, cases, tried)
    had_failure = (
        never_measured or suite.broken or findings.unmended or any(tracker.had_failure for tracker in trackers)
    )
    exit_code = ExitCode.COULD_NOT_MEASURE if had_failure else ExitCode.OK
    if receipt:
        finish_receipt(project.results_dir, receipt, exit_code)

    is_first_site = not (project.html_dir / DATA_FOLDER).exists()
    # asv warns once for each result file of a commit on no branch, and years of results can hold thousands.
    with log.set_level(logging.WARNING if project.framework else logging.ERROR):
        publish(project, history, table=table)
    if tried or shard:
        show(findings.text(project, history, factor))
    for line in never_measured:
        show(line)
    show(f"\nTo open the site: {_preview_command(project)}")
    if is_first_site and not project.has_our_site and project.settings.site is None:
        show(_SITE_HINT)
    return exit_code


def _never_measured(selection: Selection, cases: Sequence[Case], tried: set[Case]) -> list[str]:
    """A skip is no failure, but a run that measured nothing of what was asked for is no pass."""
    if not tried:
        return ["No selected case has a value at any of these revisions."]
    left_out = selection.names_left_out(cases, tried)
    return [f"{option} '{name}' has no value at any of these revisions." for option, name in left_out]


def _commits_in(lab: Lab, ranges: Sequence[str], thinned: Callable[[Sequence[str]], list[str]]) -> list[str]:
    """The oldest first. Those on separate branches can be compared only through a commit that the branches share."""
    history = lab.history
    listed = [commit for one in ranges for commit in including_start(history, one)]
    # One range keeps its own order, since a start on a side branch may be newer than the commits after it.
    chosen = oldest_first(history, thinned(oldest_first(history, listed) if ranges[1:] else listed))
    if forks := set(fork_points(history, chosen, lab.project.branches)):
        say(f"The revisions lie on separate branches, so the run adds {counted(len(forks), 'commit')} where they fork.")
    return oldest_first(history, [*chosen, *forks])


def _measured_and_newer(lab: Lab, measured: set[str]) -> list[str]:
    """The oldest first. At first, it takes the newest few."""
    history, branches = lab.history, lab.project.branches
    known, new = measured & on_branches(history, branches), history.newer_than(measured, branches)
    if not known and not new:
        raise OpwatchError("This history has no revision that can run here.")
    return oldest_first(history, [*known, *new] if known else new[:_REVISIONS_IN_FIRST_RUN])


def _commits_since_last_run(lab: Lab, in_each_environment: Sequence[set[str]], measured: set[str]) -> list[str]:
    """For a project with its own benchmarks, whose years of results would all be built again to fill their gaps.

    Each branch starts at its newest measured commit, which an interrupted run may have left unfinished.
    """
    history, commits = lab.history, set[str]()
    for branch in lab.project.branches:
        newest_first = history.on_branch(branch)
        for known in [one for one in in_each_environment if not one.isdisjoint(newest_first)] or [measured]:
            last = next((at for at, commit in enumerate(newest_first) if commit in known), _REVISIONS_IN_FIRST_RUN - 1)
            commits.update(newest_first[: last + 1])
    if not commits:
        raise OpwatchError("The config's `branches` hold no commit. Name a range.")
    return oldest_first(history, commits)


def _preview_command(project: Project) -> str:
    asv, folder = Path(sys.executable).with_name("asv"), Path.cwd()
    program = asv.relative_to(folder) if asv.is_relative_to(folder) else asv
    option, path = "--html-dir", project.html_dir
    if project.framework is None and project.config_file and project.config_file != folder / "asv.conf.json":
        # asv needs a config even for a preview, and looks only in the working folder.
        option, path = "--config", project.config_file
    return shlex.join([str(program), "preview", "--browser", option, os.path.relpath(path, folder)])
