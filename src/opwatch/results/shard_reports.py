"""Joins the JSON reports of shards into the report that a single run would have written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..model.comparison_report import ComparisonReport, ReportedOutcome
from ..model.shards import ShardMark, require_whole_run
from ..model.steps import SearchReport
from ..model.verdict import Verdict
from ..system.errors import OpwatchError
from ..system.files import parse, read_json

_Report = TypeVar("_Report", ComparisonReport, SearchReport)


def join_reports(paths: Sequence[Path], allow_incomplete: bool = False) -> ComparisonReport | SearchReport:
    contents = [(path, _read(path)) for path in paths]
    if "steps" in contents[0][1]:
        return SearchReport.joined(_parse_whole_run(SearchReport, contents))
    return _join_comparisons(_parse_whole_run(ComparisonReport, contents), allow_incomplete)


def _read(path: Path) -> dict[str, Any]:
    data = read_json(path)
    if not isinstance(data, dict) or data.get("schema") != 1 or not data.get("shard"):
        raise OpwatchError(f"{path} is not a report of `opwatch compare` or `hunt` with --shard and --json.")
    return data


def _parse_whole_run(kind: type[_Report], contents: Sequence[tuple[Path, dict[str, Any]]]) -> list[_Report]:
    # The marks come first, so that a report of another command is named as that, and not as damaged.
    require_whole_run([(path, parse(ShardMark, data["shard"], path)) for path, data in contents])
    return [parse(kind, data, path) for path, data in contents]


def _join_comparisons(reports: Sequence[ComparisonReport], allow_incomplete: bool) -> ComparisonReport:
    setups = [setup for report in reports for setup in report.setups]
    # A shard without cases has compared no code.
    not_run = [set(report.functions_not_run) for report in reports if report.cases]
    joined = {
        "functions_not_run": tuple(sorted(set.intersection(*not_run))) if not_run else (),
        "why_all_were_measured": next(filter(None, (report.why_all_were_measured for report in reports)), None),
        "seconds": max(report.seconds for report in reports),
        "allow_incomplete": allow_incomplete or all(report.allow_incomplete for report in reports),
        "interrupted": any(report.interrupted for report in reports),
        "import_errors": tuple(dict.fromkeys(error for report in reports for error in report.import_errors)),
        "environment_errors": tuple(dict.fromkeys(error for report in reports for error in report.environment_errors)),
        "setups": tuple(setup for position, setup in enumerate(setups) if setup not in setups[:position]),
        "cases": tuple(_with_completeness(case) for report in reports for case in report.cases),
        "shard": None,
    }
    return reports[0].model_copy(update=joined).concluded()


def _with_completeness(case: ReportedOutcome) -> ReportedOutcome:
    """The first release did not say which cases are incomplete, so for its reports that is worked out here."""
    if "incomplete" in case.model_fields_set or case.verdict != Verdict.UNSURE:
        return case
    return case.model_copy(update={"incomplete": not case.rounds or (case.size > 0 and case.is_past_factor())})
