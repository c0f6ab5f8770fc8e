"""`opwatch sweep`: time an operator's implementations over a grid, on one build or paired on two."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..builds.configured import ConfiguredTarget, configured
from ..builds.targets import resolve_target
from ..contract import envvars
from ..contract.messages import Status
from ..contract.sweep import Kernel
from ..labs.matrix import ChosenEnvironment
from ..labs.protocol import Lab, Sides, deadline
from ..model.case import Case
from ..model.comparison import Comparison, Finding, Plan
from ..model.comparison_report import Circumstances
from ..model.gpu import Throughput, all_joined
from ..model.grid import Grid
from ..model.measurement import RunContext
from ..model.sampling import Sampling
from ..model.selection import Selection
from ..model.sweep import SweepReport, SweepRow, find_cliffs
from ..model.table import Entry, Group
from ..model.verdict import Side, Verdict
from ..report.output import ReportFiles, empty_old_reports
from ..report.reproduce import variables_for
from ..report.sweep import rows_of, show_sweep, sweep_command
from ..report.table import row_line
from ..report.versus import arguments_fact
from ..system.console import say
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from ..tables.engine import fill
from ..tables.grid_cases import GridCases, cases_of_grid, require_memory
from ..tables.lab_bench import LabBench
from .frameworks import usual_side

_COUNTING = Sampling(independent_rounds=1)

# For each case, the fields of its row that measuring gives.
_Measured = dict[Case, dict[str, Any]]
_OnKnown = Callable[[Case, dict[str, Any]], None]


def sweep(
    lab: Lab,
    operator: str,
    sides: Sequence[str],
    grid: Grid,
    selection: Selection,
    factor: float,
    files: ReportFiles,
    kernels: Sequence[Kernel] = (),
) -> ExitCode:
    """Without a side, it uses the framework that is installed beside opwatch, or else the newest revision."""
    project = lab.project
    if project.framework is None:
        raise OpwatchError("`sweep` needs a project of operators. Give --framework, or make one with `opwatch init`.")
    cases = cases_of_grid(lab, project.framework.name, operator, grid, selection, kernels)
    sides = sides or ["HEAD" if project.is_library else usual_side(project.package)]
    require_memory(cases.timings, 2 if len({case.implementation for case in cases.timings}) > 1 else len(sides))
    lab.history.fetch()
    targets = [resolve_target(project, lab.history, side) for side in sides]
    empty_old_reports(files.json, files.markdown, files.html)
    lab.build(targets)

    words = ["opwatch", "sweep", operator, *(target.argument for target in targets), *project.options]
    words += [word for kernel in kernels for word in ("--kernel", f"{kernel.file}:{kernel.function}")]
    labels = (targets[0].label, targets[1].label) if len(targets) == 2 else None
    thread_counts = grid.threads or [project.settings.threads]
    plan = Plan(factor, deadline(lab, None), measures_all=True).share(1 / len(thread_counts))
    rows: list[SweepRow] = []
    for threads in thread_counts:

        def announce(case: Case, fields: dict[str, Any], threads: int = threads) -> None:
            say(row_line(rows_of(_row(case, fields, None, threads, grid, words), project.package, labels)[-1]))

        own = [configured(target, threads, **{envvars.SWEEP: cases.request}) for target in targets]
        if len(own) == 2:
            contexts, measured = _on_two_builds(lab, (own[0], own[1]), cases.timings, plan, announce)
        else:
            contexts, measured = _on_one_build(lab, own[0], cases.timings, plan, announce)
        moved = _bytes_moved(lab, own[-1], cases, [case for case in cases.timings if measured[case]["seconds"]])
        in_order = (case for group in _by_point(cases.timings) for case in group)
        rows += [_row(case, measured[case], moved.get(case), threads, grid, words) for case in in_order]

    circumstances = Circumstances(
        package=project.package,
        base=contexts[Side.BASE],
        head=contexts[Side.HEAD],
        hardware=ChosenEnvironment(lab, None).hardware(),
        gpu_conditions=all_joined(row.gpu_conditions for row in rows),
        variables=variables_for(project),
    )
    implementations = {row.implementation for row in rows}
    report = SweepReport(
        operator=str(cases.timings[0].operator),
        implementation=implementations.pop() if len(implementations) == 1 else None,
        base=labels[Side.BASE] if labels else None,
        head=targets[-1].label,
        factor=factor,
        exit_code=_exit_code(rows),
        setup=circumstances,
        cases=tuple(rows),
        cliffs=tuple(find_cliffs(rows)),
    )
    show_sweep(report, arguments_fact(cases.timings), files)
    return report.exit_code


def _by_point(cases: Sequence[Case]) -> list[list[Case]]:
    points = defaultdict(list)
    for case in cases:
        points[case.pass_, case.work, case.facts.layout, case.device].append(case)
    return list(points.values())


def _on_two_builds(
    lab: Lab, sides: Sides, cases: Sequence[Case], plan: Plan, on_known: _OnKnown
) -> tuple[tuple[RunContext, RunContext], _Measured]:
    """This is `compare`, on the grid's cases."""

    def fields_of(comparison: Comparison) -> _Measured:
        outcomes = {finding.case: finding.outcome() for finding in comparison.findings}
        return {case: {**dict(one), "seconds": one.head_value} for case, one in outcomes.items()}

    def announce(comparison: Comparison) -> None:
        for case, fields in fields_of(comparison).items():
            on_known(case, fields)

    plan = replace(plan, only_modules=tuple({case.benchmark.module for case in cases}))
    compared = lab.compare(sides, Selection.of(case.name for case in cases), plan, announce)
    return compared.contexts, fields_of(compared)


