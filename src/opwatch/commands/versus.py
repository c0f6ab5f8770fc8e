"""`opwatch versus`: time the same computation across frameworks, devices, layouts and libraries, in pairs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..builds.configured import ConfiguredTarget
from ..contract.facts import Device
from ..contract.messages import GpuEffort
from ..labs.protocol import Lab, deadline
from ..measure.discovery import declared_suite, report_import_errors, select_to_run
from ..model.case import Case
from ..model.comparison import Finding, Plan
from ..model.measurement import Failure
from ..model.patterns import of_operator
from ..model.sampling import Sampling
from ..model.selection import Selection
from ..model.suite import Suite
from ..model.versus import Entry
from ..project.frameworks import FRAMEWORKS, framework_named
from ..report.output import write_json
from ..report.versus import versus_json, versus_text
from ..system.console import progress, say, show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from ..system.text import counted
from .frameworks import build_frameworks, catalogue_part, usual_side

# The entries of one computation, the plainest first.
_Table = list[Entry]
# By the name of the framework.
_Targets = Mapping[str, ConfiguredTarget]


def versus(
    lab: Lab,
    frameworks: Sequence[str],
    selection: Selection,
    factor: float,
    time_budget: float | None = None,
    json_file: Path | None = None,
) -> ExitCode:
    """The first framework is the baseline."""
    project = lab.project
    if project.is_library or not (frameworks and all(map(_is_installed, frameworks))):
        _require_operators(project.benchmark_dir, selection.operators)
    targets = build_frameworks(lab, frameworks)
    # A table ranks different cases, so all its times must be of one kind: with freed memory kept.
    plan = Plan(factor, deadline(lab, time_budget), times_page_faults=False)
    suites = {name: _suite_of(lab, name, target) for name, target in targets.items()}
    tables = _with_failures(lab, targets, _tables_of(lab, suites, selection))
    baselines = {entry: baseline for table in tables for entry, baseline in _choose_baselines(table).items()}
    findings = _compare_with_baselines(lab, targets, baselines, plan)
    tables = [_with_results(table, baselines, findings) for table in tables]

    sides = {name: target.label for name, target in targets.items()}
    show(versus_text(tables, sides))
    write_json(json_file, versus_json(tables, sides))
    own = [entry for table in tables for entry in table if not entry.case.benchmark.facts.in_catalogue]
    if failed := [entry for entry in own if entry.failure and not entry.failure.is_skip]:
        say(f"Your own code fails or gives a wrong answer in {counted(len(failed), 'case')}.")
        return ExitCode.BROKEN
    if project.is_library and (suite := suites.get(str(project.settings.framework))):
        # A table of the catalogue's implementations alone must not pass for a check of the library's.
        if not any(entry.seconds for entry in own):
            say(f"No implementation of {project.package} was timed beside another. Check your files in {suite.folder}.")
            return ExitCode.COULD_NOT_MEASURE
        if suite.broken:
            return ExitCode.COULD_NOT_MEASURE
    if any(entry.is_machine_fault for table in tables for entry in table):
        say("Some cases could not use the GPU, so the tables are incomplete.")
        return ExitCode.COULD_NOT_MEASURE
    if not any(entry.seconds for table in tables for entry in table):
        raise OpwatchError("No selected case runs in two ways here, so there is nothing to put side by side.")
    return ExitCode.OK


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


def _tables_of(lab: Lab, suites: Mapping[str, Suite], selection: Selection) -> list[_Table]:
    is_library = lab.project.is_library
    entries: list[Entry] = []
    for framework, suite in suites.items():
        entries += sorted(
            (Entry(framework, case) for case in suite.cases if case.is_timing and case.work), key=_plainest_first
        )
    if is_library:
        # Last, so that the library is compared with the catalogue's implementations, and not they with it.
        entries.sort(key=lambda entry: not entry.case.benchmark.facts.in_catalogue)
    cases = list(dict.fromkeys(entry.case for entry in entries))
    selected = set(select_to_run(selection, cases, lab.has_gpu))
    tables: dict[tuple[str, ...], _Table] = defaultdict(list)
    for entry in entries:
        if entry.case in selected:
            tables[entry.computation].append(entry)
    if is_library and not selection.operators and not selection.patterns:
        tables = {key: table for key, table in tables.items() if not table[-1].case.benchmark.facts.in_catalogue}
    forward_first = sorted(tables, key=lambda key: (*key[:2], key[2] != "forward", key[3:]))
    kept = [tables[key] for key in forward_first if len(tables[key]) > 1]
    if kept and (alone := selection.names_left_out(cases, (entry.case for table in kept for entry in table))):
        names = ", ".join(f"'{name}'" for _, name in alone)
        raise OpwatchError(f"No selected case of {names} runs in two ways here. Leave it out, or add a --framework.")
    return kept


def _plainest_first(entry: Entry) -> list[tuple[bool, str]]:
    plain = (None, "contiguous", Device.CPU, entry.framework)
    return [(value not in plain, value or "") for value in entry.axes]


def _with_failures(lab: Lab, targets: _Targets, tables: list[_Table]) -> list[_Table]:
    """Try each entry once, so that none is compared with a baseline that can't run."""
    entries = [entry for table in tables for entry in table]
    failures: dict[tuple[ConfiguredTarget, Case], Failure | None] = {}
    cases = {target: [one.case for one in entries if one.framework == name] for name, target in targets.items()}
    with progress(len(entries), "checking") as bar:
        for target, finished in lab.measure(cases, Sampling(checks_only=True)):
            failures |= {(target, one.case): one.failure for one in finished}
            bar.update(len(finished))
    return [[replace(one, failure=failures[targets[one.framework], one.case]) for one in table] for table in tables]


def _choose_baselines(table: _Table) -> dict[Entry, Entry]:
    """Each entry's baseline is the most similar one above it."""
    running = [entry for entry in table if entry.failure is None]
    return {entry: min(running[:position], key=entry.differences) for position, entry in enumerate(running) if position}


def _compare_with_baselines(
    lab: Lab, targets: _Targets, baselines: Mapping[Entry, Entry], plan: Plan
) -> dict[Entry, Finding]:
    by_frameworks: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry, baseline in baselines.items():
        by_frameworks[baseline.framework, entry.framework].append(entry)
    findings: dict[Entry, Finding] = {}
    for (base, head), entries in by_frameworks.items():
        pairs = [Finding(baselines[entry].case, entry.case, plan.factor) for entry in entries]
        findings.update(zip(entries, lab.compare((targets[base], targets[head]), pairs, plan).findings, strict=True))
    return findings


def _with_results(table: _Table, baselines: Mapping[Entry, Entry], findings: Mapping[Entry, Finding]) -> _Table:
    """Each time is its baseline's time multiplied by the ratio, so that the times in a table agree with the ratios."""
    seconds: dict[Entry, float] = {}
    on_gpu: dict[Entry, GpuEffort] = {}
    for entry in table:
        if (finding := findings.get(entry)) and finding.estimate and finding.base_value:
            seconds[entry] = seconds.setdefault(baselines[entry], finding.base_value) * finding.estimate.ratio
            if finding.gpu_effort:
                on_gpu[baselines[entry]], on_gpu[entry] = finding.gpu_effort
    return [
        replace(
            one,
            baseline=baselines.get(one),
            finding=findings.get(one),
            seconds=seconds.get(one),
            gpu_effort=on_gpu.get(one),
        )
        for one in table
    ]
