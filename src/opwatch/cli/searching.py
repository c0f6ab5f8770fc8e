"""Commands that find the commit, and the function."""

from dataclasses import asdict, replace
from pathlib import Path

import click

from ..builds.sides import Builder, resolve
from ..cases import Selection
from ..check import check
from ..console import say
from ..errors import OpwatchError
from ..lab import Lab
from ..measure.paired import Plan
from ..measure.runner import RunOptions
from ..project import Project
from ..report.comparison import finding_json
from ..report.search import explanation_report, search_report
from ..search import commands
from ..search.explain import explain as explain_case
from ..search.narrowing import size_of
from ..shards import Shard
from .options import LabFor, budget_option, factor_option, in_lab, in_project, json_option, selecting, write_report


@click.command()
@click.argument("good")
@click.argument("bad")
@in_project
@selecting()
@factor_option
@budget_option
@json_option
def bisect(
    project: Project,
    selection: Selection,
    good: str,
    bad: str,
    factor: float,
    time_budget: float | None,
    json_file: Path | None,
) -> int:
    """Find the commits behind every case that differs between GOOD and BAD."""
    project.fetch()
    search = commands.bisect(Lab(project), good, bad, selection, Plan(factor, project.settings.deadline(time_budget)))
    click.echo(search_report(search))
    write_report(json_file, asdict(search))
    return 0


@click.command()
@click.argument("range_spec", metavar="RANGE")
@in_lab
@selecting()
@factor_option
@budget_option
@json_option
@click.option(
    "--points",
    type=click.IntRange(min=2),
    default=17,
    show_default=True,
    help="Revisions in the sweep. A change that is undone between two of them is missed.",
)
@click.option("--resume/--afresh", default=True, help="Whether to use the comparisons of earlier hunts.")
def hunt(
    project: Project,
    lab_for: LabFor,
    shard: Shard | None,
    selection: Selection,
    range_spec: str,
    factor: float,
    time_budget: float | None,
    json_file: Path | None,
    points: int,
    resume: bool,
) -> int:
    """Audit RANGE and list every step in it, largest first. Run it again to resume."""
    project.fetch()
    plan = Plan(factor, project.settings.deadline(time_budget), solo_levels=True)
    search, mark = commands.hunt(lab_for(None), range_spec, selection, plan, points, resume, shard)
    click.echo(search_report(search))
    write_report(json_file, asdict(search) | ({"shard": mark} if mark else {}))
    return 0


@click.command()
@click.argument("base")
@click.argument("head")
@in_project
@selecting()
@factor_option
@json_option
@click.option(
    "--profiles",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default="profiles",
    show_default=True,
    help="Where to save them.",
)
def explain(
    project: Project, selection: Selection, base: str, head: str, factor: float, json_file: Path | None, profiles: Path
) -> int:
    """Rank functions by the time that HEAD added to the case that --bench names.

    If several cases match, it takes the one that changed most.
    """
    if not selection.patterns:
        raise click.UsageError("Name the case with --bench.")
    project.fetch()
    builder, options = Builder(project), RunOptions.of(project.conf)
    base_build, head_build = (builder.side(resolve(project, name, project.started_in)) for name in (base, head))
    findings = check(base_build, head_build, replace(selection, metric="time"), options, Plan(factor)).findings
    measured = [finding for finding in findings if finding.estimate]
    if not measured:
        raise OpwatchError(f"{findings[0].case.name} does not run on both sides: {findings[0].reason}")
    chosen = max(measured, key=lambda finding: abs(size_of(finding_json(finding))))
    if len(measured) > 1:
        say(f"Of the {len(measured)} cases that match, this one changed most.")
    explanation = explain_case((base_build, head_build), chosen.case, options, project.package, profiles)
    click.echo(explanation_report(finding_json(chosen), explanation))
    click.echo(f"\nThe profiles are in {profiles}")
    write_report(json_file, {"case": finding_json(chosen), **asdict(explanation), "profiles": str(profiles)})
    return 0
