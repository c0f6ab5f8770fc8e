"""Joins the JSON reports of shards into the report that a single run would have written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..model.comparison import exit_code_for
from ..model.comparison_report import ComparisonReport, worst_first
from ..model.shards import ShardMark, require_whole_run
from ..model.steps import SearchReport, Step, largest_first
from ..system.errors import OpwatchError
from ..system.files import parse, read_json

_Report = TypeVar("_Report", ComparisonReport, SearchReport)


def join_reports(paths: Sequence[Path]) -> ComparisonReport | SearchReport:
    contents = [(path, _read(path)) for path in paths]
    if "steps" in contents[0][1]:
        return _join_searches(_parse_whole_run(SearchReport, contents))
    return _join_comparisons(_parse_whole_run(ComparisonReport, contents))


def _read(path: Path) -> dict[str, Any]:
    data = read_json(path)
    if not isinstance(data, dict) or data.get("schema") != 1 or not data.get("shard"):
        raise OpwatchError(f"{path} is not a report of `opwatch compare` or `hunt` with --shard and --json.")
    return data


def _parse_whole_run(kind: type[_Report], contents: Sequence[tuple[Path, dict[str, Any]]]) -> list[_Report]:
    # The marks come first, so that a report of another command is named as that, and not as damaged.
    require_whole_run([(path, parse(ShardMark, data["shard"], path)) for path, data in contents])
    return [parse(kind, data, path) for path, data in contents]


def _join_comparisons(reports: Sequence[ComparisonReport]) -> ComparisonReport:
    cases = worst_first(case for report in reports for case in report.cases)
    import_errors = tuple(dict.fromkeys(error for report in reports for error in report.import_errors))
    joined = {
        "seconds": max(report.seconds for report in reports),
        "exit_code": exit_code_for(cases, import_errors),
        "import_errors": import_errors,
        "cases": cases,
        "shard": None,
    }
    return reports[0].model_copy(update=joined)


def _join_searches(reports: Sequence[SearchReport]) -> SearchReport:
    steps: dict[object, Step] = {}
    for step in (step for report in reports for step in report.steps):
        earlier = steps.get((step.kind, step.ends))
        steps[step.kind, step.ends] = step.with_cases([*earlier.cases, *step.cases]) if earlier else step
    return SearchReport(
        steps=largest_first(steps.values()),
        builds=sum(report.builds for report in reports),
        finished=all(report.finished for report in reports),
    )
