"""Commands about stored results."""

from dataclasses import asdict
from pathlib import Path

import click

from ..cases import Selection
from ..console import counted
from ..errors import OpwatchError
from ..export import as_csv, tidy_rows, write_rows
from ..merge.reports import join_comparisons, join_searches, read_shards
from ..merge.results import merge_results
from ..project import open_project
from ..report.search import search_report
from .options import (
    OUTPUT_FILE,
    config_option,
    framework_option,
    html_option,
    json_option,
    markdown_option,
    repo_option,
    selecting,
    show_comparison,
    write_report,
)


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


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(exists=True, path_type=Path))
@framework_option
@repo_option
@config_option
@json_option
@markdown_option
@html_option
def merge(
    paths: tuple[Path, ...],
    framework: str | None,
    repo: str | None,
    config: Path | None,
    json_file: Path | None,
    markdown: Path | None,
    html: Path | None,
) -> int:
    """Join the JSON reports of all shards, or join results folders into this project's.

    Exits as the whole run would have, or with 2 if a shard is missing.
    """
    if all(path.is_dir() for path in paths):
        if json_file or markdown or html:
            raise click.UsageError("--json, --markdown and --html are for reports. Name the shards' JSON files.")
        folders = [path.absolute() for path in paths]
        project = open_project(config, framework, repo)
        with project.exclusive():
            merged = merge_results(project, folders)
        click.echo(f"Merged {counted(merged.files, 'result file')} into {project.results_root}. Next: `asv publish`.")
        return merged.exit_code
    if any(path.is_dir() for path in paths):
        raise click.UsageError("Give either reports or results folders, not both.")
    reports = read_shards(paths)
    if "steps" not in reports[0]:
        return show_comparison(join_comparisons(reports), json_file, markdown, html)
    if markdown or html:
        raise click.UsageError("--markdown and --html are for the reports of `compare`.")
    search = join_searches(reports)
    click.echo(search_report(search))
    write_report(json_file, asdict(search))
    return 0
