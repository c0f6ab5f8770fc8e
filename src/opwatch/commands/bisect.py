"""`opwatch bisect`: find the commits behind every case that differs between two revisions."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from ..builds.histories.routes import Route, route_between
from ..builds.histories.source_commits import ends_on_main
from ..builds.targets import RevisionTarget
from ..labs.protocol import Lab, deadline
from ..model.comparison import Plan, are_main_cases_unsure
from ..model.question import Purpose
from ..model.selection import Selection
from ..model.verdict import Verdict
from ..report.output import empty_old_reports, write_json
from ..report.reproduce import bisect_from_source
from ..report.steps import search_text
from ..search.listing import find_cases
from ..search.positions.narrowing import Narrowing
from ..search.positions.questions import Outcomes, changed, has_run, is_in_doubt
from ..search.range_search import Search
from ..search.source_ranges import with_source_ranges
from ..system.console import show
from ..system.errors import OpwatchError, OutOfTime
from ..system.exits import ExitCode
from .compare_work import require_work_to_run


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
) -> ExitCode:
    """`options` are repeated in the command that goes on from source."""
    history = lab.history
    history.fetch()
    plan = Plan(factor, deadline(lab, time_budget))
    route = route_between(history, *ends_on_main(lab.project, history, good, bad))
    first, last = route.ends
    empty_old_reports(json_file)
    base, head = (RevisionTarget.at(history, route.commits[end]) for end in route.ends)
    lab.build([base, head])
    doubts = require_work_to_run(lab, (base, head), plan.deadline)
    suite, cases = find_cases(lab, route.commits, selection)

    search = Search(lab, route, cases, plan)
    search.omissions += [*suite.import_errors, *doubts]
    narrowing = search.narrowing
    try:
        ends = narrowing.compare(Purpose.NARROW, first, last, search.cases)
    except OutOfTime:
        raise OpwatchError("The time budget ran out before the two ends were compared.") from None
    if not any(has_run(outcome) or outcome.verdict == Verdict.BROKEN for outcome in ends.values()):
        raise OpwatchError(f"No selected case runs: {next(iter(ends.values())).reason}")
    is_none_decided = all(outcome.verdict in (Verdict.UNSURE, Verdict.SKIPPED) for outcome in ends.values())
    is_none_decided |= are_main_cases_unsure(ends.values())
    for name, outcome in ends.items():
        if is_in_doubt(outcome) or (is_none_decided and outcome.verdict == Verdict.UNSURE):
            narrowing.undecided[first, last, name] = outcome
    with search.stage():
        _search_each_side(narrowing, route, changed(ends))
    # Whatever neither side explains is searched from end to end. That is everything, if there is one side only.
    narrowing.add(first, last, _unexplained(narrowing, route, changed(ends)))
    with search.stage():
        narrowing.run()

    unsure = sum(outcome.verdict == Verdict.UNSURE for outcome in ends.values())
    report = search.report().model_copy(update={"unsure": unsure})
    report = with_source_ranges(lab, report, plan.deadline, partial(bisect_from_source, lab.project, options))
    show(search_text(report, history.limitation()))
    write_json(json_file, report)
    if search.interrupt:
        raise search.interrupt
    return report.exit_code(allow_incomplete or lab.project.settings.allow_incomplete)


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
