"""Finds the cases for the points of a grid, and refuses a grid that can't be measured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import psutil

from ..builds.configured import configured
from ..builds.targets import resolve_target
from ..contract import envvars
from ..contract.facts import Device, Tier
from ..contract.sweep import SweepRequest
from ..labs.protocol import Lab
from ..measure.discovery import declared_suite
from ..model.case import GPU_TIME, Case
from ..model.patterns import of_operator
from ..model.selection import Selection
from ..model.suite import Suite
from ..model.sweep import Grid
from ..system.errors import OpwatchError
from ..system.text import did_you_mean


@dataclass(frozen=True)
class GridCases:
    timings: list[Case]
    # For each timing, the case that counts its bytes.
    traffic: dict[Case, Case]
    # The value of OPWATCH_SWEEP under which the suite has these cases.
    request: str


def cases_of_grid(lab: Lab, operator: str, grid: Grid, selection: Selection) -> GridCases:
    """No side is built yet, so a mistake in the grid costs no time."""
    owner = _declaration_of(lab, operator, grid)
    request = SweepRequest(owner, list(grid.points())).as_json()
    suite = _suite_for(lab, request)
    cases = [case for case in suite.cases if case.benchmark.facts.is_generated]
    if not cases:
        raise OpwatchError("\n".join(one.reason for one in suite.broken) or f"{operator} has no such case.")
    has_gpu = lab.has_gpu or all(case.device == Device.CUDA for case in cases) or GPU_TIME in selection.metrics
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
    return GridCases(timings, {case: traffic[case.setup_key, case.pass_] for case in timings}, request)


def _declaration_of(lab: Lab, operator: str, grid: Grid) -> str:
    """An operator may have several. This picks the plainest one that takes the grid's parameters and shapes."""
    suite = _suite_for(lab, SweepRequest().as_json())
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
    if len(names) > 1 and not all(operator in case.benchmark.facts.aliases for case in cases):
        raise OpwatchError(f"'{operator}' could mean {', '.join(names)}. Name one of them.")
    fitting = [case for case in cases if set(grid.settings) <= set(case.benchmark.facts.parameters)]
    if not fitting:
        known = sorted({name for case in cases for name in case.benchmark.facts.parameters})
        if (unknown := next((name for name in grid.settings if name not in known), None)) is None:
            raise OpwatchError(f"No one declaration of {names[0]} takes all of {', '.join(grid.settings)}.")
        takes = f"It has {', '.join(known)}.{did_you_mean(unknown, known)}" if known else "It has none."
        raise OpwatchError(f"{names[0]} has no parameter '{unknown}'. {takes}")

    def rank(case: Case) -> tuple[bool, ...]:
        return len(case.shape) not in dimensions, bool(case.implementation), case.tier == Tier.WIDE

    return _owner(min(fitting, key=rank))


def _suite_for(lab: Lab, request: str) -> Suite:
    """Only a library is built to list its benchmarks, since their files import it."""
    project = lab.project
    if not project.is_library:
        return declared_suite(project.benchmark_dir, project.package, **{envvars.SWEEP: request})
    lab.history.fetch()
    newest = resolve_target(project, lab.history, "HEAD")
    return lab.discover([configured(newest, threads=None, **{envvars.SWEEP: request})], in_build=True)


def _owner(case: Case) -> str:
    return case.benchmark.name.rpartition(".")[0]


def require_memory(cases: Sequence[Case], sides: int) -> None:
    largest = max(cases, key=lambda case: case.facts.needed_bytes or 0)
    needed, free = sides * (largest.facts.needed_bytes or 0), psutil.virtual_memory().available
    if needed > free:
        raise OpwatchError(
            f"{largest.work} needs about {needed / 1e9:,.1f} GB of memory with its check, "
            f"and {free / 1e9:.1f} GB is free. Take it out of the grid."
        )
