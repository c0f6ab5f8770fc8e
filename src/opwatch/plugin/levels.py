"""Shows the level line to asv's own commands that read results. asv's files hold only what was measured."""

import math
from collections.abc import Iterator

from asv.results import Results

from ..asv_compat.results import Cell, after_loading, cells_with_values, set_cell, stored_values
from ..builds.histories.protocol import History
from ..model.case import Case
from ..project.project import Project
from ..results.machines import machine_folders
from ..results.table import Run, Table, read_table
from ..system.console import say

# By the names of asv's command classes.
READING_COMMANDS = ("Compare", "Show", "Publish")
_SCALED_STATS = ("ci_99_a", "ci_99_b", "q_25", "q_75")
_NOTICE = (
    "Some of these values are derived from paired comparisons. `opwatch export` says which, and what was measured."
)


def show_levels(command: str, project: Project, history: History) -> None:
    """It changes what asv loads, and no file. `asv show` gets a derived value only where none was measured."""
    if command not in READING_COMMANDS or not machine_folders(project.results_dir):
        return
    table = read_table(project, history)
    runs = {(*run.setup, run.commit): run for run in table.runs}
    notices = [_NOTICE]

    def fill_in(results: Results) -> None:
        run = runs.get((results.params["machine"], results.env_name, results.commit_hash))
        for column, case, value in _derived(table, run, with_loose=command != "Publish") if run else ():
            assert run is not None
            has_own = not math.isnan(run.stored[0, column]) and stored_values(results, case.benchmark)
            own = cells_with_values(results, case.benchmark.name).get(case.name) if has_own else None
            if own is None or command != "Show":
                set_cell(results, case, _scaled(own, value))
                while notices:
                    say(notices.pop())

    after_loading(fill_in)


def _derived(table: Table, run: Run, with_loose: bool) -> Iterator[tuple[int, Case, float]]:
    values = {column: loose.value for column, loose in run.loose.items()} if with_loose else {}
    values |= {column: float(run.values[0, column]) for column in run.is_derived.nonzero()[0].tolist()}
    for column, value in values.items():
        if column not in table.former and value != run.stored[0, column]:
            yield column, table.cases[column], value


def _scaled(own: Cell | None, value: float) -> Cell:
    """asv judges a difference by the spread of each side, so a measured spread moves with the value."""
    if own is None or not own.stats or not own.value:
        return Cell(value, None, None)
    stats = {key: one * value / own.value if key in _SCALED_STATS else one for key, one in own.stats.items()}
    return Cell(value, stats, None)
