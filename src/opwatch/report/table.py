"""A side-by-side table for a terminal, as Markdown, for a notebook, and as a page."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tabulate import tabulate

from ..contract.messages import Status
from ..model.base import Record
from ..model.table import Interval, Row, TableReport, Timing
from ..model.verdict import LEVEL
from ..system.console import show
from ..system.files import write_atomically
from ..system.text import counted, one_line, significant
from .comparison.markdown import code_span, table_row
from .numbers import value_text
from .output import ReportFiles, write_json
from .pages import render
from .plot import plot_of

_NUMBER = re.compile(r"-?\d[\d.e+-]*")


class _Column(NamedTuple):
    header: str
    cells: list[str]
    is_users_text: bool = False


def show_table(report: TableReport, content: Record | Mapping[str, Any], files: ReportFiles) -> None:
    """`content` is for the JSON file. A file that can't be written does not cost the printed table."""
    try:
        write_json(files.json, content)
        if files.markdown:
            write_atomically(files.markdown, as_markdown(report))
        if files.html:
            write_atomically(files.html, as_html(report))
    finally:
        show(as_text(report))


def as_text(report: TableReport) -> str:
    columns = _columns(report.rows)
    table = tabulate(_lines(columns), [one.header for one in columns], disable_numparse=True)
    facts = [(f"{name}:", value) for name, value in _facts(report)]
    heading = "\n".join([one_line(report.title), tabulate(facts, tablefmt="plain", disable_numparse=True)]).strip()
    return "\n\n".join(filter(None, [heading, table, "\n".join(_notes(report))]))


