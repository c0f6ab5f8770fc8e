"""The result of `opwatch.versus`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..contract.messages import Status
from ..model.table import Row, TableReport, Timing
from ..report.table import as_html, as_markdown, as_text, with_distinct_values
from ..system.files import write_atomically

_ALWAYS = ("implementation", "status", "seconds", "ratio", "interval", "verdict", "against", "seconds_interval")
_OPTIONAL = ("gpu_time", "gpu_ratio", "gpu_interval", "gpu_verdict", "gb_per_s", "flop_per_s", "peak_bytes")
# An axis of the grid can't have one of these names.
ROW_KEYS = (*_ALWAYS, *_OPTIONAL, "reason", "pass")


class Table:
    """Print it, or leave it last in a notebook's cell. `rows` has a dict for each implementation and point."""

    def __init__(self, report: TableReport) -> None:
        self._report = replace(report, rows=with_distinct_values(report.rows))
        rows = [_as_dict(row) for row in report.rows]
        unused = [key for key in _OPTIONAL if all(row[key] is None for row in rows)]
        self.rows: list[dict[str, Any]] = [{key: row[key] for key in row if key not in unused} for row in rows]

    def to_markdown(self, path: str | os.PathLike[str] | None = None) -> str:
        """For a pull request. With a path, it is also written there."""
        return _saved(as_markdown(self._report), path)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """A page with the table and its plot, which needs no other file. With a path, it is also written there."""
        return _saved(as_html(self._report), path)

    def __repr__(self) -> str:
        return as_text(self._report)

    def _repr_html_(self) -> str:
        return as_html(self._report, is_page=False)


def _saved(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        write_atomically(Path(path).resolve(), text)
    return text


def _as_dict(row: Row) -> dict[str, Any]:
    time, on_gpu = row.time, row.gpu_time
    return {
        **row.point,
        "implementation": row.implementation,
        "status": str(row.status if row.status in (Status.MEASURED, Status.WRONG) else Status.FAILED),
        **dict(zip(("seconds", "ratio", "interval", "verdict"), _numbers(time), strict=True)),
        "against": time.against if time else None,
        "seconds_interval": time.seconds_interval if time else None,
        **dict(zip(("gpu_time", "gpu_ratio", "gpu_interval", "gpu_verdict"), _numbers(on_gpu), strict=True)),
        "gb_per_s": row.gb_per_s,
        "flop_per_s": row.flop_per_s,
        "peak_bytes": row.peak_bytes,
        "reason": row.reason,
    }


def _numbers(timing: Timing | None) -> tuple[Any, ...]:
    """A baseline takes exactly as long as itself."""
    if timing is None:
        return (None,) * 4
    return timing.seconds, timing.ratio or 1.0, timing.interval or (1.0, 1.0), timing.verdict and str(timing.verdict)
