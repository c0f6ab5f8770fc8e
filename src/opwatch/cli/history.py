"""The commands that work on a range of revisions."""

from typing import Any

import click

from ..commands.bisect import bisect as run_bisect
from ..commands.hunt import DEFAULT_POINTS
from ..commands.hunt import hunt as run_hunt
from ..commands.track import track as run_track
from . import options

allow_incomplete_option = click.option(
    "--allow-incomplete", is_flag=True, help="Exit with 0 even if the time budget ran out or a change is undecided."
)


@click.command()
@click.argument("ranges", nargs=-1, metavar="[RANGE]...")
@options.with_any_lab
@options.with_selection()
@options.factor_option
@options.effort_options
@click.option(
    "--steps", "max_revisions", type=click.IntRange(min=2), help="Measure only this many revisions, evenly spread."
)
@click.option("--retry", is_flag=True, help="Also try the cases that failed or were skipped before.")
def track(**arguments: Any) -> int:
    """Measure what is missing in each RANGE, its start included, confirm what moved, and publish the site.

    With no RANGE: the revisions measured before and all newer ones, or at first the newest three.
    """
    return run_track(**arguments)


@click.command()
@click.argument("good")
@click.argument("bad")
@options.with_local_lab
@options.with_selection()
@options.factor_option
@options.effort_options
@options.budget_option
@allow_incomplete_option
@options.json_option
def bisect(**arguments: Any) -> int:
    """Find the commits behind every case that differs between GOOD and BAD."""
    return run_bisect(**arguments)


@click.command()
@click.argument("range_spec", metavar="RANGE")
@options.with_any_lab
@options.with_selection()
@options.factor_option
@options.effort_options
@options.budget_option
@allow_incomplete_option
@options.json_option
@click.option(
    "--points",
    type=click.IntRange(min=2),
    default=DEFAULT_POINTS,
    show_default=True,
    help="Revisions in the sweep. A change that is undone between two of them is missed.",
)
@click.option("--resume/--afresh", default=True, help="Whether to use the comparisons of earlier hunts.")
def hunt(**arguments: Any) -> int:
    """Audit RANGE and list every step in it, largest first. Run it again to resume."""
    return run_hunt(**arguments)
