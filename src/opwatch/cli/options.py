"""Options that several commands share, and the objects that they turn into."""

import importlib.util
import json
import math
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from ..cases import DEVICES, TIERS, Selection
from ..errors import OpwatchError, did_you_mean
from ..files import write_atomically
from ..lab import Lab
from ..project import open_project
from ..report import comparison
from ..report.page import as_html
from ..settings import FRAMEWORKS
from ..shards import Shard

Command = Callable[..., int]
# Takes an environment, or None for the first.
LabFor = Callable[[Any], Lab]
OUTPUT_FILE = click.Path(dir_okay=False, writable=True, resolve_path=True, path_type=Path)


class Above(click.FloatRange):
    def __init__(self, bound: float) -> None:
        super().__init__(min=bound, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


class OneOf(click.Choice[str]):
    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return super().get_invalid_choice_message(value, ctx) + did_you_mean(str(value), self.choices)


framework_option = click.option("--framework", type=OneOf(FRAMEWORKS), help="Default: that of asv.conf.json.")
repo_option = click.option("--repo", metavar="PATH_OR_URL", help="Use this git repository's commits, not releases.")
config_option = click.option(
    "--config", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="An asv config."
)
json_option = click.option("--json", "json_file", type=OUTPUT_FILE, help="Also write the result as JSON.")
markdown_option = click.option("--markdown", type=OUTPUT_FILE, help="Also write a pull request comment.")
html_option = click.option("--html", type=OUTPUT_FILE, help="Also write a self-contained page.")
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


def in_lab(command: Command) -> Command:
    """Like `in_project`, for a command that can run on many machines. Passes `lab_for` and `shard` too."""

    @framework_option
    @repo_option
    @config_option
    @click.option("--shard", metavar="I/N", help="Take part I of N of the cases. `opwatch merge` joins the parts.")
    @click.option("--scheduler", metavar="ADDRESS", help="Measure on the workers of this Dask scheduler.")
    @click.option("--machine", metavar="NAME", help="With --scheduler: the kind of hardware to use.")
    @wraps(command)
    def run(
        framework: str | None,
        repo: str | None,
        config: Path | None,
        shard: str | None,
        scheduler: str | None,
        machine: str | None,
        **others: Any,
    ) -> int:
        others["shard"] = None if shard is None else Shard.parse(shard)
        project = open_project(config, framework, repo)
        if scheduler is None:
            if machine:
                raise click.UsageError("--machine needs --scheduler.")
            project.require_device()
            with project.exclusive():
                return command(project=project, lab_for=partial(Lab, project), **others)
        if importlib.util.find_spec("distributed") is None:
            raise OpwatchError("--scheduler needs Dask: `pip install distributed`, or opwatch's extra `dask`.")
        from ..cluster.connection import connect
        from ..cluster.lab import ClusterLab

        with project.exclusive(), connect(scheduler, project, machine) as cluster:
            return command(project=project, lab_for=partial(ClusterLab, project, cluster), **others)

    return run


def selecting(default_tier: str = "standard") -> Callable[[Command], Command]:
    """Passes `selection`. A command that shows everything by default is not narrowed by the environment."""
    variables = ("OPWATCH_TIER", "OPWATCH_DEVICE") if default_tier != "full" else (None, None)

    def decorate(command: Command) -> Command:
        @click.option("--bench", "-b", multiple=True, metavar="REGEX", help="Searched in each case's name; repeatable.")
        @click.option(
            "--tier",
            type=OneOf(TIERS),
            default=default_tier,
            envvar=variables[0],
            show_default=True,
            help="Each tier includes the ones before it.",
        )
        @click.option("--device", type=OneOf(DEVICES), envvar=variables[1], help="Default: both.")
        @wraps(command)
        def run(bench: tuple[str, ...], tier: str, device: str | None, **others: Any) -> int:
            return command(selection=Selection(bench, tier, device), **others)

        return run

    return decorate


def write_report(path: Path | None, report: dict[str, Any]) -> None:
    if path is not None:
        write_atomically(path, json.dumps({"schema": 1, **report}, indent=1, allow_nan=False) + "\n")


def show_comparison(report: comparison.Report, json_file: Path | None, markdown: Path | None, html: Path | None) -> int:
    click.echo(comparison.terminal(report))
    write_report(json_file, report)
    if markdown:
        write_atomically(markdown, comparison.markdown(report))
    if html:
        write_atomically(html, as_html(report))
    return int(report["exit_code"])
