"""`opwatch sweep`: time one operator over a grid, on one build or paired on two."""

import importlib.util
import json
import math
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product

import psutil

from ..builds.build import Build, with_threads
from ..builds.builder import Builder
from ..builds.histories import open_history
from ..builds.targets import resolve_target
from ..labs.frameworks import tracked_suite
from ..measure import comparison
from ..measure.options import WorkerOptions
from ..measure.solo import measure_alone
from ..measure.worker_pair import WorkerPair
from ..model.case import GPU_TIME, Case, Device, Tier
from ..model.comparison import Finding, Plan
from ..model.comparison_report import Setup
from ..model.gpu import GpuWork
from ..model.measurement import Measurement, RunContext, Status
from ..model.patterns import of_operator
from ..model.selection import Selection
from ..model.sweep import Grid, SweepReport, SweepRow, find_cliffs
from ..model.verdict import LEVEL, Side, Verdict
from ..project.project import Project
from ..report.output import ReportFiles, empty_old_reports
from ..report.reproduce import variables_for
from ..report.sweep import show_sweep, sweep_command
from ..stats.estimators import estimate
from ..system.console import progress
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from ..system.hardware import Hardware, gpus
from ..system.text import did_you_mean

# On one build, each case is timed in this many processes, and its interval comes from their scatter.
_ROUNDS = 5


@dataclass(frozen=True)
class _Cases:
    timings: list[Case]
    # For each timing, the case that counts its bytes.
    traffic: dict[Case, Case]
    # The value of OPWATCH_SWEEP under which the suite has these cases.
    request: str


def sweep(
    project: Project,
    operator: str,
    sides: Sequence[str],
    grid: Grid,
    selection: Selection,
    factor: float,
    files: ReportFiles,
) -> ExitCode:
    """Without a side, it uses the framework that is installed beside opwatch, or else the newest revision."""
    if project.framework is None:
        raise OpwatchError("`sweep` needs a project of operators. Give --framework, or make one with `opwatch init`.")
    cases = _cases_of(project, operator, grid, selection)
    _require_memory(cases.timings, max(len(sides), 1))
    is_installed = not project.is_library and importlib.util.find_spec(project.package)
    sides = sides or [sys.executable if is_installed else "HEAD"]
    thread_counts = grid.threads or [project.settings.threads]
    options = replace(WorkerOptions.of(project), only_modules=(cases.timings[0].benchmark.module,))
    rows: list[SweepRow] = []
    with project.exclusive():
        history = open_history(project)
        history.fetch()
        targets = [resolve_target(project, history, side) for side in sides]
        empty_old_reports(files.json, files.markdown, files.html)
        builds = [Builder(project).build(target).with_variables(OPWATCH_SWEEP=cases.request) for target in targets]
        for threads in thread_counts:
            own = [with_threads(build, threads) for build in builds]
            plan = Plan(factor, time.monotonic() + project.settings.seconds_allowed(), measures_all=True)
            if len(own) == 2:
                contexts, measured = _paired(own, cases.timings, options, plan.share(1 / len(thread_counts)))
            else:
                contexts, measured = _alone(own[0], cases.timings, options, factor)
            counted = [cases.traffic[case] for case, row in measured.items() if row["seconds"]]
            moved = {one.case: one.value for one in _measure_once(own[-1], counted, options)}
            words = ["opwatch", "sweep", operator, *(target.argument for target in targets), *project.options]
            rows += [
                _row(case, measured[case], moved.get(cases.traffic[case]), threads, grid, words)
                for case in cases.timings
            ]
    setup = Setup(
        package=project.package,
        base=contexts[0],
        head=contexts[1],
        hardware={name: str(value) for name, value in asdict(Hardware.detect()).items()},
        variables=variables_for(project),
    )
    report = SweepReport(
        operator=str(cases.timings[0].operator),
        base=builds[0].label if len(builds) == 2 else None,
        head=builds[-1].label,
        factor=factor,
        exit_code=_exit_code(rows),
        setup=setup,
        cases=tuple(rows),
        cliffs=tuple(find_cliffs(rows)),
    )
    show_sweep(report, files)
    return report.exit_code


