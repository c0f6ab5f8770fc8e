"""`opwatch sweep`: time one operator over a grid, on one build or paired on two."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..builds.configured import ConfiguredTarget, configured
from ..builds.targets import resolve_target
from ..contract import envvars
from ..contract.messages import Status
from ..labs.matrix import ChosenEnvironment
from ..labs.protocol import Lab, Sides, deadline
from ..model.case import Case
from ..model.comparison import Finding, Plan
from ..model.comparison_report import Circumstances
from ..model.gpu import Throughput
from ..model.measurement import Measurement, RunContext
from ..model.sampling import Sampling
from ..model.selection import Selection
from ..model.sweep import Grid, SweepReport, SweepRow, find_cliffs
from ..model.verdict import LEVEL, Side, Verdict
from ..report.output import ReportFiles, empty_old_reports
from ..report.reproduce import variables_for
from ..report.sweep import show_sweep, sweep_command
from ..stats.estimators import estimate
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from .frameworks import usual_side
from .grid_cases import GridCases, cases_of_grid, require_memory

# On one build, a case's interval comes from the scatter of this many processes.
_TIMING = Sampling(independent_rounds=5, allows_launch_gaps=True, shows_rounds=True)
_COUNTING = Sampling(independent_rounds=1)

# The software of the base and the head, and for each case the fields of its row that measuring gives.
_Measured = tuple[tuple[RunContext, RunContext], dict[Case, dict[str, Any]]]


def sweep(
    lab: Lab, operator: str, sides: Sequence[str], grid: Grid, selection: Selection, factor: float, files: ReportFiles
) -> ExitCode:
    """Without a side, it uses the framework that is installed beside opwatch, or else the newest revision."""
    project = lab.project
    if project.framework is None:
        raise OpwatchError("`sweep` needs a project of operators. Give --framework, or make one with `opwatch init`.")
    cases = cases_of_grid(lab, operator, grid, selection)
    sides = sides or ["HEAD" if project.is_library else usual_side(project.package)]
    require_memory(cases.timings, len(sides))
    lab.history.fetch()
    targets = [resolve_target(project, lab.history, side) for side in sides]
    empty_old_reports(files.json, files.markdown, files.html)
    lab.build(targets)

    words = ["opwatch", "sweep", operator, *(target.argument for target in targets), *project.options]
    thread_counts = grid.threads or [project.settings.threads]
    rows: list[SweepRow] = []
    for threads in thread_counts:
        own = [configured(target, threads, **{envvars.SWEEP: cases.request}) for target in targets]
        if len(own) == 2:
            plan = Plan(factor, deadline(lab, None), measures_all=True).share(1 / len(thread_counts))
            contexts, measured = _paired(lab, (own[0], own[1]), cases.timings, plan)
        else:
            contexts, measured = _alone(lab, own[0], cases.timings, factor)
        moved = _bytes_moved(lab, own[-1], cases, [case for case in cases.timings if measured[case]["seconds"]])
        rows += [_row(case, measured[case], moved.get(case), threads, grid, words) for case in cases.timings]

    circumstances = Circumstances(
        package=project.package,
        base=contexts[Side.BASE],
        head=contexts[Side.HEAD],
        hardware=ChosenEnvironment(lab, None).hardware(),
        variables=variables_for(project),
    )
    report = SweepReport(
        operator=str(cases.timings[0].operator),
        implementation=cases.timings[0].implementation,
        base=targets[0].label if len(targets) == 2 else None,
        head=targets[-1].label,
        factor=factor,
        exit_code=_exit_code(rows),
        setup=circumstances,
        cases=tuple(rows),
        cliffs=tuple(find_cliffs(rows)),
    )
    show_sweep(report, files)
    return report.exit_code


def _paired(lab: Lab, sides: Sides, cases: Sequence[Case], plan: Plan) -> _Measured:
    plan = replace(plan, only_modules=(cases[0].benchmark.module,))
    compared = lab.compare(sides, Selection.of(case.name for case in cases), plan)
    outcomes = {finding.case: finding.outcome() for finding in compared.findings}
    return compared.contexts, {case: {**dict(one), "seconds": one.head_value} for case, one in outcomes.items()}


def _alone(lab: Lab, target: ConfiguredTarget, cases: Sequence[Case], factor: float) -> _Measured:
    measurements = [one for _, finished in lab.measure({target: cases}, _TIMING) for one in finished]
    context = measurements[-1].context or RunContext()
    return (context, context), {one.case: _fields_of(one, factor) for one in measurements}


def _fields_of(measured: Measurement, factor: float) -> dict[str, Any]:
    """A row of one build has the keys of a comparison's, with a verdict only if it has no time."""
    fields = dict(Finding(measured.case, measured.case, factor, failure=measured.failure).outcome())
    if measured.failure:
        verdict = Verdict.BROKEN if measured.failure.status == Status.WRONG else Verdict.SKIPPED
        reason = fields["reason"].removeprefix(f"{Side.BASE.label}: ")
        return fields | {"verdict": verdict, "reason": reason, "seconds": None}
    found = estimate([math.log(median) for median in measured.round_medians], 1 - LEVEL)
    seconds = found.ratio
    fields |= {"verdict": None, "reason": None, "incomplete": False, "rounds": len(measured.round_medians)}
    fields |= {"seconds": seconds, "head_value": seconds, "seconds_interval": (found.low, found.high)}
    if on_gpu := measured.gpu_effort:
        gaps = (Side.HEAD.label,) * on_gpu.includes_gaps
        fields |= {"throughput": Throughput.of(on_gpu, seconds), "includes_launch_gaps": gaps}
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
