"""`opwatch versus`: time the same work across frameworks, devices, layouts and libraries, in pairs."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..builds.build import Build
from ..labs.frameworks import build_frameworks, catalogue_part
from ..measure.client import Worker
from ..measure.comparison import run_schedule
from ..measure.discovery import declared_suite, describe_build, report_import_errors, select_to_run
from ..measure.options import WorkerOptions
from ..measure.worker_pair import WorkerPair
from ..model.case import Case, Device
from ..model.comparison import Finding, Plan
from ..model.gpu import GpuWork
from ..model.patterns import of_operator
from ..model.selection import Selection
from ..model.suite import Suite
from ..model.versus import Entry
from ..project.frameworks import FRAMEWORKS
from ..project.project import Project
from ..report.output import write_json
from ..report.versus import versus_json, versus_text
from ..system.console import progress, say, show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from ..system.text import counted

# The entries that do the same work, the plainest first.
_Table = list[Entry]


def versus(
    project: Project,
    frameworks: Sequence[str],
    selection: Selection,
    factor: float,
    time_budget: float | None = None,
    json_file: Path | None = None,
) -> ExitCode:
    """The first framework is the baseline."""
    _require_operators(project.benchmark_dir, selection.operators)
    with project.exclusive():
        builds, options = build_frameworks(project, frameworks), WorkerOptions.of(project)
        plan = Plan(factor, time.monotonic() + project.settings.seconds_allowed(time_budget))
        suites = {name: _suite_of(project, name, build) for name, build in builds.items()}
        tables = _with_failures(_tables_of_same_work(suites, selection, project.is_library), builds, options)
        baselines = {entry: baseline for table in tables for entry, baseline in _choose_baselines(table).items()}
        findings = _compare_with_baselines(baselines, builds, options, plan)
    tables = [_with_results(table, baselines, findings) for table in tables]

    sides = {name: build.label for name, build in builds.items()}
    show(versus_text(tables, sides))
    write_json(json_file, versus_json(tables, sides))
    if project.is_library and (suite := suites.get(str(project.settings.framework))):
        own = [entry for table in tables for entry in table if entry.case.benchmark.is_users_own]
        if (exit_code := _judge_library(project.package, own, suite)) != ExitCode.OK:
            return exit_code
    if any(entry.is_machine_fault for table in tables for entry in table):
        say("Some cases could not use the GPU, so the tables are incomplete.")
        return ExitCode.COULD_NOT_MEASURE
    if not any(entry.seconds for table in tables for entry in table):
        raise OpwatchError("No selected case runs in two ways here, so there is nothing to put side by side.")
    return ExitCode.OK


def _judge_library(package: str, own: Sequence[Entry], suite: Suite) -> ExitCode:
    """A table of the catalogue's implementations alone must not pass for a check of the library's."""
    if failed := [entry for entry in own if entry.failure and not entry.failure.is_skip]:
        say(f"{package} is refused: it fails or gives a wrong answer in {counted(len(failed), 'case')}.")
        return ExitCode.BROKEN
    if not any(entry.seconds for entry in own):
        say(f"No implementation of {package} was timed beside another. Check your files in {suite.folder}.")
        return ExitCode.COULD_NOT_MEASURE
    return ExitCode.COULD_NOT_MEASURE if suite.broken else ExitCode.OK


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


def _suite_of(project: Project, framework: str, build: Build) -> Suite:
    suite = describe_build(build, project.benchmark_dir)
    lacks_library = project.is_library and framework != project.settings.framework
    return report_import_errors(catalogue_part(suite) if lacks_library else suite)


def _tables_of_same_work(suites: Mapping[str, Suite], selection: Selection, is_library: bool) -> list[_Table]:
    entries: list[Entry] = []
    for framework, suite in suites.items():
        entries += sorted(
            (Entry(framework, case) for case in suite.cases if case.is_timing and case.work), key=_plainest_first
        )
    if is_library:
        # Last, so that the library is compared with the catalogue's implementations, and not they with it.
        entries.sort(key=lambda entry: entry.case.benchmark.is_users_own)
    cases = list(dict.fromkeys(entry.case for entry in entries))
    selected = set(select_to_run(selection, cases))
    tables: dict[tuple[str, ...], _Table] = defaultdict(list)
    for entry in entries:
        if entry.case in selected:
            tables[entry.work].append(entry)
    if is_library and not selection.operators and not selection.patterns:
        tables = {work: table for work, table in tables.items() if table[-1].case.benchmark.is_users_own}
    forward_first = sorted(tables, key=lambda work: (*work[:2], work[2] != "forward", work[3:]))
    kept = [tables[work] for work in forward_first if len(tables[work]) > 1]
    if kept and (alone := selection.names_left_out(cases, (entry.case for table in kept for entry in table))):
        names = ", ".join(f"'{name}'" for _, name in alone)
        raise OpwatchError(f"No selected case of {names} runs in two ways here. Leave it out, or add a --framework.")
    return kept


def _plainest_first(entry: Entry) -> list[tuple[bool, str]]:
    plain = (None, "contiguous", Device.CPU, entry.framework)
    return [(value not in plain, value or "") for value in entry.axes]


def _with_failures(tables: list[_Table], builds: Mapping[str, Build], options: WorkerOptions) -> list[_Table]:
    """Try each entry once, so that none is compared with a baseline that can't run."""
    entries, failures = [entry for table in tables for entry in table], {}
    with progress(len(entries), "checking") as bar:
        for framework, build in builds.items():
            with Worker(build, options) as worker:
                own = (entry for entry in entries if entry.framework == framework)
                for entry in sorted(own, key=lambda entry: entry.case.device):
                    failures[entry] = worker.try_case(entry.case)
                    bar.update()
    return [[replace(entry, failure=failures[entry]) for entry in table] for table in tables]


def _choose_baselines(table: _Table) -> dict[Entry, Entry]:
    """Each entry's baseline is the most similar one above it."""
    running = [entry for entry in table if entry.failure is None]
    return {entry: min(running[:position], key=entry.differences) for position, entry in enumerate(running) if position}


def _compare_with_baselines(
    baselines: Mapping[Entry, Entry], builds: Mapping[str, Build], options: WorkerOptions, plan: Plan
) -> dict[Entry, Finding]:
    by_frameworks: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry, baseline in baselines.items():
        by_frameworks[baseline.framework, entry.framework].append(entry)
    findings: dict[Entry, Finding] = {}
    for (base, head), entries in by_frameworks.items():
        with WorkerPair.of(builds[base], builds[head], options) as pair:
            unmeasured = [Finding(baselines[entry].case, entry.case, plan.factor) for entry in entries]
            findings.update(zip(entries, run_schedule(pair, unmeasured, plan), strict=True))
    return findings


def _with_results(table: _Table, baselines: Mapping[Entry, Entry], findings: Mapping[Entry, Finding]) -> _Table:
    """Each time is its baseline's time multiplied by the ratio, so that the times in a table agree with the ratios."""
    seconds: dict[Entry, float] = {}
    work: dict[Entry, GpuWork] = {}
    for entry in table:
        if (finding := findings.get(entry)) and finding.estimate and finding.base_value:
            seconds[entry] = seconds.setdefault(baselines[entry], finding.base_value) * finding.estimate.ratio
            if finding.gpu_work:
                work[baselines[entry]], work[entry] = finding.gpu_work
    return [
        replace(
            one,
            baseline=baselines.get(one),
            finding=findings.get(one),
            seconds=seconds.get(one),
            gpu_work=work.get(one),
        )
        for one in table
    ]