def _cases_of(project: Project, operator: str, grid: Grid, selection: Selection) -> _Cases:
    """Nothing is built yet, so a mistake in the grid costs no time."""
    owner = _declaration_of(project, operator, grid)
    request = json.dumps({"declaration": owner, "points": list(grid.points())})
    suite = tracked_suite(project, OPWATCH_SWEEP=request)
    cases = [case for case in suite.cases if case.benchmark.is_generated]
    if not cases:
        raise OpwatchError("\n".join(one.reason for one in suite.broken) or f"{operator} has no such case.")
    has_gpu = bool(gpus()) or all(case.device == Device.CUDA for case in cases) or GPU_TIME in selection.metrics
    device = selection.device or (None if has_gpu else Device.CPU)
    passes = {(case.setup_key, case.pass_) for case in cases}
    for case, direction in product(cases, selection.passes):
        if (case.setup_key, direction) not in passes:
            raise OpwatchError(
                f"{case.operator} has no {direction} pass here for {case.work}. Leave it out of the grid."
            )
    timings = replace(selection, device=device, metrics=selection.metrics or ("time",)).pick(cases)
    traffic = {(case.setup_key, case.pass_): case for case in cases if case.metric.name == "traffic"}
    timings.sort(key=lambda case: case.pass_ != "forward")
    return _Cases(timings, {case: traffic[case.setup_key, case.pass_] for case in timings}, request)


def _declaration_of(project: Project, operator: str, grid: Grid) -> str:
    """An operator may have several. This picks the plainest one that takes the grid's parameters and shapes."""
    request = json.dumps({"declaration": "", "points": []})
    suite = tracked_suite(project, OPWATCH_SWEEP=request)
    declared = [case for case in suite.cases if case.work and case.is_timing]
    cases = [case for case in declared if _owner(case).rpartition(".")[2] == operator]
    if not cases:
        try:
            Selection(tier=None, operators=(operator,)).pick(declared)
        except OpwatchError as error:
            raise OpwatchError("\n".join([*suite.import_errors, str(error)])) from None
        named = of_operator(operator, declared)
        cases = [case for case in declared if case in named]
    dimensions = {len(shape) for shape in grid.shapes}
    names = sorted({str(case.operator) for case in cases})
    if len(names) > 1 and not all(operator in case.aliases for case in cases):
        raise OpwatchError(f"'{operator}' could mean {', '.join(names)}. Name one of them.")
    fitting = [case for case in cases if set(grid.settings) <= set(case.benchmark.parameters)]
    if not fitting:
        known = sorted({name for case in cases for name in case.benchmark.parameters})
        if (unknown := next((name for name in grid.settings if name not in known), None)) is None:
            raise OpwatchError(f"No one declaration of {names[0]} takes all of {', '.join(grid.settings)}.")
        takes = f"It has {', '.join(known)}.{did_you_mean(unknown, known)}" if known else "It has none."
        raise OpwatchError(f"{names[0]} has no parameter '{unknown}'. {takes}")

    def rank(case: Case) -> tuple[bool, ...]:
        return len(case.shape) not in dimensions, bool(case.implementation), case.tier == Tier.WIDE

    return _owner(min(fitting, key=rank))


def _owner(case: Case) -> str:
    return case.benchmark.name.rpartition(".")[0]


def _require_memory(cases: Sequence[Case], sides: int) -> None:
    largest = max(cases, key=lambda case: case.needed_bytes or 0)
    needed, free = sides * (largest.needed_bytes or 0), psutil.virtual_memory().available
    if needed > free:
        raise OpwatchError(
            f"{largest.work} needs about {needed / 1e9:,.1f} GB of memory with its check, "
            f"and {free / 1e9:.1f} GB is free. Take it out of the grid."
        )


