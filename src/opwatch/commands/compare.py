"""`opwatch compare`: check whether one side is slower than another."""

from collections.abc import Sequence

from ..builds.targets import resolve_sides
from ..labs.matrix import choose_environments, chosen_python
from ..labs.protocol import Lab
from ..model.comparison import Plan
from ..model.selection import Selection
from ..model.shards import Shard
from ..own_work.lab import WorkLab
from ..report.output import ReportFiles, empty_old_reports, show_comparison
from ..system.exits import ExitCode
from .compare_work import WorkOptions, compare_work
from .comparison_run import ComparisonRequest, ComparisonRun


def compare(
    lab: Lab,
    base: str,
    head: str,
    selection: Selection,
    factor: float,
    files: ReportFiles,
    time_budget: float | None = None,
    shard: Shard | None = None,
    allow_incomplete: bool = False,
    environments: Sequence[str] = (),
    work_options: WorkOptions | None = None,
) -> ExitCode:
    """`environments` has asv's `-E` specifiers. Without any, every environment of the matrix is checked."""
    lab.history.fetch()
    sides = resolve_sides(lab.project, lab.history, base, head, chosen_python(environments))
    empty_old_reports(files.json, files.markdown, files.html)
    request = ComparisonRequest(selection, Plan(factor, announces=True), time_budget, shard, allow_incomplete)
    chosen = choose_environments(lab, sides, environments)
    if isinstance(lab, WorkLab):
        return compare_work(chosen, lab.with_settings(sides), request, work_options or WorkOptions(), files)
    return ComparisonRun(chosen, sides, request).run(lambda report: show_comparison(report, files))
