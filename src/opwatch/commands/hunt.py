"""`opwatch hunt`: list every step in a range, including those that were undone before its end."""

from collections.abc import Mapping, Sequence
from itertools import dropwhile
from pathlib import Path

from ..builds.histories.ranges import including_start
from ..builds.targets import RevisionTarget
from ..labs.listing import find_cases
from ..labs.protocol import Lab, deadline, open_store
from ..labs.search import Search
from ..model.comparison import Comparison, Plan
from ..model.selection import Selection
from ..model.shards import Shard
from ..model.steps import SearchReport, Step, StepKind, StepOutcome
from ..model.verdict import Verdict
from ..report.output import write_json
from ..report.steps import search_text
from ..results.benchmark_list import save_suite
from ..results.receipts import finish_receipt, start_receipt
from ..results.record import record_comparison
from ..stats.sweep import sweep
from ..system.console import say, show
from ..system.errors import BuildError, OpwatchError
from ..system.exits import ExitCode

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
) -> ExitCode:
    project, history = lab.project, lab.history
    history.fetch()
    plan = Plan(factor, deadline(lab, time_budget), times_base_alone=True)
    commits = list(dropwhile(lambda commit: not _builds(lab, commit), including_start(history, range_spec)))
    if len(commits) < 2:
        raise OpwatchError(f"The range '{range_spec}' does not hold the two revisions that a step needs.")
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
        record_comparison(store.pair(old, new), comparison, replace_head=False)

    search = Search(lab, commits, cases, plan, journal, store_points)
    last_ran = sweep(search.compare, search.narrowing, len(commits), search.cases, points)
    if last_ran == {} and not shard:
        raise OpwatchError("No selected case runs at two revisions of this range.")
    finished = search.narrow() and last_ran is not None
    names = [history.name(commit) for commit in commits]
    steps = tuple(_mark_mended(step, names, last_ran or {}) for step in search.steps())

    # An unfinished range is not stored, because it would stay beside the commit that a later run narrows it to.
    store.step_log().add(step for step in steps if finished or step.kind == StepKind.COMMIT)
    if receipt:
        finish_receipt(project.results_dir, receipt, ExitCode.OK)
    report = SearchReport(steps=steps, builds=search.build_count, finished=finished, shard=mark)
    show(search_text(report))
    write_json(json_file, report)
    return ExitCode.OK


def _builds(lab: Lab, commit: str) -> bool:
    try:
        lab.build([RevisionTarget.at(lab.history, commit)])
    except BuildError as error:
        say(f"{error}\nStarting after it.")
        return False
    return True


def _mark_mended(step: Step, names: Sequence[str], last_ran: Mapping[str, int]) -> Step:
    """A case that this step broke is undone if it ran at a later revision."""

    def marked(case: StepOutcome) -> StepOutcome:
        is_mended = case.verdict == Verdict.BROKEN and last_ran.get(case.name, 0) > names.index(step.commit)
        return case.model_copy(update={"undone_by": names[last_ran[case.name]]}) if is_mended else case

    return step.with_cases(map(marked, step.cases))
