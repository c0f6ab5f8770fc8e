"""`opwatch merge`: join the reports of shards, or join results folders into the project's."""

from collections.abc import Sequence
from pathlib import Path

from ..model.comparison_report import ComparisonReport
from ..project.project import Project
from ..report.output import ReportFiles, show_comparison, write_json
from ..report.steps import search_text
from ..results.access import writing_in
from ..results.merge import merge_results
from ..results.migrations.secret_environments import rename_secret_environments
from ..results.shard_reports import join_reports
from ..system.console import show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from ..system.text import counted


def merge_reports(paths: Sequence[Path], files: ReportFiles, allow_incomplete: bool = False) -> ExitCode:
    report = join_reports(paths, allow_incomplete)
    if isinstance(report, ComparisonReport):
        show_comparison(report, files)
        return report.exit_code
    if files.markdown or files.html:
        raise OpwatchError("--markdown and --html are for the reports of `compare`.")
    show(search_text(report))
    write_json(files.json, report)
    return report.exit_code(allow_incomplete)


def merge_folders(project: Project, folders: Sequence[Path]) -> ExitCode:
    with writing_in(project):
        merged = merge_results(project, folders)
        rename_secret_environments(project.results_root, project.html_root, project.env_dir)
    show(f"Merged {counted(merged.files, 'result file')} into {project.results_root}. Next: `asv publish`.")
    return merged.exit_code
