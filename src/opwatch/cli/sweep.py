"""The `sweep` command, whose options each take a list."""

from pathlib import Path
from typing import Any

import click

from ..commands.sweep import sweep as run_sweep
from ..contract.facts import Device, Mode, Pass
from ..labs import open_local_lab
from ..model.case import GPU_TIME
from ..model.selection import Selection
from ..model.sweep import Grid, parse_shape, parse_value
from ..project.config_files import open_project
from . import options
from .help import SectionedCommand
from .selecting import LAYOUTS


def _items(values: tuple[str, ...]) -> list[str]:
    """An option may be repeated, and each value may be a list with commas."""
    return list(dict.fromkeys(item.strip() for value in values for item in value.split(",") if item.strip()))


def _list_option(name: str, metavar: str, help: str, kind: Any = click.STRING) -> Any:
    def convert(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[Any]:
        if values and not _items(values):
            raise click.BadParameter("the list is empty.")
        return [kind.convert(item, option, context) for item in _items(values)]

    return click.option(name, multiple=True, metavar=metavar, callback=convert, help=help)


def _settings(assignments: tuple[str, ...]) -> dict[str, list[Any]]:
    settings: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, _, values = assignment.partition("=")
        if not _items((values,)):
            raise click.UsageError(f"--set '{assignment}' has no value. Write NAME=A,B.")
        settings.setdefault(name.strip(), []).extend(map(parse_value, _items((values,))))
    return settings


@click.command(cls=SectionedCommand)
@click.argument("operator", metavar="OP")
@click.argument("sides", nargs=-1, metavar="[[BASE] HEAD]")
@options.project_options
@_list_option("--shape", "SHAPES", "Such as 1x3x64x64,8x64x56x56.")
@_list_option("--dtype", "TYPES", "Such as float32,bfloat16.")
@_list_option("--layout", "LAYOUTS", f"Of the first input: {', '.join(LAYOUTS)}.", options.OneOf(LAYOUTS))
@_list_option("--mode", "MODES", f"{', '.join(Mode)}.", options.OneOf(Mode))
@_list_option("--threads", "COUNTS", "Such as 1,2.", click.IntRange(1, 1024))
@_list_option("--pass", "PASSES", "Default: forward,backward.", options.OneOf(Pass))
@click.option("--set", "assignments", multiple=True, metavar="NAME=A,B", help="A parameter's values; repeatable.")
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
    """Time one operator over a grid of shapes and types, on one build or paired on two.

    OP is an operator's name, or the name of a class that implements it, such as one of your own.

    An axis that is not given has the value of the operator's declared case. With no side, it uses the framework that
    is installed beside opwatch, or else the newest revision.
    """
    if len(sides) > 2:
        raise click.UsageError(f"Give at most two sides, not {' '.join(sides)}. A list has commas and no spaces.")
    shapes = [parse_shape(text) for text in given["shape"]]
    grid = Grid(
        shapes, given["dtype"], given["layout"], given["mode"], given["threads"], _settings(given["assignments"])
    )
    on_device = Device(device) if device else None
    selection = Selection(tier=None, device=on_device, passes=tuple(given["pass"]), metrics=(given["metric"],))
    with open_local_lab(open_project(config, framework, repo)) as lab:
        return run_sweep(lab, given["operator"], sides, grid, selection, given["factor"], given["files"])