def _on_one_build(
    lab: Lab, target: ConfiguredTarget, cases: Sequence[Case], plan: Plan, on_known: _OnKnown
) -> tuple[tuple[RunContext, RunContext], _Measured]:
    framework = lab.project.package
    groups: list[Group] = [
        [Entry(framework, case, case.implementation or framework) for case in point] for point in _by_point(cases)
    ]
    bench = LabBench(lab, {framework: target})
    fill(groups, bench, plan, lambda entry: on_known(entry.case, _fields_of(entry, plan.factor)))
    measured = {entry.case: _fields_of(entry, plan.factor) for group in groups for entry in group}
    return (bench.context, bench.context), measured


def _fields_of(entry: Entry, factor: float) -> dict[str, Any]:
    """A row of one build has the keys of a comparison's, with a verdict only if it has no time."""
    failure, timing = entry.failure, entry.timing
    fields = dict(Finding(entry.case, entry.case, factor, failure=failure).outcome())
    if timing is None:
        is_at_fault = failure and (failure.status == Status.WRONG or (entry.case.is_kernel and not failure.is_skip))
        reason = fields["reason"].removeprefix(f"{Side.BASE.label}: ") if failure else "the time budget ran out"
        return fields | {
            "verdict": Verdict.BROKEN if is_at_fault else Verdict.SKIPPED,
            "reason": reason,
            "seconds": None,
        }
    rounds = entry.finding.rounds if entry.finding else len(entry.round_seconds)
    fields |= {"verdict": None, "reason": None, "incomplete": False, "rounds": rounds}
    fields |= {"seconds": timing.seconds, "head_value": timing.seconds, "seconds_interval": timing.seconds_interval}
    fields |= {"beside_baseline": timing if timing.against else None, "gpu_conditions": entry.gpu_conditions}
    if on_gpu := entry.gpu_effort:
        gaps = (Side.HEAD.label,) * on_gpu.includes_gaps
        fields |= {"throughput": Throughput.of(on_gpu, timing.seconds), "includes_launch_gaps": gaps}
    return fields


def _bytes_moved(lab: Lab, target: ConfiguredTarget, cases: GridCases, timed: Sequence[Case]) -> dict[Case, Any]:
    counted = lab.measure({target: [cases.traffic[case] for case in timed]}, _COUNTING)
    values = {one.case: one.value for _, finished in counted for one in finished}
    return {case: values[cases.traffic[case]] for case in timed}


def _row(
    case: Case, measured: Mapping[str, Any], moved: float | None, threads: int, grid: Grid, words: Sequence[str]
) -> SweepRow:
    in_name = dict(word.split("=", 1) for word in str(case.work).split() if "=" in word)
    settings = {name: in_name.get(name, "") for name in grid.settings}
    seconds = measured["seconds"]
    row = SweepRow.model_validate(
        {
            **measured,
            "implementation": case.implementation,
            "shape": case.shape,
            "threads": threads,
            "settings": settings,
            "bytes": moved,
            "gb_per_s": moved / seconds / 1e9 if moved and seconds else None,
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
