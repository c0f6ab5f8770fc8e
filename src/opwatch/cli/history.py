"""Commands about a range of revisions."""

import logging
import os
import shlex
import sys
from pathlib import Path

import click
from asv.console import log

from ..cases import Selection
from ..plugin.publish import publish
from ..project import Project
from ..report.search import changelog
from ..shards import Shard
from ..track import track as track_history
from .options import LabFor, factor_option, in_lab, selecting

_STEPS_SHOWN = 5


@click.command()
@click.argument("ranges", nargs=-1, metavar="[RANGE]...")
@in_lab
@selecting()
@factor_option
@click.option("--steps", type=click.IntRange(min=2), help="Measure only this many revisions, evenly spread.")
@click.option("--retry", is_flag=True, help="Also try the cases that failed or were skipped before.")
def track(
    project: Project,
    lab_for: LabFor,
    shard: Shard | None,
    selection: Selection,
    ranges: tuple[str, ...],
    factor: float,
    steps: int | None,
    retry: bool,
) -> int:
    """Measure what is missing in each RANGE, its start included, confirm what moved, and publish the site.

    With no RANGE: the revisions measured before and all newer ones, or at first the newest three.
    """
    labs = [lab_for(environment) for environment in project.environments()]
    found, exit_code = track_history(labs, ranges, selection, factor, steps, retry, shard)
    with log.set_level(logging.WARNING):
        publish(project, pull=False)
    click.echo(f"Largest changes:\n\n{changelog(found[:_STEPS_SHOWN])}" if found else "No change was confirmed.")
    click.echo(f"\nTo open the site: {_preview_command(project)}")
    return exit_code


def _preview_command(project: Project) -> str:
    asv, folder = Path(sys.executable).with_name("asv"), project.started_in
    program = asv.relative_to(folder) if asv.is_relative_to(folder) else asv
    return shlex.join(
        [str(program), "preview", "--browser", "--html-dir", os.path.relpath(project.conf.html_dir, folder)]
    )
