"""The commands that work on stored results."""

from pathlib import Path

import click

from ..builds.histories import open_history
from ..commands.export import export as run_export
from ..commands.merge import merge_folders, merge_reports
from ..model.selection import Selection
from ..project.config_files import open_project
from ..report.output import ReportFiles
from . import options
from .help import SectionedCommand
from .selecting import with_selection


@click.command(cls=SectionedCommand)
@click.argument("file", type=options.OUTPUT_FILE, required=False)
@options.project_options
@with_selection(default_tier=None)
def export(
    file: Path | None, framework: str | None, repo: str | None, config: Path | None, selection: Selection
) -> int:
    """Write the stored results as CSV or Parquet.

    There is a row for each case and revision. It is Parquet if FILE ends in .parquet. With no FILE, CSV is printed.
    """
    project, threads = open_project(config, framework, repo), click.get_current_context().meta.get("threads")
    return run_export(project, open_history(project), selection, file, threads)


@click.command(cls=SectionedCommand)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(exists=True, path_type=Path))
@options.project_options
@options.with_report_files
@options.allow_incomplete_option
def merge(
    paths: tuple[Path, ...],
    framework: str | None,
    repo: str | None,
    config: Path | None,
    files: ReportFiles,
    allow_incomplete: bool,
) -> int:
    """Join what several machines have measured.

    It takes the JSON reports of all shards, or results folders to join into this project's.
    Exits as the whole run would have, or with 2 if a shard is missing.
    """
    folders = [path for path in paths if path.is_dir()]
    if not folders:
        return merge_reports(paths, files, allow_incomplete)
    if len(folders) < len(paths):
        raise click.UsageError("Give either reports or results folders, not both.")
    if files != ReportFiles() or allow_incomplete:
        raise click.UsageError(
            "--json, --markdown, --html, --all-rows and --allow-incomplete are for reports. "
            "Name the shards' JSON files."
        )
    return merge_folders(open_project(config, framework, repo), folders)
