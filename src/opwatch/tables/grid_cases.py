"""Finds the cases for the points of a grid, and refuses a grid that can't be measured."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import psutil

from ..builds.configured import configured
from ..builds.targets import resolve_target
from ..contract import envvars
from ..contract.facts import Device, Pass
from ..contract.sweep import Kernel, SweepRequest
from ..labs.protocol import Lab
from ..measure.discovery import declared_suite
from ..model.case import GPU_TIME, Case
from ..model.grid import Grid
from ..model.selection import Selection
from ..model.suite import Suite
from ..system.errors import OpwatchError
from .declarations import declarations_for_kernels, declarations_in, owner_of


@dataclass(frozen=True)
class GridCases:
    # Forward first, and at each point the catalogue's implementation first.
    timings: list[Case]
    # For each timing, the case that counts its bytes.
    traffic: dict[Case, Case]
    # The value of OPWATCH_SWEEP under which the suite has these cases.
    request: str


def cases_of_grid(
    lab: Lab,
    framework: str,
    operator: str,
    grid: Grid,
    selection: Selection,
    kernels: Sequence[Kernel] = (),
    **variables: str,
) -> GridCases:
    """No side is built yet, so a mistake in the grid costs no time. The suite is listed with the `variables`."""

    def listing(name: str, request: SweepRequest | None = None) -> Suite:
        return _suite_for(lab, name, {envvars.SWEEP: (request or SweepRequest()).as_json(), **variables})

    if kernels:
        owners = declarations_for_kernels(listing, framework, operator, grid)
    else:
        owners = declarations_in(listing(framework), operator, grid)
    is_forward_only = bool(kernels) and Pass.BACKWARD not in selection.passes
    request = SweepRequest(owners, list(grid.points()), kernels, is_forward_only, os.urandom(8).hex() * bool(kernels))
    suite = listing(framework, request)
    cases = [case for case in suite.cases if case.benchmark.facts.is_generated]
    missing = len({owner_of(case) for case in cases} - set(owners)) < len(kernels)
    if not cases or missing or any(one.holds(owner) for one in suite.broken for owner in owners):
        reasons = dict.fromkeys(one.reason for one in suite.broken)
        raise OpwatchError("\n".join(reasons) or f"{operator} has no such case.")
    has_gpu = lab.has_gpu or all(case.device == Device.CUDA for case in cases) or GPU_TIME in selection.metrics
    device = selection.device or (None if has_gpu else Device.CPU)
    passes = {(case.work, case.pass_) for case in cases}
    for case, direction in product(cases, selection.passes):
        if (case.work, direction) not in passes:
            raise OpwatchError(
                f"{case.operator} has no {direction} pass here for {case.work}. Leave it out of the grid."
            )
    timings = replace(selection, device=device, metrics=selection.metrics or ("time",)).pick(cases)
    traffic = {(case.setup_key, case.pass_): case for case in cases if case.metric.name == "traffic"}
    places = {owner: place for place, owner in enumerate(owners)}
    timings.sort(key=lambda case: (case.pass_ != Pass.FORWARD, places.get(owner_of(case), len(owners))))
    return GridCases(timings, {case: traffic[case.setup_key, case.pass_] for case in timings}, request.as_json())


def _suite_for(lab: Lab, framework: str, variables: dict[str, str]) -> Suite:
    """Only a library is built to list its benchmarks, since their files import it."""
    project = lab.project
    if not project.is_library or framework != project.settings.framework:
        return declared_suite(project.benchmark_dir, framework, **variables)
    lab.history.fetch()
    newest = resolve_target(project, lab.history, "HEAD")
    return lab.discover([configured(newest, threads=None, **variables)], in_build=True)


def require_memory(cases: Sequence[Case], sides: int) -> None:
    largest = max(cases, key=lambda case: case.facts.needed_bytes or 0)
    needed, free = sides * (largest.facts.needed_bytes or 0), psutil.virtual_memory().available
    if needed > free:
        raise OpwatchError(
            f"{largest.work} needs about {needed / 1e9:,.1f} GB of memory with its check, "
            f"and {free / 1e9:.1f} GB is free. Take it out of the grid."
        )
