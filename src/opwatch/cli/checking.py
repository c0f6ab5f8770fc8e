"""Commands that compare two sides."""

from dataclasses import asdict
from pathlib import Path

import click

from ..builds.sides import Builder, resolve
from ..calibrate import FACTORS
from ..calibrate import calibrate as calibrate_machine
from ..cases import Selection
from ..compare import compare as compare_sides
from ..errors import COULD_NOT_MEASURE
from ..measure.runner import RunOptions
from ..project import Project
from ..report.calibration import calibration_table, tightest
from ..report.comparison import as_json
from ..shards import Shard
from .options import (
    Above,
    LabFor,
    budget_option,
    factor_option,
    html_option,
    in_lab,
    in_project,
    json_option,
    markdown_option,
    selecting,
    show_comparison,
    write_report,
)


@click.command()
@click.argument("base")
@click.argument("head")
@in_lab
@selecting()
@factor_option
@budget_option
@json_option
@markdown_option
@html_option
def compare(
    project: Project,
    lab_for: LabFor,
    shard: Shard | None,
    selection: Selection,
    base: str,
    head: str,
    factor: float,
    time_budget: float | None,
    json_file: Path | None,
    markdown: Path | None,
    html: Path | None,
) -> int:
    """Check whether HEAD is slower than BASE.

    A side is a revision, a Python interpreter, a virtual environment, or WORKTREE for the repository with its
    uncommitted edits. Exits with 0 if nothing got slower, 1 if something did, 2 if it could not measure, and 3 if
    something is broken.
    """
    project.fetch()
    sides = [resolve(project, name, project.started_in) for name in (base, head)]
    comparison, mark = compare_sides(lab_for(None), sides, selection, factor, time_budget, shard)
    command = ["opwatch", "compare", *(side.argument for side in sides), *project.arguments, "--factor", f"{factor:g}"]
    report = as_json(comparison, command)
    if mark:
        # Whether anything was decided is a question for the whole run.
        undecided = comparison.exit_code == COULD_NOT_MEASURE and not comparison.complaints
        report |= {"shard": mark, "exit_code": 0 if undecided else comparison.exit_code}
    return show_comparison(report, json_file, markdown, html)


@click.command()
@click.argument("side", default="HEAD")
@in_project
@selecting("smoke")
@click.option("--factor", "factors", type=Above(1), multiple=True, help="Try only this one; repeatable.")
@click.option(
    "--runs", type=click.IntRange(min=1), default=1, show_default=True, help="Runs of each kind for a factor."
)
@json_option
def calibrate(
    project: Project, selection: Selection, side: str, factors: tuple[float, ...], runs: int, json_file: Path | None
) -> int:
    """Find the smallest --factor that this machine can hold.

    Compares SIDE (default: the newest revision) with itself, as it is and with slowdowns injected.
    """
    build = Builder(project).side(resolve(project, side, project.started_in))
    results = list(calibrate_machine(build, selection, RunOptions.of(project.conf), list(factors or FACTORS), runs))
    click.echo(calibration_table(results))
    best = tightest(results)
    trials = [{**asdict(one), "slowdown": one.slowdown, "holds": one.holds} for one in results]
    write_report(json_file, {"factor": best and best.factor, "seconds": best and best.seconds, "trials": trials})
    return 0
