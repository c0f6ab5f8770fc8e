"""`opwatch bisect`: find the commits behind every case that differs between two revisions."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from ..builds.histories.routes import Route, route_between
from ..builds.histories.source_commits import ends_on_main
from ..builds.targets import InterpreterTarget, RevisionTarget, Target, names_environment, resolve_sides
from ..labs.matrix import chosen_python
from ..labs.protocol import Lab, deadline
from ..model.comparison import Plan
from ..model.question import Purpose
from ..model.selection import Selection
from ..model.steps import SearchReport
from ..model.verdict import Verdict
from ..own_work.lab import WorkLab
from ..report.output import empty_old_reports, write_json
from ..report.reproduce import bisect_from_source, shell_line
from ..report.steps import search_text
from ..search.listing import find_cases
from ..search.positions.narrowing import Narrowing
from ..search.positions.questions import Outcomes, changed, doubts_at_ends
from ..search.range_search import Search
from ..search.source_ranges import with_source_ranges
from ..system.console import show
from ..system.errors import OpwatchError, OutOfTime
from ..system.exits import ExitCode
from ..system.startup import seconds_since_start
from .bisect_environments import EnvironmentSearch
from .compare_work import require_work_to_run, search_settings


def bisect(
    lab: Lab,
    good: str,
    bad: str,
    selection: Selection,
    factor: float,
    time_budget: float | None = None,
    json_file: Path | None = None,
    allow_incomplete: bool = False,
    options: Sequence[str] = (),
    environments: Sequence[str] = (),
) -> ExitCode:
    """`options` are repeated in the command that goes on from source."""
    history, project = lab.history, lab.project
    history.fetch()
    sides: tuple[Target, Target] | None = None
    if names_environment(good) or names_environment(bad):
        sides = resolve_sides(project, history, good, bad, chosen_python(environments))
    route = None
    if sides is None or not any(isinstance(side, InterpreterTarget) for side in sides):
        route = route_between(history, *ends_on_main(project, history, good, bad))
        sides = RevisionTarget.at(history, route.commits[route.ends[0]]), RevisionTarget.at(history, route.commits[-1])
    elif not isinstance(lab, WorkLab):
        raise OpwatchError("To search between two environments, name your code with --script or --stmt.")
    empty_old_reports(json_file)
    lab.build(sides)
    plan = Plan(factor, deadline(lab, time_budget))
    doubts = require_work_to_run(lab, sides, plan.deadline)
    report = search_settings(lab, sides[0], selection, plan).model_copy(update={"omissions": doubts})
    interrupt = None
    if not (report.ends and sides[0].identity == sides[1].identity):
        if route:
            found, interrupt = _search_revisions(lab, route, selection, plan, options)
        else:
            assert isinstance(lab, WorkLab)
            search = EnvironmentSearch(lab, sides, plan, options)
            found, interrupt = search.run(selection), search.interrupt
        report = report.model_copy(update={"ends": ()}).followed_by(found)
    report = report.model_copy(update={"seconds": seconds_since_start()})
    advice = _advice(lab) if route and isinstance(lab, WorkLab) else ""
    show(search_text(report, history.limitation() if route else None, advice))
    write_json(json_file, report)
    if interrupt:
        raise interrupt
    return report.exit_code(allow_incomplete or project.settings.allow_incomplete)


def _advice(lab: WorkLab) -> str:
    words = ["opwatch", "bisect", "OLD_VENV", "NEW_VENV", *lab.work.model_copy(update={"packages": ()}).options]
    return (
        f"Only {lab.project.package} was changed. If yours is slower all the same, name another package with "
        "--package, or search all that you upgraded:\n"
        f"  {shell_line(words, {})}"
    )


def _search_revisions(
    lab: Lab, route: Route, selection: Selection, plan: Plan, options: Sequence[str]
) -> tuple[SearchReport, KeyboardInterrupt | None]:
    """Also returns the interrupt that has ended it, if any."""
    first, last = route.ends
    suite, cases = find_cases(lab, route.commits, selection)
    search = Search(lab, route, cases, plan)
    search.omissions += suite.import_errors
    narrowing = search.narrowing
    try:
        ends = narrowing.compare(Purpose.NARROW, first, last, search.cases)
    except OutOfTime:
        raise OpwatchError("The time budget ran out before the two ends were compared.") from None
    narrowing.undecided |= {(first, last, name): outcome for name, outcome in doubts_at_ends(ends).items()}
    with search.stage():
        _search_each_side(narrowing, route, changed(ends))
    # Whatever neither side explains is searched from end to end. That is everything, if there is one side only.
    narrowing.add(first, last, _unexplained(narrowing, route, changed(ends)))
    with search.stage():
        narrowing.run()
    unsure = sum(outcome.verdict == Verdict.UNSURE for outcome in ends.values())
    report = search.report(ends.values()).model_copy(update={"unsure": unsure, "ends": tuple(ends.values())})
    command_for = partial(bisect_from_source, lab.project, options)
    return with_source_ranges(lab, search, report, lambda _: command_for), search.interrupt


def _search_each_side(narrowing: Narrowing, route: Route, changes: Outcomes) -> None:
    """First the commits that only one end has. Then those that both have, since a merge may have dropped a change."""
    if route.base is None:
        return
    for stops_of_legs in ([leg.stops for leg in route.legs], [[leg.start, leg.own_start] for leg in route.legs]):
        names = _unexplained(narrowing, route, changes)
        for stops in stops_of_legs:
            _check_between(narrowing, stops, names)
        narrowing.run()


def _check_between(narrowing: Narrowing, stops: Sequence[int], names: Collection[str]) -> None:
    """Compare each stop with the last one at which the case ran."""
    starts = dict.fromkeys(names, stops[0])
    for stop in stops[1:]:
        by_start = defaultdict(list)
        for name, start in starts.items():
            if start != stop:
                by_start[start].append(name)
        for start, group in by_start.items():
            for name, outcome in narrowing.check(start, stop, group).items():
                if outcome.verdict == Verdict.BROKEN:
                    del starts[name]
                else:
                    starts[name] = stop


def _unexplained(narrowing: Narrowing, route: Route, changes: Outcomes) -> Outcomes:
    """A slowdown from end to end is explained by one on the head's side, or by a speed-up on the base's side."""
    explained = set()
    for span, cases in narrowing.steps().items():
        is_on_base = span.new <= route.ends[0]
        for name, outcome in cases.items():
            verdicts = {outcome.verdict, changes[name].verdict}
            if verdicts == {Verdict.SLOWER, Verdict.FASTER} if is_on_base else len(verdicts) == 1:
                explained.add(name)
    return {name: outcome for name, outcome in changes.items() if name not in explained}
