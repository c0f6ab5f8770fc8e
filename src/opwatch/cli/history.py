"""Commands about a range of revisions."""

import logging
import os
import shlex
import sys
from pathlib import Path

import click
from asv.console import log

from ..cases import Selection
from ..errors import COULD_NOT_MEASURE
from ..plugin.publish import publish
from ..project import Project
from ..report.search import changelog
from ..track import track as track_history
from .options import factor_option, in_project, selecting

_STEPS_SHOWN = 5


@click.command()
@click.argument("ranges", nargs=-1, metavar="[RANGE]...")
@in_project
@selecting()
@factor_option
@click.option("--steps", type=click.IntRange(min=2), help="Measure only this many revisions, evenly spread.")
@click.option("--retry", is_flag=True, help="Also try the cases that failed or were skipped before.")
def track(
    project: Project, selection: Selection, ranges: tuple[str, ...], factor: float, steps: int | None, retry: bool
) -> int:
    """Measure what is missing in each RANGE, its start included, confirm what moved, and publish the site.

    With no RANGE: the revisions measured before and all newer ones, or at first the newest three.
    """
    found, clean = track_history(project, ranges, selection, factor, steps, retry)
    with log.set_level(logging.WARNING):
        publish(project, pull=False)
    click.echo(f"Largest changes:\n\n{changelog(found[:_STEPS_SHOWN])}" if found else "No change was confirmed.")
    click.echo(f"\nTo open the site: {_preview_command(project)}")
    return 0 if clean else COULD_NOT_MEASURE


def _preview_command(project: Project) -> str:
    asv, folder = Path(sys.executable).with_name("asv"), project.started_in
    program = asv.relative_to(folder) if asv.is_relative_to(folder) else asv
    return shlex.join(
        [str(program), "preview", "--browser", "--html-dir", os.path.relpath(project.conf.html_dir, folder)]
    )
