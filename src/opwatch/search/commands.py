"""`opwatch bisect` and `opwatch hunt`."""

import contextlib
import time
from dataclasses import dataclass
from itertools import dropwhile

from ..builds.history import with_start
from ..builds.sides import Builder
from ..cases import Selection
from ..check import Comparison
from ..console import say
from ..errors import BuildError, OpwatchError
from ..measure.paired import Plan
from ..measure.process import OutOfTime
from ..project import Project
from ..record import record_comparison
from ..store import Sheet, record_path
from ..verdict import BROKEN, UNSURE
from .explain import top_lines
from .narrowing import CHECK, COMMIT, Narrowing, changed
from .prober import Prober
from .steps import Step, StepLog, largest_first, make_step, mark_undone
from .sweep import sweep

_STEPS_TO_EXPLAIN = 5


@dataclass(frozen=True)
class Search:
    steps: list[Step]
    builds: int
    # False if the time budget ended it.
    finished: bool
    # Cases whose ends could be told neither apart nor alike.
    unsure: int = 0


def bisect(project: Project, good: str, bad: str, selection: Selection, plan: Plan) -> Search:
    history = project.history
    first, last = history.get_hash_from_name(good), history.get_hash_from_name(bad)
    between = history.get_hashes_from_range(f"{first}..{last}")[::-1]
    if first != last and not between:
        raise OpwatchError(f"{bad} does not come after {good}. Give the older revision first.")
    prober = Prober(project, [first, *between[:-1], last], selection, plan)
    for end in (first, last):
        prober.builder.commit(end)
    narrowing, finished, end = Narrowing(prober.compare), False, len(prober.commits) - 1
    try:
        ends = prober.compare(CHECK, 0, end, prober.cases)
    except OutOfTime:
        raise OpwatchError("The time budget ran out before the two ends were compared.") from None
    if not any(outcome["ratio"] or outcome["verdict"] == BROKEN for outcome in ends.values()):
        raise OpwatchError(f"No selected case runs: {next(iter(ends.values()))['reason']}")
    narrowing.add(0, end, changed(ends))
    with contextlib.suppress(OutOfTime):
        narrowing.run()
        finished = True
    unsure = sum(outcome["verdict"] == UNSURE for outcome in ends.values())
    return Search(_steps(project, prober, narrowing), len(prober.built), finished, unsure)


def hunt(project: Project, range_spec: str, selection: Selection, plan: Plan, points: int, resume: bool) -> Search:
    history = project.history
    builder = Builder(project)
    commits = list(dropwhile(lambda commit: not _builds(builder, commit), with_start(history, range_spec)))
    if len(commits) < 2:
        raise OpwatchError(f"The range '{range_spec}' does not hold the two revisions that a step needs.")
    prober = Prober(project, commits, selection, plan)
    host, environment = project.machine(), prober.builder.environment
    host.save(project.conf.results_dir)
    prober.suite.save(project.conf)
    prober.keep_journal(record_path(project.results_dir, host.machine, environment.name, "hunt"), resume)

    def store_points(old: str, new: str, comparison: Comparison) -> None:
        base, head = (Sheet.open(project.results_dir, host, environment, c, history.get_date(c)) for c in (old, new))
        record_comparison(base, head, comparison, replace_head=False)

    prober.on_comparison = store_points
    narrowing, finished, last_ran = Narrowing(prober.compare), False, {}
    with contextlib.suppress(OutOfTime):
        last_ran = sweep(prober.compare, narrowing, len(commits), prober.cases, points)
        if not last_ran:
            raise OpwatchError("No selected case runs at two revisions of this range.")
        narrowing.run()
        finished = True
    steps = _steps(project, prober, narrowing)
    names = [history.full_name(commit) for commit in commits]
    for step in steps:
        for case in step["cases"]:
            if case["verdict"] == BROKEN and last_ran.get(case["name"], 0) > names.index(step["commit"]):
                case["undone_by"] = names[last_ran[case["name"]]]
    # A range that the budget cut short would stay beside the commit that a later run narrows it to.
    lasting = [step for step in steps if finished or step["kind"] == COMMIT]
    StepLog(record_path(project.results_dir, host.machine, environment.name, "steps")).add(lasting)
    return Search(steps, len(prober.built), finished)


def _builds(builder: Builder, commit: str) -> bool:
    try:
        builder.commit(commit)
    except BuildError as error:
        say(f"{error}\nStarting after it.")
        return False
    return True


def _steps(project: Project, prober: Prober, narrowing: Narrowing) -> list[Step]:
    history, commits = project.history, prober.commits
    oldest_first = sorted(narrowing.steps().items(), key=lambda item: item[0][1:])
    steps = [
        make_step(history, kind, commits[old], commits[new], cases.values()) for (kind, old, new), cases in oldest_first
    ]
    mark_undone(steps)
    steps = largest_first(steps)
    for step in steps[:_STEPS_TO_EXPLAIN]:
        worst = next((case for case in step["cases"] if case["ratio"] and case["metric"] == "time"), None)
        if worst and time.monotonic() < prober.plan.deadline:
            base, head = (prober.builder.commit(history.get_hash_from_name(step[end])) for end in ("after", "commit"))
            case = prober.cases[worst["name"]]
            worst["profile"] = top_lines((base, head), case, prober.options, project.package, worst["ratio"] < 1)
    return steps
