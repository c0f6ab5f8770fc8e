"""`opwatch bisect` and `opwatch hunt`."""

import contextlib
import time
from dataclasses import dataclass
from itertools import dropwhile

from ..builds.history import require_limit, with_start
from ..builds.sides import side_at
from ..cases import Selection
from ..check import Comparison
from ..console import say
from ..errors import BuildError, OpwatchError
from ..lab import Lab
from ..measure.paired import Plan
from ..measure.process import OutOfTime
from ..record import record_comparison
from ..shards import Mark, Receipt, Shard
from ..store import Sheet, record_path
from ..verdict import BROKEN, UNSURE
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


def bisect(lab: Lab, good: str, bad: str, selection: Selection, plan: Plan) -> Search:
    history = lab.project.history
    first, last = history.get_hash_from_name(good), history.get_hash_from_name(bad)
    between = history.get_hashes_from_range(f"{first}..{last}")[::-1]
    if first != last and not between:
        raise OpwatchError(f"{bad} does not come after {good}. Give the older revision first.")
    require_limit(between)
    prober = Prober(lab, [first, *between[:-1], last], selection, plan)
    lab.build(prober.sides(first, last))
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
    return Search(_steps(prober, narrowing), len(prober.built), finished, unsure)


def hunt(
    lab: Lab, range_spec: str, selection: Selection, plan: Plan, points: int, resume: bool, shard: Shard | None = None
) -> tuple[Search, Mark | None]:
    project, history = lab.project, lab.project.history
    commits = list(dropwhile(lambda commit: not _builds(lab, commit), with_start(history, range_spec)))
    if len(commits) < 2:
        raise OpwatchError(f"The range '{range_spec}' does not hold the two revisions that a step needs.")
    prober = Prober(lab, commits, selection, shard.share_of(plan) if shard else plan)
    host, environment = lab.machine(), lab.environment
    host.save(project.conf.results_dir)
    prober.suite.save(project.conf)
    mark = receipt = None
    if shard:
        cases = list(prober.cases.values())
        mark = shard.mark(cases, "hunt", project.history_name, range_spec, commits[-1], points, plan.factor)
        prober.cases = {case.name: case for case in shard.take(cases)}
        receipt = Receipt(project.results_dir, mark, prober.cases.values())
    prober.keep_journal(record_path(project.results_dir, host.machine, environment.name, "hunt"), resume)

    def store_points(old: str, new: str, comparison: Comparison) -> None:
        base, head = (Sheet.open(project.results_dir, host, environment, c, history.get_date(c)) for c in (old, new))
        record_comparison(base, head, comparison, replace_head=False)

    prober.on_comparison = store_points
    narrowing, finished = Narrowing(prober.compare), False
    last_ran = sweep(prober.compare, narrowing, len(commits), prober.cases, points)
    if last_ran == {} and not shard:
        raise OpwatchError("No selected case runs at two revisions of this range.")
    with contextlib.suppress(OutOfTime):
        narrowing.run()
        finished = last_ran is not None
    steps = _steps(prober, narrowing)
    _mark_mended(steps, [history.full_name(commit) for commit in commits], last_ran or {})
    # A range that the budget cut short would stay beside the commit that a later run narrows it to.
    lasting = [step for step in steps if finished or step["kind"] == COMMIT]
    StepLog(record_path(project.results_dir, host.machine, environment.name, "steps")).add(lasting)
    if receipt:
        receipt.write(exit_code=0)
    return Search(steps, len(prober.built), finished), mark


def _mark_mended(steps: list[Step], names: list[str], last_ran: dict[str, int]) -> None:
    for step in steps:
        for case in step["cases"]:
            if case["verdict"] == BROKEN and last_ran.get(case["name"], 0) > names.index(step["commit"]):
                case["undone_by"] = names[last_ran[case["name"]]]


def _builds(lab: Lab, commit: str) -> bool:
    try:
        lab.build([side_at(lab.project.history, commit)])
    except BuildError as error:
        say(f"{error}\nStarting after it.")
        return False
    return True


def _steps(prober: Prober, narrowing: Narrowing) -> list[Step]:
    history, commits = prober.lab.project.history, prober.commits
    oldest_first = sorted(narrowing.steps().items(), key=lambda item: item[0][1:])
    steps = [
        make_step(history, kind, commits[old], commits[new], cases.values()) for (kind, old, new), cases in oldest_first
    ]
    mark_undone(steps)
    steps = largest_first(steps)
    for step in steps[:_STEPS_TO_EXPLAIN]:
        worst = next((case for case in step["cases"] if case["ratio"] and case["metric"] == "time"), None)
        if worst and time.monotonic() < prober.plan.deadline:
            sides = prober.sides(*(history.get_hash_from_name(step[end]) for end in ("after", "commit")))
            worst["profile"] = prober.lab.top_lines(sides, prober.cases[worst["name"]], worst["ratio"] < 1)
    return steps
