"""The `opwatch` command: arguments in, one call, exit code out."""

import json
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from asv.console import log
from asv.util import UserError

from . import plugin, suite
from .cases import DEVICES, TIERS, Selection
from .console import say
from .errors import COULD_NOT_MEASURE
from .files import write_atomically
from .project import Project, open_project
from .report.catalogue import catalogue_json, catalogue_table
from .settings import FRAMEWORKS
from .track import track as track_history

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
OUTPUT_FILE = click.Path(dir_okay=False, writable=True, resolve_path=True, path_type=Path)


def options(*decorators: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


project_options = options(
    click.option("--framework", type=click.Choice(FRAMEWORKS), help="Default: that of asv.conf.json."),
    click.option("--repo", metavar="PATH_OR_URL", help="Use this git repository's commits in place of releases."),
    click.option("--config", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="An asv config."),
)
json_option = click.option("--json", "json_file", type=OUTPUT_FILE, help="Also write the result as JSON.")


def selection_options(tier: str = "standard") -> Decorator:
    return options(
        click.option("--bench", "-b", multiple=True, metavar="REGEX", help="Searched in each case's name; repeatable."),
        click.option(
            "--tier",
            type=click.Choice(TIERS),
            default=tier,
            envvar="OPWATCH_TIER",
            show_default=True,
            help="Each tier includes the ones before it.",
        ),
        click.option("--device", type=click.Choice(DEVICES), envvar="OPWATCH_DEVICE", help="Default: both."),
    )


def write_report(path: Path | None, report: dict[str, Any]) -> None:
    if path is not None:
        write_atomically(path, json.dumps({"schema": 1, **report}, indent=1, allow_nan=False) + "\n")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="opwatch")
def cli() -> None:
    """Track the speed of deep-learning operators across the history of their frameworks."""


@cli.command("list")
@project_options
@selection_options(tier="full")
@json_option
def list_cases(
    framework: str | None,
    repo: str | None,
    config: Path | None,
    bench: tuple[str, ...],
    tier: str,
    device: str | None,
    json_file: Path | None,
) -> int:
    """Show the catalogue, whatever is installed."""
    folder = open_project(config, None, repo).conf.benchmark_dir
    owners, complaints = suite.catalogue(
        folder, [framework] if framework else FRAMEWORKS, Selection(bench, tier, device)
    )
    click.echo(catalogue_table(owners))
    write_report(json_file, catalogue_json(owners))
    for complaint in complaints:
        say(complaint)
    return COULD_NOT_MEASURE if complaints else 0


@cli.command()
@click.argument("ranges", nargs=-1, metavar="[RANGE]...")
@project_options
@selection_options()
@click.option("--steps", type=click.IntRange(min=2), help="Measure only this many revisions, evenly spread.")
@click.option("--retry", is_flag=True, help="Also try the cases that failed or were skipped before.")
def track(
    ranges: tuple[str, ...],
    framework: str | None,
    repo: str | None,
    config: Path | None,
    bench: tuple[str, ...],
    tier: str,
    device: str | None,
    steps: int | None,
    retry: bool,
) -> int:
    """Measure what is missing in each RANGE, its start included, and publish the site.

    With no RANGE: the revisions measured before and all newer ones, or at first the newest three.
    """
    started_in = Path.cwd()
    project = open_project(config, framework, repo)
    project.require_device()
    with project.exclusive():
        summary, clean = track_history(project, ranges, Selection(bench, tier, device), steps, retry)
    click.echo(summary)
    click.echo(f"\nTo open the site: {_preview_command(project, started_in)}")
    return 0 if clean else COULD_NOT_MEASURE


def _preview_command(project: Project, folder: Path) -> str:
    asv = Path(sys.executable).with_name("asv")
    program = asv.relative_to(folder) if asv.is_relative_to(folder) else asv
    return shlex.join(
        [str(program), "preview", "--browser", "--html-dir", os.path.relpath(project.conf.html_dir, folder)]
    )


def main() -> None:
    log.enable()
    plugin.setup()
    try:
        code = cli(standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = COULD_NOT_MEASURE
    except UserError as error:
        say(str(error))
        code = COULD_NOT_MEASURE
    except click.Abort:
        say("Interrupted.")
        code = 130
    log.flush()
    sys.exit(code)
