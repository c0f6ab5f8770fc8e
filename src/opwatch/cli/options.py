"""Options that several commands share, and the objects that they turn into."""

import json
import math
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from ..cases import DEVICES, TIERS, Selection
from ..files import write_atomically
from ..project import open_project
from ..settings import FRAMEWORKS

Command = Callable[..., int]
OUTPUT_FILE = click.Path(dir_okay=False, writable=True, resolve_path=True, path_type=Path)


class Above(click.FloatRange):
    def __init__(self, bound: float) -> None:
        super().__init__(min=bound, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


framework_option = click.option("--framework", type=click.Choice(FRAMEWORKS), help="Default: that of asv.conf.json.")
repo_option = click.option("--repo", metavar="PATH_OR_URL", help="Use this git repository's commits, not releases.")
config_option = click.option(
    "--config", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="An asv config."
)
json_option = click.option("--json", "json_file", type=OUTPUT_FILE, help="Also write the result as JSON.")
factor_option = click.option(
    "--factor", type=Above(1), default=1.03, show_default=True, help="The smallest ratio that counts as a change."
)
budget_option = click.option("--time-budget", type=Above(0), metavar="SECONDS", help="Stop measuring after this long.")


def in_project(command: Command) -> Command:
    """Passes `project`, and holds its lock while the command runs."""

    @framework_option
    @repo_option
    @config_option
    @wraps(command)
    def run(framework: str | None, repo: str | None, config: Path | None, **others: Any) -> int:
        project = open_project(config, framework, repo)
        project.require_device()
        with project.exclusive():
            return command(project=project, **others)

    return run


def selecting(default_tier: str = "standard") -> Callable[[Command], Command]:
    """Passes `selection`. A command that shows everything by default is not narrowed by the environment."""
    variables = ("OPWATCH_TIER", "OPWATCH_DEVICE") if default_tier != "full" else (None, None)

    def decorate(command: Command) -> Command:
        @click.option("--bench", "-b", multiple=True, metavar="REGEX", help="Searched in each case's name; repeatable.")
        @click.option(
            "--tier",
            type=click.Choice(TIERS),
            default=default_tier,
            envvar=variables[0],
            show_default=True,
            help="Each tier includes the ones before it.",
        )
        @click.option("--device", type=click.Choice(DEVICES), envvar=variables[1], help="Default: both.")
        @wraps(command)
        def run(bench: tuple[str, ...], tier: str, device: str | None, **others: Any) -> int:
            return command(selection=Selection(bench, tier, device), **others)

        return run

    return decorate


def write_report(path: Path | None, report: dict[str, Any]) -> None:
    if path is not None:
        write_atomically(path, json.dumps({"schema": 1, **report}, indent=1, allow_nan=False) + "\n")
