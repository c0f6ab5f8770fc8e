"""`opwatch versus`: time the same work across frameworks, devices, layouts and libraries, in pairs."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..builds.build import Build
from ..labs.frameworks import build_frameworks
from ..measure.client import Worker
from ..measure.comparison import run_schedule
from ..measure.discovery import declared_suite, describe_build, report_import_errors, select
from ..measure.options import WorkerOptions
from ..measure.worker_pair import WorkerPair
from ..model.case import Case, Device
from ..model.comparison import Finding, Plan
from ..model.patterns import of_operator
from ..model.selection import Selection
from ..model.versus import Entry
from ..project.frameworks import FRAMEWORKS
from ..project.project import Project
from ..report.output import write_json
from ..report.versus import versus_json, versus_text
from ..system.console import progress, show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode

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
        tables = _with_failures(_tables_of_same_work(builds, selection, project.benchmark_dir), builds, options)
        baselines = {entry: baseline for table in tables for entry, baseline in _choose_baselines(table).items()}
        findings = _compare_with_baselines(baselines, builds, options, plan)
    tables = [_with_results(table, baselines, findings) for table in tables]

    sides = {name: build.label for name, build in builds.items()}
    show(versus_text(tables, sides))
    write_json(json_file, versus_json(tables, sides))
    if not any(entry.seconds for table in tables for entry in table):
        raise OpwatchError("No selected case runs in two ways here, so there is nothing to put side by side.")
    return ExitCode.OK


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
        Selection(operators=operators).pick(cases)


def _tables_of_same_work(builds: Mapping[str, Build], selection: Selection, folder: Path) -> list[_Table]:
    entries: list[Entry] = []
    for framework, build in builds.items():
        cases = report_import_errors(describe_build(build, folder)).cases
        entries += sorted(
            (Entry(framework, case) for case in cases if case.is_timing and case.work), key=_plainest_first
        )
    selected = set(select(selection, list(dict.fromkeys(entry.case for entry in entries))))
    tables: dict[tuple[str, str, str], _Table] = defaultdict(list)
    for entry in entries:
        if entry.case in selected:
            tables[entry.work].append(entry)
    forward_first = sorted(tables, key=lambda work: (*work[:2], work[2] != "forward"))
    return [tables[work] for work in forward_first if len(tables[work]) > 1]


def _plainest_first(entry: Entry) -> list[tuple[bool, str]]:
    plain = (None, "contiguous", Device.CPU, entry.framework)
    return [(value not in plain, value or "") for value in entry.axes]


def _with_failures(tables: list[_Table], builds: Mapping[str, Build], options: WorkerOptions) -> list[_Table]:
    """Try each entry once, so that none is compared with a baseline that can't run."""
    entries, failures = [entry for table in tables for entry in table], {}
    with progress(len(entries), "checking") as bar:
        for framework, build in builds.items():
            with Worker(build, options) as worker:
                for entry in (entry for entry in entries if entry.framework == framework):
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
    for entry in table:
        if (finding := findings.get(entry)) and finding.estimate and finding.base_value:
            seconds[entry] = seconds.setdefault(baselines[entry], finding.base_value) * finding.estimate.ratio
    return [
        replace(entry, baseline=baselines.get(entry), finding=findings.get(entry), seconds=seconds.get(entry))
        for entry in table
    ]
