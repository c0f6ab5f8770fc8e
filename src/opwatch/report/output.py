"""Prints a comparison, and writes the report files that the user asked for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..model.base import Record
from ..model.comparison_report import ComparisonReport
from ..system.console import show
from ..system.files import write_atomically
from .comparison.html import as_html
from .comparison.markdown import as_markdown
from .comparison.terminal import as_text

JSON_SCHEMA = 1


@dataclass(frozen=True)
class ReportFiles:
    """The values of --json, --markdown and --html."""

    json: Path | None = None
    markdown: Path | None = None
    html: Path | None = None


def write_json(path: Path | None, report: Record | Mapping[str, Any]) -> None:
    """Does nothing without a path. A mapping may hold records."""
    if path is not None:
        content = {"schema": JSON_SCHEMA, **(report.model_dump() if isinstance(report, Record) else report)}
        write_atomically(path, json.dumps(content, indent=1, allow_nan=False, default=Record.model_dump) + "\n")


def show_comparison(report: ComparisonReport, files: ReportFiles) -> None:
    show(as_text(report))
    write_json(files.json, report)
    if files.markdown:
        write_atomically(files.markdown, as_markdown(report))
    if files.html:
        write_atomically(files.html, as_html(report))
