"""Prints a comparison, and writes the report files that the user asked for."""

import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from ..model.base import Record
from ..model.comparison_report import ComparisonReport
from ..system.console import show
from ..system.credentials import masked
from ..system.errors import OpwatchError
from ..system.files import write_atomically
from .comparison.html import as_html
from .comparison.markdown import as_markdown
from .comparison.terminal import as_text

JSON_SCHEMA = 1
_Content = TypeVar("_Content")


@dataclass(frozen=True)
class ReportFiles:
    """The values of --json, --markdown, --html and --all-rows."""

    json: Path | None = None
    markdown: Path | None = None
    html: Path | None = None
    all_rows: bool = False


def require_writable(folder: Path, target: Path) -> None:
    """Raise now if a file can't be made in `folder`, so that no measuring is wasted. It leaves nothing behind."""
    try:
        nearest = next(one for one in (folder, *folder.parents) if os.path.lexists(one))
        # Trying is the only sure test: permission bits say nothing of a read-only mount.
        with tempfile.NamedTemporaryFile(dir=nearest), suppress(FileNotFoundError):
            target.stat()  # Raises if the name is too long.
    except OSError as error:
        raise OpwatchError(f"Can't write {target}: {error.strerror}.") from error


def empty_old_reports(*paths: Path | None) -> None:
    """A run that ends without a report must not leave an earlier run's "Passed" in its place."""
    for path in paths:
        if path and path.is_file():
            write_atomically(path, "")


def without_secrets(content: _Content) -> _Content:
    """Call this before a report is rendered, since escaping for Markdown or HTML would disguise a secret."""
    cleaned: object = content
    if type(content) is str:
        cleaned = masked(str(content))
    elif isinstance(content, Record):
        cleaned = content.model_copy(update=without_secrets(dict(content)))
    elif isinstance(content, dict):
        cleaned = {without_secrets(key): without_secrets(value) for key, value in content.items()}
    elif type(content) in (list, tuple):
        cleaned = cast(Any, type(content))(map(without_secrets, cast(Any, content)))
    return cast(_Content, cleaned)


def write_json(path: Path | None, report: Record | Mapping[str, Any]) -> None:
    """Does nothing without a path. A mapping may hold records and dataclasses."""
    if path is not None:
        content = {"schema": JSON_SCHEMA, **(report.model_dump() if isinstance(report, Record) else report)}
        text = json.dumps(without_secrets(content), indent=1, allow_nan=False, default=_fields_of)
        write_atomically(path, text + "\n")


def _fields_of(value: Any) -> dict[str, Any]:
    return value.model_dump() if isinstance(value, Record) else asdict(value)


def show_comparison(report: ComparisonReport, files: ReportFiles) -> None:
    """A closed pipe costs no file, and a file that can't be written does not cost the printed report."""
    report = without_secrets(report)
    try:
        write_json(files.json, report)
        if files.markdown:
            write_atomically(files.markdown, as_markdown(report, files.all_rows))
        if files.html:
            write_atomically(files.html, as_html(report, files.all_rows))
    finally:
        show(as_text(report, files.all_rows, flag="--all-rows"))
