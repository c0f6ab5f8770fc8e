"""The commands that put implementations side by side, `sweep` and `versus`. Their options each take a list."""

from collections.abc import Sequence
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from ..commands.sweep import sweep as run_sweep
from ..commands.versus import versus as run_versus
from ..contract.facts import Device, Mode, Pass
from ..labs import open_local_lab
from ..model.case import GPU_TIME
from ..model.grid import Grid, parse_shape, parse_value
from ..model.selection import Selection
from ..project.config_files import NoProject, open_project
from ..project.frameworks import framework_named
from ..project.project import Project
from ..project.scratch import installed_frameworks, scratch_project
from ..tables.kernels import framework_of_kernels, kernels_named
from . import options
from .help import SectionedCommand
from .selecting import LAYOUTS, with_selection


def _list_option(name: str, metavar: str, help: str, kind: Any = click.STRING) -> Any:
    def convert(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[Any]:
        if values and not options.items_in(values):
            raise click.BadParameter("the list is empty.")
        return [kind.convert(item, option, context) for item in options.items_in(values)]

    return click.option(name, multiple=True, metavar=metavar, callback=convert, help=help)


def _settings(assignments: tuple[str, ...]) -> dict[str, list[Any]]:
    settings: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, _, values = assignment.partition("=")
        if not options.items_in([values]):
            raise click.UsageError(f"--set '{assignment}' has no value. Write NAME=A,B.")
        settings.setdefault(name.strip(), []).extend(map(parse_value, options.items_in([values])))
    return settings


def _with_grid(command: options.Command) -> options.Command:
    """Passes `grid`, which lacks the axes that are also options for selecting, and `kernels`."""

    @click.option(
        "--kernel",
        "kernels",
        multiple=True,
        metavar="FILE:FUNCTION",
        help="A plain function of the operator's inputs, as one more implementation; repeatable.",
    )
    @_list_option("--shape", "SHAPES", "Such as 1x3x64x64,8x64x56x56.")
    @_list_option("--threads", "COUNTS", "Such as 1,2.", click.IntRange(1, 1024))
    @click.option("--set", "assignments", multiple=True, metavar="NAME=A,B", help="A parameter's values; repeatable.")
    @wraps(command)
    def run(
        kernels: Sequence[str],
        shape: Sequence[str],
        threads: Sequence[int],
        assignments: tuple[str, ...],
        **others: Any,
    ) -> int:
        grid = Grid([parse_shape(text) for text in shape], threads=threads, settings=_settings(assignments))
        return command(grid=grid, kernels=kernels_named(kernels), **others)

    return run


def _project(config: Path | None, framework: str | None, repo: str | None, has_kernels: bool) -> Project | None:
    """A kernel needs no project, so one that is here but not for its framework is passed over."""
    try:
        project = open_project(config, None if has_kernels and not config else framework, repo)
    except NoProject:
        return None
    is_for_other = project.framework is None or framework not in (None, project.settings.framework)
    return None if has_kernels and is_for_other else project


@click.command(cls=SectionedCommand)
@click.argument("operator", metavar="OP")
@click.argument("sides", nargs=-1, metavar="[[BASE] HEAD]")
@options.project_options
@_with_grid
@_list_option("--dtype", "TYPES", "Such as float32,bfloat16.")
@_list_option("--layout", "LAYOUTS", f"Of the first input: {', '.join(LAYOUTS)}.", options.OneOf(LAYOUTS))
@_list_option("--mode", "MODES", f"{', '.join(Mode)}.", options.OneOf(Mode))
@_list_option("--pass", "PASSES", "Default: forward,backward. With --kernel, forward.", options.OneOf(Pass))
@click.option("--device", type=options.OneOf(Device), envvar="OPWATCH_DEVICE", help="Default: those that are here.")
@click.option("--metric", type=options.OneOf(["time", GPU_TIME]), default="time", show_default=True)
@options.factor_option
@options.effort_options
@options.with_report_files
def sweep(
    sides: tuple[str, ...],
    framework: str | None,
    repo: str | None,
    config: Path | None,
    device: str | None,
    **given: Any,
) -> int:
    """Time every implementation of an operator over a grid of shapes and types, on one build or paired on two.

    OP is an operator's name, or the name of one class that implements it. It needs no project.

    An axis that is not given has the value of the operator's declared case. With no side, it uses the framework that
    is installed beside opwatch, or else the newest revision.
    """
    if len(sides) > 2:
        raise click.UsageError(f"Give at most two sides, not {' '.join(sides)}. A list has commas and no spaces.")
    grid = replace(given["grid"], dtypes=given["dtype"], layouts=given["layout"], modes=given["mode"])
    on_device, kernels = Device(device) if device else None, given["kernels"]
    selection = Selection(tier=None, device=on_device, passes=tuple(given["pass"]), metrics=(given["metric"],))
    framework = framework or framework_of_kernels(kernels)
    project = _project(config, framework, repo, bool(kernels)) or scratch_project(framework, repo)
    with open_local_lab(project) as lab:
        return run_sweep(lab, given["operator"], sides, grid, selection, given["factor"], given["files"], kernels)


@click.command(cls=SectionedCommand)
@click.argument("operators", nargs=-1, metavar="[OPERATOR]...")
@options.frameworks_option
@options.config_option
@_with_grid
@with_selection(has_threads=False)
@options.factor_option
@options.budget_option
@options.with_report_files
def versus(
    operators: tuple[str, ...],
    frameworks: Sequence[str],
    config: Path | None,
    selection: Selection,
    grid: Grid,
    **arguments: Any,
) -> int:
    """Rank the ways to run an operator: implementations, frameworks, layouts, devices and libraries.

    With --shape, --set or --kernel it runs on a grid, as `sweep` does, and else on the declared cases. It needs no
    project. Without one, or with --kernel, it installs only a framework that you name.
    """
    selection, kernels = replace(selection, operators=(*operators, *selection.operators)), arguments["kernels"]
    names = [framework_named(one.partition("=")[0]).name for one in frameworks]
    if of_kernels := framework_of_kernels(kernels, names):
        frameworks = sorted(frameworks or [of_kernels], key=lambda one: one.partition("=")[0] != of_kernels)
    first = frameworks[0].partition("=")[0] if frameworks else None
    project = _project(config, first if kernels else None, None, bool(kernels))
    if project is None:
        project = scratch_project(first)
        frameworks = frameworks or installed_frameworks()
    if kernels and not (of_kernels or names):
        frameworks = [str(project.settings.framework)]
    is_grid = grid.shapes or grid.settings or kernels
    grid = replace(grid, dtypes=selection.dtypes, layouts=selection.layouts, modes=selection.modes)
    with open_local_lab(project) as lab:
        return run_versus(
            lab, frameworks, selection, thread_counts=grid.threads, grid=grid if is_grid else None, **arguments
        )
