"""`opwatch bisect`: find the commits behind every case that differs between two revisions."""

from pathlib import Path

from ..builds.histories.ranges import require_limit
from ..builds.targets import RevisionTarget
from ..labs.listing import find_cases
from ..labs.protocol import Lab, deadline
from ..labs.search import Search
from ..model.comparison import Plan
from ..model.selection import Selection
from ..model.steps import SearchReport
from ..model.verdict import Verdict
from ..report.output import write_json
from ..report.steps import search_text
from ..stats.narrowing import Purpose, changed
from ..system.console import show
from ..system.errors import OpwatchError, OutOfTime
from ..system.exits import ExitCode


def bisect(
    lab: Lab,
    good: str,
    bad: str,
    selection: Selection,
    factor: float,
    time_budget: float | None = None,
    json_file: Path | None = None,
) -> ExitCode:
    history = lab.history
    history.fetch()
    plan = Plan(factor, deadline(lab, time_budget))
    first, last = history.resolve(good), history.resolve(bad)
    between = history.in_range(f"{first}..{last}")[::-1]
    if first != last and not between:
        raise OpwatchError(f"{bad} does not come after {good}. Give the older revision first.")
    require_limit(between)
    commits = [first, *between[:-1], last]
    _, cases = find_cases(lab, commits, selection)
    lab.build([RevisionTarget.at(history, first), RevisionTarget.at(history, last)])

    search = Search(lab, commits, cases, plan)
    try:
        ends = search.compare(Purpose.NARROW, 0, len(commits) - 1, search.cases)
    except OutOfTime:
        raise OpwatchError("The time budget ran out before the two ends were compared.") from None
    if not any(outcome.ratio or outcome.verdict == Verdict.BROKEN for outcome in ends.values()):
        raise OpwatchError(f"No selected case runs: {next(iter(ends.values())).reason}")
    search.narrowing.add(0, len(commits) - 1, changed(ends))
    finished = search.narrow()

    unsure = sum(outcome.verdict == Verdict.UNSURE for outcome in ends.values())
    report = SearchReport(steps=search.steps(), builds=search.build_count, finished=finished, unsure=unsure)
    show(search_text(report))
    write_json(json_file, report)
    return ExitCode.OK