def as_markdown(report: TableReport) -> str:
    columns = [
        [code_span(cell, in_table=True) if one.is_users_text else cell for cell in [one.header, *one.cells]]
        for one in _columns(report.rows)
    ]
    lines = [table_row(*cells) for cells in zip(*columns, strict=True)]
    parts = [
        f"### {code_span(report.title)}" if report.title else "",
        "\n".join([lines[0], table_row(*["---"] * len(columns)), *lines[1:]]) if lines else "",
        "\n".join(f"- {code_span(note)}" for note in _notes(report)),
        "\n".join(f"- {name}: {code_span(value)}" for name, value in _facts(report)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_html(report: TableReport, is_page: bool = True) -> str:
    """Without `is_page` it is a part for a notebook, which has no script and no style that could leak out."""
    columns = _columns(report.rows)
    return render(
        "table_page.html" if is_page else "table.html",
        title=one_line(report.title) or "Implementations side by side",
        caption="" if is_page else one_line(report.title),
        facts=_facts(report),
        headers=[one.header for one in columns],
        lines=_lines(columns),
        notes=_notes(report),
        plot=plot_of(report.rows, varying_axes(report.rows) or _axes(report.rows), label_of),
    )


def row_line(row: Row) -> str:
    """For a row that is shown as soon as it is known."""
    subject, timing = one_line(f"{label_of(row, list(row.point))} {row.implementation}"), row.time
    if timing is None:
        return f"{subject}: {row.status.in_words}: {one_line(row.reason)}"
    line = f"{subject}: {value_text(timing.seconds, 'seconds')}"
    if timing.against is None or timing.ratio is None:
        return line
    against = f"{significant(timing.ratio, 3)} times {one_line(timing.against)}"
    return f"{line}, {against} ({_ratios(timing.interval)}), {timing.verdict}"


def label_of(row: Row, axes: Sequence[str]) -> str:
    """A number says nothing without its axis."""
    values = ((axis, row.point.get(axis)) for axis in axes if axis in row.point)
    return " ".join(
        f"{one_line(axis)}={_text(value)}" if isinstance(value, int | float | None) else _text(value)
        for axis, value in values
    )


def with_distinct_values(rows: Sequence[Row]) -> list[Row]:
    """Numbers the values of an axis that are written alike, as two lambdas are, so that no point hides another."""
    alike: dict[tuple[str, str], list[object]] = defaultdict(list)

    def key_of(value: Any) -> object:
        return repr(value) if isinstance(value, str | int | float | tuple | list) else id(value)

    for axis, value in (item for row in rows for item in row.point.items()):
        if key_of(value) not in (keys := alike[axis, _text(value)]):
            keys.append(key_of(value))

    def written(axis: str, value: Any) -> Any:
        keys = alike[axis, _text(value)]
        return f"#{keys.index(key_of(value)) + 1} {_text(value)}" if len(keys) > 1 else value

    return [replace(row, point={axis: written(axis, value) for axis, value in row.point.items()}) for row in rows]


def _text(value: Any) -> str:
    if isinstance(value, tuple | list) and value and all(isinstance(size, int) for size in value):
        return "x".join(map(str, value))
    return one_line(str(getattr(value, "__name__", value)).removeprefix("torch."))


def _axes(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(axis for row in rows for axis in row.point))


def varying_axes(rows: Sequence[Row]) -> list[str]:
    """Values are told apart as they are written, since they may be of any type."""
    return [axis for axis in _axes(rows) if len({label_of(row, [axis]) for row in rows}) > 1]


def _facts(report: TableReport) -> list[tuple[str, str]]:
    varying = varying_axes(report.rows)
    fixed = "".join(label_of(row, [axis for axis in row.point if axis not in varying]) for row in report.rows[:1])
    return [(name, one_line(value)) for name, value in [*report.facts, ("all rows", fixed)] if value]


def _columns(rows: Sequence[Row]) -> list[_Column]:
    """Those that would be empty are left out."""

    def column(header: str, cell: Callable[[Row], str], is_users_text: bool = False) -> _Column:
        return _Column(header, list(map(cell, rows)), is_users_text)

    def of_axis(axis: str) -> _Column:
        return column(one_line(axis), lambda row: _text(row.point.get(axis, "")), is_users_text=True)

    # The first of a point that has a time is the baseline, unless a row says otherwise.
    firsts = {label_of(row, list(row.point)): row.implementation for row in reversed(rows) if row.time}
    has_other_baseline = any(
        row.time and row.time.against not in (None, firsts[label_of(row, list(row.point))]) for row in rows
    )
    columns = [
        *map(of_axis, varying_axes(rows)),
        column("implementation", lambda row: one_line(row.implementation), is_users_text=True),
        *_timing_columns("", [row.time for row in rows], [row.status for row in rows]),
        column("against", lambda row: one_line(row.time.against) if row.time and has_other_baseline else "", True),
        *_timing_columns("GPU ", [row.gpu_time for row in rows], [Status.MEASURED] * len(rows)),
        column("GB/s", lambda row: significant(row.gb_per_s, 3) if row.gb_per_s else ""),
        column("GFLOP/s", lambda row: significant(row.flop_per_s / 1e9, 3) if row.flop_per_s else ""),
        column("peak memory", lambda row: value_text(row.peak_bytes, "bytes")),
        column("remark", lambda row: row.remark),
    ]
    return [one for one in columns if any(one.cells)]


def _timing_columns(prefix: str, timings: Sequence[Timing | None], statuses: Sequence[Status]) -> list[_Column]:
    """The interval is that of the ratio, or where nothing is compared that of the time."""
    has_ratios = any(timing and timing.verdict for timing in timings)

    def cells(timing: Timing | None, status: Status) -> list[str]:
        if timing is None:
            return ["" if status == Status.MEASURED else status.in_words, "", "", ""]
        own = " to ".join(value_text(end, "seconds") for end in timing.seconds_interval or ())
        ratio = significant(timing.ratio, 3) if timing.ratio else ""
        interval = _ratios(timing.interval) if has_ratios else own
        return [value_text(timing.seconds, "seconds"), ratio, interval, str(timing.verdict or "")]

    headers = [f"{prefix}time", f"{prefix}ratio", f"{LEVEL:.0%} interval", f"{prefix}verdict"]
    lines = list(map(cells, timings, statuses))
    return [_Column(header, [line[place] for line in lines]) for place, header in enumerate(headers)]


def _ratios(interval: Interval | None) -> str:
    return " to ".join(significant(end, 3) for end in interval or ())


def _lines(columns: Sequence[_Column]) -> list[tuple[str, ...]]:
    return list(zip(*(one.cells for one in columns), strict=True))


def _notes(report: TableReport) -> list[str]:
    """Why rows have no time or no verdict. Of reasons that differ only in their numbers, the first is given."""
    varying, alike = varying_axes(report.rows), defaultdict(list)
    for row in report.rows:
        if row.reason:
            alike[row.implementation, row.status, _NUMBER.sub("", row.reason)].append(row)
    notes = []
    for first, *others in alike.values():
        place = f" at {label}" if (label := label_of(first, varying)) else ""
        more = f" (and in {counted(len(others), 'more row')})" if others else ""
        notes.append(f"{first.implementation}{place}{more}: {first.reason}")
    return [one_line(note) for note in [*notes, *report.notes]]
