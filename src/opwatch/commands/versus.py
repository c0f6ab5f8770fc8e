"""`opwatch versus`: time the same computation across implementations, frameworks, devices, layouts and libraries."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..builds.configured import ConfiguredTarget, configured
from ..contract import envvars
from ..contract.facts import Device
from ..contract.sweep import Kernel
from ..labs.protocol import Lab, deadline
from ..measure.discovery import declared_suite, report_import_errors, select_to_run
from ..model.case import Case
from ..model.comparison import Plan
from ..model.grid import Grid
from ..model.patterns import of_operator
from ..model.selection import Selection
from ..model.suite import Suite
from ..model.table import Entry, Group
from ..project.frameworks import FRAMEWORKS, framework_named
from ..report.output import ReportFiles, empty_old_reports
from ..report.table import row_line
from ..report.versus import entry_name, show_versus, versus_row
from ..system.console import say
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from ..system.text import counted
from ..tables.declarations import NoSuchOperator
from ..tables.engine import fill
from ..tables.grid_cases import GridCases, cases_of_grid, require_memory
from ..tables.lab_bench import LabBench
from .frameworks import build_frameworks, catalogue_part, every_framework, usual_side

# By the name of the framework.
_Targets = Mapping[str, ConfiguredTarget]
_Cases = Mapping[str, Sequence[Case]]


def versus(
    lab: Lab,
    frameworks: Sequence[str],
    selection: Selection,
    factor: float,
    files: ReportFiles,
    time_budget: float | None = None,
    thread_counts: Sequence[int] = (),
    grid: Grid | None = None,
    kernels: Sequence[Kernel] = (),
) -> ExitCode:
    """The first framework is the baseline, and runs the kernels. Without a grid, the cases are the declared ones."""
    project = lab.project
    empty_old_reports(files.json, files.markdown, files.html)
    has_broken_file = False
    if grid:
        targets, cases = _of_grid(lab, frameworks, selection, grid, kernels)
    else:
        targets, cases, has_broken_file = _declared(lab, frameworks, selection)
    counts: list[int | None] = [*thread_counts] or [None]
    by_threads = {threads: _groups_of(lab, cases, selection, grid) for threads in counts}
    entries = [entry for groups in by_threads.values() for group in groups for entry in group]
    if not entries and not project.is_library:
        raise OpwatchError("No selected case runs in two ways here, so there is nothing to put side by side.")
    plan = Plan(factor, deadline(lab, time_budget)).share(1 / len(by_threads))
    try:
        for threads, groups in by_threads.items():

            def announce(entry: Entry, threads: int | None = threads) -> None:
                if not (entry.failure and entry.failure.is_skip and entry.case.benchmark.facts.in_catalogue):
                    say(row_line(versus_row(entry, threads)))

            bench = LabBench(lab, {name: configured(target, threads) for name, target in targets.items()})
            fill(groups, bench, plan, announce, needs_rival=grid is None)
    finally:
        show_versus(by_threads, {name: target.label for name, target in targets.items()}, files)
    return _exit_code(lab, entries, has_broken_file)


def _exit_code(lab: Lab, entries: Sequence[Entry], has_broken_file: bool) -> ExitCode:
    project = lab.project
    own = [entry for entry in entries if not entry.case.benchmark.facts.in_catalogue]
    if failed := [entry for entry in own if entry.failure and not entry.failure.is_skip]:
        say(f"Your own code fails or gives a wrong answer in {counted(len(failed), 'case')}.")
        return ExitCode.BROKEN
    runs_library = project.is_library and any(entry.framework == project.settings.framework for entry in entries)
    never_timed = {one.case.benchmark.name for one in own if one.failure and one.failure.may_be_typo}
    if untimed := [one for one in entries if one.finding and not one.finding.rounds]:
        say(f"The time budget ran out before {counted(len(untimed), 'case')} could be timed.")
    elif project.is_library and (runs_library or not entries) and not any(entry.seconds for entry in own):
        # A table of the catalogue's implementations alone must not pass for a check of the library's.
        say(f"No implementation of {project.package} was timed beside another. Check {project.benchmark_dir}.")
    elif any(entry.failure and entry.failure.is_machine_fault for entry in entries):
        say("Some cases could not use the GPU, so the table is incomplete.")
    elif never_timed:
        say(f"Your own code uses a name that this build lacks: {', '.join(sorted(never_timed))}.")
    elif not any(entry.seconds for entry in entries):
        say("No selected case ran in two ways here, or in time, so there is nothing to put side by side.")
    elif not (runs_library and has_broken_file):
        return ExitCode.OK
    return ExitCode.COULD_NOT_MEASURE


def _of_grid(
    lab: Lab, frameworks: Sequence[str], selection: Selection, grid: Grid, kernels: Sequence[Kernel]
) -> tuple[_Targets, _Cases]:
    """A framework that lacks the operator is left out, and not built."""
    if len(selection.operators) != 1:
        raise OpwatchError("With --shape, --set or --kernel, name one operator, as in `opwatch versus softmax`.")
    rest = replace(selection, tier=None, operators=(), dtypes=(), layouts=(), modes=())
    found: dict[str, GridCases] = {}
    errors = []
    for position, wanted in enumerate(frameworks or every_framework(lab.project)):
        name, own = framework_named(wanted.partition("=")[0]).name, kernels if position == 0 else ()
        try:
            variables = {envvars.WITH_CATALOGUE: "1"}
            found[wanted] = cases_of_grid(lab, name, selection.operators[0], grid, rest, own, **variables)
        except OpwatchError as error:
            if own or (frameworks and not isinstance(error, NoSuchOperator)):
                raise
            errors.append(error)
            say(f"Going on without {name}: {error}")
    if not found:
        raise errors[0]
    require_memory([case for cases in found.values() for case in cases.timings], sides=2)
    by_name = {wanted.partition("=")[0]: cases for wanted, cases in found.items()}
    built = build_frameworks(lab, list(found), are_optional=not frameworks)
    targets = {
        name: configured(target, None, **{envvars.SWEEP: by_name[name].request}) for name, target in built.items()
    }
    return targets, {name: by_name[name].timings for name in targets}


def _declared(lab: Lab, frameworks: Sequence[str], selection: Selection) -> tuple[_Targets, _Cases, bool]:
    """Also whether a file of the project's framework can't be imported."""
    project = lab.project
    if project.is_library or not (frameworks and all(map(_is_installed, frameworks))):
        _require_operators(project.benchmark_dir, selection.operators)
    targets = build_frameworks(lab, frameworks)
    suites = {name: _suite_of(lab, name, target) for name, target in targets.items()}
    cases = {name: [case for case in suite.cases if case.is_timing and case.work] for name, suite in suites.items()}
    return targets, cases, any(suite.broken for name, suite in suites.items() if name == project.settings.framework)


def _is_installed(wanted: str) -> bool:
    """Whether NAME or NAME=SIDE stands for an interpreter or a virtual environment, and so needs no build."""
    name, _, side = wanted.partition("=")
    path = Path(side or usual_side(framework_named(name).name))
    return path.is_file() or (path / "pyvenv.cfg").is_file()


def _require_operators(folder: Path, operators: tuple[str, ...]) -> None:
    """Catch a misspelt operator before anything is built."""
    cases: list[Case] = []
    for framework in FRAMEWORKS if operators else ():
        suite = declared_suite(folder, framework)
        cases += suite.cases
        # A file that needs a build to be imported may hold any operator.
        if suite.broken or all(of_operator(name, cases) for name in operators):
            return
    if cases:
        Selection(tier=None, operators=operators).pick(cases)


def _suite_of(lab: Lab, framework: str, target: ConfiguredTarget) -> Suite:
    suite = lab.discover([target], in_build=True)
    lacks_library = lab.project.is_library and framework != lab.project.settings.framework
    return report_import_errors(catalogue_part(suite) if lacks_library else suite)


def _groups_of(lab: Lab, cases_of: _Cases, selection: Selection, grid: Grid | None) -> list[Group]:
    """The points of a grid were all asked for. Of declared cases, only those that run in two ways are kept."""
    is_library = lab.project.is_library
    entries: list[Entry] = []
    for framework, own in cases_of.items():
        entries += sorted((Entry(framework, case, entry_name(framework, case)) for case in own), key=_plainest_first)
    if is_library:
        # Last, so that the library is compared with the catalogue's implementations, and not they with it.
        entries.sort(key=lambda entry: not entry.case.benchmark.facts.in_catalogue)
    cases = list(dict.fromkeys(entry.case for entry in entries))
    selected = set(cases if grid else select_to_run(selection, cases, lab.has_gpu))
    groups: dict[tuple[object, ...], Group] = defaultdict(list)
    for entry in entries:
        if (case := entry.case) in selected:
            groups[case.operator, case.pass_ != "forward", case.metric.name != "time", case.work].append(entry)
    in_order = [groups[key] for key in sorted(groups, key=lambda key: key[:3])]
    if grid:
        return in_order
    if is_library and not selection.operators and not selection.patterns:
        in_order = [group for group in in_order if not group[-1].case.benchmark.facts.in_catalogue]
    kept = [group for group in in_order if len(group) > 1]
    if kept and (alone := selection.names_left_out(cases, (entry.case for group in kept for entry in group))):
        names = ", ".join(f"'{name}'" for _, name in alone)
        raise OpwatchError(f"No selected case of {names} runs in two ways here. Leave it out, or add a --framework.")
    return kept


def _plainest_first(entry: Entry) -> tuple[object, ...]:
    """The catalogue's implementations come before a user's. Kernels keep the order that they were given in."""
    axes, benchmark = entry.axes, entry.case.benchmark
    kind = not benchmark.facts.in_catalogue, benchmark.name if entry.case.is_kernel else axes.implementation or ""
    return axes.device != Device.CPU, kind, axes.layout != "contiguous", axes.layout, axes.library_off or ""