# The fields of a row that measuring gives, for each case.
_Measured = tuple[tuple[RunContext, RunContext], dict[Case, dict[str, object]]]


def _paired(builds: Sequence[Build], cases: Sequence[Case], options: WorkerOptions, plan: Plan) -> _Measured:
    with WorkerPair.of(builds[0], builds[1], options) as pair:
        compared = comparison.compare(pair, Selection.of(case.name for case in cases), plan)
    outcomes = {finding.case: finding.outcome() for finding in compared.findings}
    return compared.contexts, {case: {**dict(one), "seconds": one.head_value} for case, one in outcomes.items()}


def _alone(build: Build, cases: Sequence[Case], options: WorkerOptions, factor: float) -> _Measured:
    logs: dict[Case, list[float]] = defaultdict(list)
    failed: dict[Case, dict[str, object]] = {}
    work: dict[Case, GpuWork | None] = {}
    context = RunContext()
    with progress(_ROUNDS * len(cases), build.label) as bar:
        for _ in range(_ROUNDS):
            for one in _measure_once(build, [case for case in cases if case not in failed], options):
                context = one.context or context
                if one.failure:
                    outcome = Finding(one.case, one.case, factor, failure=one.failure).outcome()
                    verdict = Verdict.BROKEN if one.failure.status == Status.WRONG else Verdict.SKIPPED
                    reason = str(outcome.reason).removeprefix(f"{Side.BASE.label}: ")
                    failed[one.case] = {**dict(outcome), "verdict": verdict, "reason": reason, "seconds": None}
                else:
                    logs[one.case].append(math.log(statistics.median(one.samples)))
                    work[one.case] = one.gpu_work
                bar.update()
    measured = {}
    for case in set(cases) - set(failed):
        found = estimate(logs[case], 1 - LEVEL)
        numbers = {"seconds": found.ratio, "head_value": found.ratio, "seconds_interval": (found.low, found.high)}
        plain = {"verdict": None, "reason": None, "incomplete": False, "rounds": _ROUNDS}
        measured[case] = {**dict(Finding(case, case, factor).outcome()), **plain, **numbers}
        if done := work[case]:
            gaps = (Side.HEAD.label,) * done.includes_gaps
            measured[case] |= {"throughput": done.throughput(found.ratio), "includes_launch_gaps": gaps}
    return (context, context), {**measured, **failed}


def _measure_once(build: Build, cases: Sequence[Case], options: WorkerOptions) -> list[Measurement]:
    once = replace(options, attributes={"rounds": 1})
    return [one for finished in measure_alone(lambda: build, cases, once, allows_launch_gaps=True) for one in finished]


def _row(
    case: Case, measured: Mapping[str, object], moved: float | None, threads: int, grid: Grid, words: Sequence[str]
) -> SweepRow:
    in_name = dict(word.split("=", 1) for word in str(case.work).split() if "=" in word)
    settings = {name: in_name.get(name, "") for name in grid.settings}
    seconds = measured["seconds"]
    row = SweepRow.model_validate(
        {
            **measured,
            "shape": case.shape,
            "threads": threads,
            "settings": settings,
            "bytes": moved,
            "gb_per_s": moved / seconds / 1e9 if moved and isinstance(seconds, float) else None,
            "command": "",
        }
    )
    return row.model_copy(update={"command": sweep_command(words, row)})


def _exit_code(rows: Sequence[SweepRow]) -> ExitCode:
    """Every point was asked for by name, so one that can't run is no pass."""
    verdicts = {row.verdict for row in rows}
    if Verdict.BROKEN in verdicts:
        return ExitCode.BROKEN
    if Verdict.SLOWER in verdicts:
        return ExitCode.SLOWER
    has_gaps = Verdict.SKIPPED in verdicts or any(row.incomplete for row in rows) or verdicts == {Verdict.UNSURE}
    return ExitCode.COULD_NOT_MEASURE if has_gaps else ExitCode.OK
