"""`opwatch export`: write the stored results as CSV or Parquet."""

from pathlib import Path

from ..builds.histories.protocol import History
from ..measure.discovery import select
from ..model.selection import Selection
from ..project.project import Project
from ..report.export import as_csv, as_parquet, tidy_rows
from ..results.access import prepare_to_read
from ..results.lineage import Lineage
from ..results.machines import machine_folders
from ..results.migrations.secret_environments import public_names
from ..results.table import read_table
from ..system.console import show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from ..system.files import write_atomically


def export(
    project: Project, history: History, selection: Selection, file: Path | None = None, threads: int | None = None
) -> ExitCode:
    """Without a file, it prints CSV. With `threads`, only the series of that thread count are written."""
    prepare_to_read(project)
    if not machine_folders(project.results_dir):
        raise OpwatchError(
            f"{project.results_dir} has no results. Run `opwatch track` first, with the same --framework and --repo."
        )
    public = public_names(project.results_dir)
    table = read_table(project, history)
    lineage = Lineage(history, table.commits, project.branches)
    rows = list(tidy_rows(table, lineage, set(select(selection, table.cases)), project.package))
    rows = [row for row in rows if threads is None or f"threads{threads}" in row["environment"].split("-")]
    for row in rows:
        row["environment"] = public.get((row["machine"], row["environment"]), row["environment"])
    if not rows:
        raise OpwatchError("No selected case has a stored result.")
    if file is None:
        show(as_csv(rows), end="")
    else:
        write_atomically(file, as_parquet(rows) if file.suffix.lower() == ".parquet" else as_csv(rows))
    return ExitCode.OK
