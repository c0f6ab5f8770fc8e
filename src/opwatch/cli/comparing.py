"""The commands that compare two sides."""

from typing import Any

import click

from ..commands.calibrate import calibrate as run_calibrate
from ..commands.compare import compare as run_compare
from ..commands.compare_work import WorkOptions
from ..commands.explain import explain as run_explain
from ..contract.facts import Tier
from ..model.selection import Selection
from ..own_work.lab import WorkLab
from . import options
from .help import Section, SectionedCommand, option_in
from .own_work import with_own_work
from .selecting import with_selection


@click.command(cls=SectionedCommand)
@click.argument("base")
@click.argument("head")
@with_own_work
@options.with_environments
@options.with_any_lab
@with_selection()
@options.factor_option
@options.budget_option
@options.allow_incomplete_option
@options.effort_options
@click.option("--by-operator", is_flag=True, help="Also rank the operators that the function or statement dispatches.")
@option_in(
    Section.OWN_WORK,
    "--ignore-results",
    is_flag=True,
    help="Pass even if it computes different results on the two sides.",
)
@options.with_report_files
def compare(by_operator: bool, ignore_results: bool, **arguments: Any) -> int:
    """Check whether HEAD is slower than BASE, on your script or on the catalogue of operators.

    A side is a revision, a Python interpreter, a virtual environment, a requirements or lock file, or WORKTREE for
    the repository with its uncommitted edits. In a library's repository, its pytest benchmarks are measured.
    Exits with 0 if nothing got slower, 1 if something did, 2 if it could not measure or left the check
    incomplete, and 3 if something is broken.
    """
    return run_compare(work_options=WorkOptions(by_operator, ignore_results), **arguments)


@click.command(cls=SectionedCommand)
@click.argument("side", default="HEAD")
@options.with_local_lab
@with_selection(Tier.SMOKE)
@click.option("--factor", "factors", type=options.Above(1), multiple=True, help="Try only this one; repeatable.")
@click.option(
    "--runs", type=click.IntRange(min=1), default=1, show_default=True, help="Runs of each kind for a factor."
)
@options.json_option
def calibrate(**arguments: Any) -> int:
    """Find the smallest change (--factor) that this machine can tell from noise.

    Compares SIDE (default: the newest revision) with itself, as it is and with slowdowns injected.
    """
    return run_calibrate(**arguments)


@click.command(cls=SectionedCommand)
@click.argument("base")
@click.argument("head")
@with_own_work
@options.with_environments
@options.with_local_lab
@with_selection()
@options.factor_option
@options.json_option
@click.option(
    "--profiles",
    type=options.OutputPath(is_folder=True),
    default="profiles",
    show_default=True,
    help="The folder to save the profiles in.",
)
def explain(selection: Selection, **arguments: Any) -> int:
    """Name the functions that got slower between BASE and HEAD.

    It profiles your script, or the case that --op or --bench names. If several cases match, it takes
    the one that changed most.
    """
    if not (selection.patterns or selection.operators or isinstance(arguments["lab"], WorkLab)):
        raise click.UsageError("Name the case with --bench or --op, or your own code with --script or --stmt.")
    return run_explain(selection=selection, **arguments)
