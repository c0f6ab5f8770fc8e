"""`opwatch hunt`: list every step in a range, including those that were undone before its end."""

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from ..builds.histories.routes import Route, route_of_range
from ..builds.targets import RevisionTarget
from ..labs.protocol import Lab, deadline, open_store
from ..model.comparison import Comparison, Plan
from ..model.selection import Selection
from ..model.shards import Shard
from ..model.steps import Step, StepKind
from ..own_work.lab import WorkLab
from ..own_work.opening import is_tracked
from ..report.output import empty_old_reports, write_json
from ..report.reproduce import bisect_from_source
from ..report.steps import search_text
from ..results.benchmark_list import save_suite
from ..results.receipts import finish_receipt, start_receipt
from ..results.record import record_comparison
from ..results.table import read_table
from ..search.anchoring import anchor_series
from ..search.listing import find_cases
from ..search.positions.questions import CLEAR_MARGINS
from ..search.positions.survey import Surveyed, survey
from ..search.range_search import Search
from ..search.source_ranges import with_source_ranges
from ..search.suspect_commits import SuspectCommits
from ..system.console import say, show
from ..system.errors import BuildError, OpwatchError
from ..system.exits import ExitCode
from ..system.startup import seconds_since_start
from .compare_work import require_work_to_run, search_settings

DEFAULT_POINTS = 17


def hunt(
    lab: Lab,
    range_spec: str,
    selection: Selection,
    factor: float,
    points: int = DEFAULT_POINTS,
    resume: bool = True,
    time_budget: float | None = None,
    shard: Shard | None = None,
    json_file: Path | None = None,
    allow_incomplete: bool = False,
    sweep_only: bool = False,
    options: Sequence[str] = (),
) -> ExitCode:
    """`options` are repeated in the command that goes on from source."""
    project, history = lab.project, lab.history
    history.fetch()
    route = route_of_range(history, range_spec)
    commits = route.commits
    if len(commits) < 2:
        raise OpwatchError(f"The range '{range_spec}' does not hold the two revisions that a step needs.")
    empty_old_reports(json_file)
    doubts: tuple[str, ...] = ()
    base, head = (RevisionTarget.at(history, commits[end]) for end in route.ends)
    # The search steps around an end that does not build.
    with contextlib.suppress(BuildError):
        lab.build([base, head] if isinstance(lab, WorkLab) else [])
    plan = Plan(factor, deadline(lab, time_budget), times_base_alone=True)
    with contextlib.suppress(BuildError):
        doubts = require_work_to_run(lab, (base, head), plan.deadline)
    of_settings = search_settings(lab, base, selection, plan)
    suite, cases = find_cases(lab, commits, selection)
    store = open_store(lab)
    save_suite(project.results_dir, suite)

    mark = receipt = None
    if shard:
        mark = shard.mark(cases, "hunt", project.history_name, range_spec, commits[-1], points, factor)
        cases, plan = shard.take(cases), plan.share(shard.fraction)
        receipt = start_receipt(project.results_dir, mark, cases)
    journal = store.journal(cases)
    if not resume:
        journal.forget({case.name for case in cases})

    def store_points(old: str, new: str, comparison: Comparison) -> None:
        record_comparison(store.pair(old, new), comparison)

    def store_steps(steps: Iterable[Step]) -> None:
        store.step_log().add(step.model_copy(update={"side": None}) for step in steps if step.side or not route.base)

    def store_at_once(step: Step) -> None:
        # A smaller change may yet turn out to be part of a creep.
        clear = [case for case in step.cases if case.is_past_factor(CLEAR_MARGINS)]
        if clear and step.kind == StepKind.COMMIT:
            store_steps([step.with_cases(clear)])

    search = Search(lab, route, cases, plan, journal, store_points, store_at_once)
    search.omissions += [*suite.import_errors, *doubts]
    suspects = SuspectCommits(lab, search, commits)
    if not sweep_only:
        search.narrowing.find_candidates = suspects.read_between
    with search.stage():
        survey_within = partial(_survey_each_side, lab, search, route, points, suspects.add_part)
        surveys = survey_within(search.seconds_to_survey)
        search.narrowing.run()
        if any(surveyed.was_thinned for surveyed in surveys):
            # Whatever time is left goes to the points that were dropped.
            surveys = survey_within(lambda: math.inf)
            search.narrowing.run()
        seen = {name for surveyed in surveys for name in surveyed.seen}
        if not seen and not shard:
            raise OpwatchError("No selected case runs at two revisions of this range.")
        search.note_never_ran(sorted(search.cases.keys() - seen))
        if not sweep_only:
            suspects.walk()
    with search.stage():
        search.narrowing.run()
    report = search.report().model_copy(update={"shard": mark})

    # An unfinished range is not stored, because it would stay beside the commit that a later run narrows it to.
    store_steps(
        step for step in report.steps if step.kind == StepKind.COMMIT or (report.finished and not report.undecided)
    )
    if not search.interrupt and (not isinstance(lab, WorkLab) or is_tracked(project, lab.work)):
        with search.stage():
            anchor_series(lab, read_table(project, history), set(commits), cases, search.deadline)
    with_sources = with_source_ranges(lab, search, report, lambda _: partial(bisect_from_source, project, options))
    report = of_settings.model_copy(update={"ends": ()}).followed_by(with_sources)
    exit_code = report.exit_code(allow_incomplete or project.settings.allow_incomplete)
    if receipt and not search.interrupt:
        finish_receipt(project.results_dir, receipt, exit_code)
    report = report.model_copy(update={"seconds": seconds_since_start()})
    show(search_text(report, history.limitation()))
    write_json(json_file, report)
    if search.interrupt:
        raise search.interrupt
    return exit_code


def _survey_each_side(
    lab: Lab,
    search: Search,
    route: Route,
    points: int,
    on_part: Callable[[int, int], None],
    seconds_left: Callable[[], float],
) -> list[Surveyed]:
    """Survey the commits that only one end has, the head's first."""
    stretches = [(leg.own_start, leg.end) for leg in route.legs]
    if route.base and route.merge_base is None:
        stretches = [route.ends]
    longest = max(last - first for first, last in stretches)
    surveys = []
    for start, last in (stretch for stretch in stretches if stretch[0] < stretch[1]):
        first = search.first_that_builds(start, last)
        if first > start:
            say(f"Starting at {lab.history.label(route.commits[first])}, since the revisions before it don't build.")
        count = 1 + math.ceil((points - 1) * (last - start) / longest)
        surveyed = survey(search.narrowing, first, last, search.cases, count, seconds_left, on_part)
        surveys.append(surveyed)
        if surveyed.points[-1] < last:
            reached, end = (lab.history.label(route.commits[position]) for position in (surveyed.points[-1], last))
            search.omissions.append(f"Nothing after {reached} was searched, because {end} does not build.")
    return surveys
