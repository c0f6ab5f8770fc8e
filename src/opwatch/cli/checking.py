"""Commands that compare two sides."""

from dataclasses import asdict
from pathlib import Path

import click

from ..builds.sides import Builder, resolve
from ..calibrate import FACTORS
from ..calibrate import calibrate as calibrate_machine
from ..cases import Selection
from ..check import check
from ..files import write_atomically
from ..measure.paired import Plan
from ..measure.runner import RunOptions
from ..project import Project
from ..report import comparison as report
from ..report.calibration import calibration_table, tightest
from ..report.page import as_html
from ..search.explain import explain_worst
from .options import OUTPUT_FILE, Above, budget_option, factor_option, in_project, json_option, selecting, write_report


@click.command()
@click.argument("base")
@click.argument("head")
@in_project
@selecting()
@factor_option
@budget_option
@json_option
@click.option("--markdown", type=OUTPUT_FILE, help="Also write a pull request comment.")
@click.option("--html", type=OUTPUT_FILE, help="Also write a self-contained page.")
def compare(
    project: Project,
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
    builder = Builder(project)
    base_build, head_build = map(builder.side, sides)
    plan = Plan(factor, project.settings.deadline(time_budget))
    comparison = check(base_build, head_build, selection, RunOptions.of(project.conf), plan)
    explain_worst(comparison, RunOptions.of(project.conf), project.package, plan.deadline)
    command = ["opwatch", "compare", *(side.argument for side in sides), *project.arguments, "--factor", f"{factor:g}"]
    click.echo(report.terminal(comparison, command))
    write_report(json_file, report.as_json(comparison, command))
    if markdown:
        write_atomically(markdown, report.markdown(comparison, command))
    if html:
        write_atomically(html, as_html(comparison, command))
    return comparison.exit_code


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
