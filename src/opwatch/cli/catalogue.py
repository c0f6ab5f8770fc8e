"""Commands about what can be measured."""

from pathlib import Path

import click

from .. import suite
from ..cases import Selection
from ..console import say
from ..errors import COULD_NOT_MEASURE
from ..project import open_project
from ..report.catalogue import catalogue_json, catalogue_table
from ..settings import FRAMEWORKS
from .options import config_option, framework_option, json_option, repo_option, selecting, write_report


@click.command("list")
@framework_option
@repo_option
@config_option
@selecting("full")
@json_option
def list_cases(
    framework: str | None, repo: str | None, config: Path | None, selection: Selection, json_file: Path | None
) -> int:
    """Show the catalogue, whatever is installed."""
    folder = open_project(config, None, repo).conf.benchmark_dir
    owners, complaints = suite.catalogue(folder, [framework] if framework else FRAMEWORKS, selection)
    click.echo(catalogue_table(owners))
    write_report(json_file, catalogue_json(owners))
    for complaint in complaints:
        say(complaint)
    return COULD_NOT_MEASURE if complaints else 0
