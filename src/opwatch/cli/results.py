"""Commands about stored results."""

from pathlib import Path

import click

from ..cases import Selection
from ..errors import OpwatchError
from ..export import as_csv, tidy_rows, write_rows
from ..project import open_project
from .options import OUTPUT_FILE, config_option, framework_option, repo_option, selecting


@click.command()
@click.argument("file", type=OUTPUT_FILE, required=False)
@framework_option
@repo_option
@config_option
@selecting("full")
def export(
    file: Path | None, framework: str | None, repo: str | None, config: Path | None, selection: Selection
) -> int:
    """Write one row for each case and revision: Parquet if FILE ends in .parquet, else CSV; with no FILE, print it."""
    rows = list(tidy_rows(open_project(config, framework, repo), selection))
    if not rows:
        raise OpwatchError("No selected case has a stored result.")
    if file is None:
        click.echo(as_csv(rows), nl=False)
    else:
        write_rows(rows, file)
    return 0
