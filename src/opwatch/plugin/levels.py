"""Shows the level line to asv's own commands that read results. asv's files hold only what was measured."""

import argparse
import math
from contextlib import suppress

from asv.results import Results

from ..asv_compat.results import Cell, after_loading, cells_with_values, set_cell
from ..builds.histories.protocol import History
from ..model.case import Case
from ..project.project import Project
from ..results.machines import machine_folders
from ..results.table import ResultTable, Run, Testbed, read_table
from ..system.console import say
from ..system.errors import OpwatchError

# By the names of asv's command classes.
READING_COMMANDS = ("Compare", "Show", "Publish", "GithubPages")
_SCALED_STATS = ("ci_99_a", "ci_99_b", "q_25", "q_75")
_NOTICE = "Some values are derived from paired comparisons. `opwatch export` says which, and what was measured."


def show_levels(command: str, project: Project, history: History, args: argparse.Namespace) -> None:
    """It changes what asv loads, and no file. `asv show` gets a derived value only where none was measured."""
    if command not in READING_COMMANDS or not machine_folders(project.results_dir):
        return
    table, notices = read_table(project, history), [_NOTICE]
    compared: list[str] = []
    # asv has its own words for a revision that it does not know.
    with suppress(OpwatchError):
        compared = [history.resolve(name) for name in (args.revision1, args.revision2)] if command == "Compare" else []

    def fill_in(results: Results) -> None:
        testbed = Testbed(results.params["machine"], results.env_name)
        if (run := table.run_at(testbed, results.commit_hash)) is None:
            return
        columns = {case: column for column, case in enumerate(table.suite.cases)}
        for case, value in [*table.derived_at(*testbed, run.commit), *_compared_with_each_other(table, run, compared)]:
            has_own = not math.isnan(run.stored[0, columns[case]])
            if not (has_own and command == "Show"):
                own = cells_with_values(results, case.benchmark.name).get(case.name) if has_own else None
                set_cell(results, case, _scaled(own, value))
                if notices:
                    say(notices.pop())

    after_loading(fill_in)


def _compared_with_each_other(table: ResultTable, run: Run, commits: list[str]) -> list[tuple[Case, float]]:
    """Points that are gaps on the line still have their ratio, if comparisons join the two commits."""
    sides = [table.run_at(run.testbed, commit) for commit in commits]
    return [
        (table.cases[column], loose.value)
        for column, loose in (run.loose.items() if sides else ())
        if column not in table.former
        and all(side and column in side.loose and side.loose[column].group == loose.group for side in sides)
    ]


def _scaled(own: Cell | None, value: float) -> Cell:
    """asv judges a difference by the spread of each side, so a measured spread moves with the value."""
    if own is None or not own.stats or not own.value:
        return Cell(value, None, None)
    stats = {key: one * value / own.value if key in _SCALED_STATS else one for key, one in own.stats.items()}
    return Cell(value, stats, None)
