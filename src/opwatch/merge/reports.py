"""Joins the JSON reports of `compare` or `hunt` into the report that one run would have written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..check import exit_code_for
from ..errors import OpwatchError
from ..files import read_json, require_shape
from ..formats import CompareReport, HuntReport
from ..report.comparison import Report, worst_first
from ..search.commands import Search
from ..search.narrowing import size_of
from ..search.steps import Step, largest_first
from ..shards import require_whole_run


def read_shards(paths: Sequence[Path]) -> list[Report]:
    reports = [_read(path) for path in paths]
    require_whole_run([(path, report["shard"]) for path, report in zip(paths, reports, strict=True)])
    return reports


def _read(path: Path) -> Report:
    report = read_json(path)
    if not isinstance(report, dict) or report.get("schema") != 1 or "shard" not in report:
        raise OpwatchError(f"{path} is not a report of `opwatch compare` or `hunt` with --shard and --json.")
    require_shape(path, report, HuntReport if "steps" in report else CompareReport)
    return report


def join_comparisons(reports: Sequence[Report]) -> Report:
    cases = worst_first(case for report in reports for case in report["cases"])
    complaints = list(dict.fromkeys(complaint for report in reports for complaint in report["complaints"]))
    return {
        **{key: reports[0][key] for key in ("base", "head", "factor", "level")},
        "seconds": max(report["seconds"] for report in reports),
        "exit_code": exit_code_for({case["verdict"] for case in cases}, complaints),
        "complaints": complaints,
        "cases": cases,
    }


def join_searches(reports: Sequence[Report]) -> Search:
    steps: dict[tuple[Any, ...], Step] = {}
    for step in (step for report in reports for step in report["steps"]):
        joined = steps.setdefault((step["kind"], step["after"], step["commit"]), {**step, "cases": []})
        joined["cases"] = sorted(joined["cases"] + step["cases"], key=lambda case: -abs(size_of(case)))
    builds, finished = sum(report["builds"] for report in reports), all(report["finished"] for report in reports)
    return Search(largest_first(steps.values()), builds, finished)
