"""`opwatch track`: measure what is missing, confirm what seems to have moved, and publish the site."""

import logging
import os
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from asv.console import log
from asv.util import pick_n

from ..builds.histories.ranges import including_start, oldest_first, on_branches
from ..labs.listing import find_cases
from ..labs.protocol import Lab, open_store
from ..labs.tracker import Tracker
from ..model.comparison import Plan
from ..model.selection import Selection
from ..model.shards import Shard
from ..project.project import Project
from ..report.failures import failure_lines
from ..report.site.accepted import accepted_reasons, read_accepted
from ..report.tracking import Findings
from ..results.benchmark_list import save_suite
from ..results.breakages import find_breakages
from ..results.lineage import Lineage
from ..results.receipts import finish_receipt, start_receipt
from ..results.recovery import require_no_conflict
from ..results.table import Setup, read_table
from ..system.console import say, show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from ..system.text import counted
from .publish import publish

_REVISIONS_IN_FIRST_RUN = 3


def track(
    lab: Lab,
    ranges: Sequence[str],
    selection: Selection,
    factor: float,
    max_revisions: int | None = None,
    retry: bool = False,
    shard: Shard | None = None,
) -> ExitCode:
    project, history = lab.project, lab.history
    if project.framework is None:
        raise OpwatchError("`opwatch track` needs a config with opwatch.framework. Use `asv run` here.")
    require_no_conflict(project.results_dir)
    labs = lab.in_each_environment()
    history.fetch()
    store = open_store(labs[0])
    measured = store.measured_commits()
    commits = _commits_to_track(lab, ranges, measured)
    commits = pick_n(commits, max_revisions) if max_revisions else commits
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
    lineage, selected = Lineage(history, table.commits, project.branches), set(cases)
    setups = {Setup(store.machine.name, one.environment.name) for one in labs}
    own = (one for one in find_breakages(table, lineage) if one.setup in setups and one.case in selected)
    breakages = [one for one in own if not one.commits.isdisjoint(commits)]
    accepted = accepted_reasons(read_accepted(project.accepted_file, history), table.cases) if breakages else {}
    findings = Findings(steps, breakages, accepted, sum(tracker.unconfirmed for tracker in trackers))
    had_failure = suite.broken or findings.unmended or any(tracker.had_failure for tracker in trackers)
    exit_code = ExitCode.COULD_NOT_MEASURE if had_failure else ExitCode.OK
    if receipt:
        finish_receipt(project.results_dir, receipt, exit_code)

    with log.set_level(logging.WARNING):
        publish(project, history, table=table)
    show(findings.text(history, factor))
    show(f"\nTo open the site: {_preview_command(project)}")
    return exit_code


def _commits_to_track(lab: Lab, ranges: Sequence[str], measured: set[str]) -> list[str]:
    """The oldest first. Without a range: those measured before and all newer ones, or at first the newest few."""
    history, branches = lab.history, lab.project.branches
    if ranges:
        return oldest_first(history, (commit for one in ranges for commit in including_start(history, one)))
    known, new = measured & on_branches(history, branches), history.newer_than(measured, branches)
    if not known and not new:
        raise OpwatchError("This history has no revision that can run here.")
    return oldest_first(history, [*known, *new] if known else new[:_REVISIONS_IN_FIRST_RUN])


def _preview_command(project: Project) -> str:
    asv, folder = Path(sys.executable).with_name("asv"), project.started_in
    program = asv.relative_to(folder) if asv.is_relative_to(folder) else asv
    return shlex.join([str(program), "preview", "--browser", "--html-dir", os.path.relpath(project.html_dir, folder)])
