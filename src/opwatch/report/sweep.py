"""A sweep as a table for a terminal, as Markdown, and as a page with a plot."""

from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

from ..gpu.wording import gpu_notes
from ..model.sweep import SweepReport, SweepRow, series_of
from ..system.console import show
from ..system.exits import ExitCode
from ..system.files import write_atomically
from ..system.text import one_line
from .comparison.heading import facts
from .comparison.markdown import code_span, table_row
from .numbers import outcome_cells, value_text
from .output import ReportFiles, without_secrets, write_json
from .pages import WWW, render
from .reproduce import shell_line

_OUTCOMES = {
    ExitCode.SLOWER: "something got slower",
    ExitCode.COULD_NOT_MEASURE: "incomplete",
    ExitCode.BROKEN: "something is broken",
}


def show_sweep(report: SweepReport, files: ReportFiles) -> None:
    report = without_secrets(report)
    try:
        write_json(files.json, report)
        if files.markdown:
            write_atomically(files.markdown, as_markdown(report))
        if files.html:
            write_atomically(files.html, as_html(report))
    finally:
        show(as_text(report))


def sweep_command(words: Sequence[str], row: SweepRow) -> str:
    """The command that measures one row again."""
    axes = {"shape": row.shape_text, **row.axes, "threads": str(row.threads)}
    options = [word for name in axes if name not in row.settings and axes[name] for word in (f"--{name}", axes[name])]
    options += ["--metric", row.metric] * (row.metric != "time")
    return shell_line([*words, *options, *(word for name in row.settings for word in ("--set", axes[name]))], {})


def as_text(report: SweepReport) -> str:
    headers, cells = _table(report)
    described = tabulate(
        [(f"{name}:", value) for name, value in _facts(report)], tablefmt="plain", disable_numparse=True
    )
    parts = [_title(report), described, tabulate(cells, headers, disable_numparse=True), "\n".join(_notes(report))]
    return "\n\n".join(filter(None, parts))


def as_markdown(report: SweepReport) -> str:
    headers, cells = _table(report)
    # Only a parameter's name and value are the user's own text.
    is_plain = [not any(header in row.settings for row in report.cases) for header in headers]
    rows = [
        table_row(
            *(cell if plain else code_span(cell, in_table=True) for cell, plain in zip(row, is_plain, strict=True))
        )
        for row in [headers, *cells]
    ]
    parts = [
        f"### {code_span(_title(report))}",
        "\n".join(f"- {name}: {code_span(value)}" for name, value in _facts(report)),
        "\n".join([rows[0], table_row(*["---"] * len(headers)), *rows[1:]]),
        "\n".join(f"- {code_span(note)}" for note in _notes(report)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_html(report: SweepReport) -> str:
    headers, cells = _table(report)
    return render(
        "sweep.html",
        title=_title(report),
        facts=_facts(report),
        headers=headers,
        cells=cells,
        notes=_notes(report),
        lines=_lines(report),
        plot_library=(WWW / "vendor" / "uPlot.esm.js").read_text("utf-8"),
    )


def _title(report: SweepReport) -> str:
    sides = report.head if report.base is None else f"{report.base} to {report.head}"
    outcome = f": {_OUTCOMES[report.exit_code]} (exit code {report.exit_code:d})" if report.exit_code else ""
    implementation = f" ({report.implementation})" if report.implementation else ""
    return one_line(f"{report.operator}{implementation}, {sides}{outcome}")


def _facts(report: SweepReport) -> list[tuple[str, str]]:
    left_out = {"threads", *(["base"] if report.base is None else [])}
    described = [
        fact for fact in facts((report.base or report.head, report.head), [report.setup]) if fact[0] not in left_out
    ]
    varying = _varying(report.cases)
    fixed = [value for name, value in report.cases[0].axes.items() if name not in varying]
    named = [("build" if name == "head" and report.base is None else name, value) for name, value in described]
    return [*named, ("all rows", ", ".join(fixed))] if fixed else named


def _varying(rows: Sequence[SweepRow]) -> list[str]:
    return [name for name in rows[0].axes if len({row.axes[name] for row in rows}) > 1]


def _table(report: SweepReport) -> tuple[list[str], list[list[str]]]:
    varying = _varying(report.cases)
    numbers = ["time", "95% interval"] if report.base is None else ["verdict", "ratio", "95% interval", "base", "head"]
    cliffs = {(cliff.case, cliff.threads) for cliff in report.cliffs}

    def cells(row: SweepRow) -> list[str]:
        axes = [
            row.settings.get(name) or (str(row.threads) if name == "threads" else row.axes[name]) for name in varying
        ]
        if report.base is None:
            interval = " to ".join(value_text(end, "seconds") for end in row.seconds_interval or ())
            measured = [value_text(row.seconds, "seconds") or str(row.verdict), interval]
        else:
            measured = outcome_cells(row)
        speed = f"{row.gb_per_s:.3g}" if row.gb_per_s else ""
        return [row.shape_text, *axes, *measured, speed + " (cliff)" * ((row.name, row.threads) in cliffs)]

    return ["shape", *varying, *numbers, "GB/s"], [cells(row) for row in report.cases]


def _notes(report: SweepReport) -> list[str]:
    varying = _varying(report.cases)
    names = {(row.name, row.threads): " ".join([row.shape_text, *map(row.axes.get, varying)]) for row in report.cases}  # type: ignore[list-item]
    cliffs = [
        f"Cliff: {names[one.case, one.threads]} has {one.times_lower:.1f} times less throughput "
        f"than {names[one.neighbour, one.threads]}."
        for one in report.cliffs
    ]
    failures = [f"{names[row.name, row.threads]}: {row.reason}" for row in report.cases if row.reason]
    rates = [f"{names[row.name, row.threads]}: {'; '.join(gpu_notes(row))}" for row in report.cases if row.throughput]
    return [one_line(note) for note in [*cliffs, *failures, *rates]]


def _lines(report: SweepReport) -> list[dict[str, Any]]:
    """The plot's lines. A pair of builds has a dashed one for the base."""
    varying, lines = _varying(report.cases), []
    for number, series in enumerate(series_of(report.cases)):
        label = " ".join(series[0].axes[name] for name in varying) or report.operator
        points = [(row.bytes, row.gb_per_s) for row in series]
        lines.append({"label": label, "colour": number, "isBase": False, "points": points})
        if report.base is not None:
            before = [(row.bytes, (row.gb_per_s or 0) * row.ratio) for row in series if row.ratio]
            lines.append({"label": f"{label} (base)", "colour": number, "isBase": True, "points": before})
    return lines
