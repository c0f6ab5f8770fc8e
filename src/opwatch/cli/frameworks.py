"""Commands that look at frameworks as they are, not at their history."""

import importlib.metadata
import importlib.util
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import click

from ..builds.build import Build
from ..builds.sides import Builder, resolve
from ..cases import Selection
from ..console import say
from ..errors import COULD_NOT_MEASURE, OpwatchError, did_you_mean
from ..measure.paired import Plan
from ..measure.runner import RunOptions
from ..project import Project, open_project
from ..report.versus import versus_json, versus_tables
from ..settings import FRAMEWORKS
from ..suite import coverage_of, require_operators
from ..versus import versus as side_by_side
from .options import budget_option, config_option, factor_option, json_option, selecting, write_report

frameworks_option = click.option(
    "--framework",
    "frameworks",
    multiple=True,
    metavar="NAME[=SIDE]",
    help="Repeatable; default: all. SIDE is a release, interpreter or virtual environment. Without it, the "
    "framework installed beside opwatch is used, or else its newest release.",
)


def _builds(project: Project, wanted: tuple[str, ...]) -> dict[str, Build]:
    builds = {}
    for name, _, side in (one.partition("=") for one in wanted or FRAMEWORKS):
        if name not in FRAMEWORKS:
            raise OpwatchError(
                f"Unknown framework '{name}' (choose {', '.join(FRAMEWORKS)}).{did_you_mean(name, FRAMEWORKS)}"
            )
        try:
            other = project.for_framework(name)
            other.require_device()
            side = side or (sys.executable if importlib.util.find_spec(name) else "HEAD")
            builds[name] = Builder(other).side(resolve(other, side, project.started_in))
        except OpwatchError as error:
            if wanted:
                raise
            say(f"Going on without {name}: {error}")
    return builds


@click.command()
@click.argument("operators", nargs=-1, metavar="[OPERATOR]...")
@frameworks_option
@config_option
@selecting()
@factor_option
@budget_option
@json_option
def versus(
    operators: tuple[str, ...],
    frameworks: tuple[str, ...],
    config: Path | None,
    selection: Selection,
    factor: float,
    time_budget: float | None,
    json_file: Path | None,
) -> int:
    """Time each OPERATOR across frameworks, implementations, layouts, devices and libraries."""
    project = open_project(config, None, None)
    require_operators(project.conf.benchmark_dir, FRAMEWORKS, operators)
    with project.exclusive():
        builds = _builds(project, frameworks)
        plan = Plan(factor, project.settings.deadline(time_budget))
        groups = side_by_side(builds, replace(selection, operators=operators), RunOptions.of(project.conf), plan)
    sides = {name: build.label for name, build in builds.items()}
    click.echo(versus_tables(groups, sides))
    write_report(json_file, versus_json(groups, sides))
    if not any(entry.seconds for group in groups for entry in group):
        raise OpwatchError("No selected case runs in two ways here, so there is nothing to put side by side.")
    return 0


@click.command()
@frameworks_option
@config_option
@json_option
def coverage(frameworks: tuple[str, ...], config: Path | None, json_file: Path | None) -> int:
    """List what in chainer.functions, torch.nn.functional and the ufuncs has no benchmark."""
    project = open_project(config, None, None)
    with project.exclusive():
        builds = _builds(project, frameworks)
        reports = {name: coverage_of(build, project.conf.benchmark_dir) for name, build in builds.items()}
    for report in reports.values():
        covered, missing = report["covered"], report["missing"]
        click.echo(f"{report['namespace']}: {len(covered)} of {len(covered) + len(missing)} have a benchmark. Missing:")
        click.echo(textwrap.fill(" ".join(missing), 110, initial_indent="  ", subsequent_indent="  ") + "\n")
    write_report(json_file, {"frameworks": reports})
    return 0 if reports else COULD_NOT_MEASURE
