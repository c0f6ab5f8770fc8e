"""What `opwatch sweep` prints and writes."""

from collections.abc import Sequence
from typing import Any

from ..contract.messages import Status
from ..gpu.wording import gpu_notes
from ..model.sweep import SweepReport, SweepRow
from ..model.table import Row, TableReport, Timing
from ..model.verdict import Verdict
from ..system.exits import ExitCode
from .comparison.heading import facts
from .output import ReportFiles
from .reproduce import shell_line
from .table import label_of, show_table, varying_axes

_OUTCOMES = {
    ExitCode.SLOWER: "something got slower",
    ExitCode.COULD_NOT_MEASURE: "incomplete",
    ExitCode.BROKEN: "something is broken",
}


def show_sweep(report: SweepReport, more_facts: Sequence[tuple[str, str]], files: ReportFiles) -> None:
    cliffs = {(cliff.case, cliff.threads) for cliff in report.cliffs}
    sides = None if report.base is None else (report.base, report.head)
    rows = {
        (case.name, case.threads): rows_of(case, report.setup.package, sides, (case.name, case.threads) in cliffs)
        for case in report.cases
    }
    every_row = [row for own in rows.values() for row in own]
    axes = varying_axes(every_row)
    notes = [
        f"Cliff: {row.implementation} at {label_of(row, axes)} has {one.times_lower:.1f} times less throughput "
        f"than at {label_of(rows[one.neighbour, one.threads][-1], axes)}."
        for one in report.cliffs
        for row in rows[one.case, one.threads][-1:]
    ]
    show_table(TableReport(_title(report), [*_facts(report), *more_facts], every_row, notes), report, files)


def rows_of(case: SweepRow, package: str, sides: tuple[str, str] | None, is_cliff: bool = False) -> list[Row]:
    """One row, or for two builds one for each."""
    point: dict[str, Any] = {"shape": case.shape, **case.axes}
    remark = "; ".join([*["cliff"] * is_cliff, *gpu_notes(case)])
    status = Status.MEASURED if case.seconds else Status.FAILED
    status = Status.WRONG if case.verdict == Verdict.BROKEN and "wrong answer" in str(case.reason) else status
    if sides is None:
        timing = case.beside_baseline or (Timing(case.seconds, case.seconds_interval) if case.seconds else None)
        return [
            Row(point, case.implementation or package, status, case.reason, timing, bytes=case.bytes, remark=remark)
        ]
    words = ("base", "head") if sides[0] == sides[1] else ("", "")
    base, head = (" ".join(filter(None, [case.implementation, *names])) for names in zip(words, sides, strict=True))
    if not (case.seconds and case.base_value):
        return [Row(point, head, status, case.reason)]
    timing = Timing(case.seconds, None, case.ratio, case.interval, case.verdict, base)
    return [
        Row(point, base, status, None, Timing(case.base_value), bytes=case.bytes),
        Row(point, head, status, case.reason, timing, bytes=case.bytes, remark=remark),
    ]


def sweep_command(words: Sequence[str], row: SweepRow) -> str:
    """The command that measures one point again."""
    axes = {"shape": row.shape_text, **row.axes, "threads": str(row.threads)}
    options = [word for name in axes if name not in row.settings and axes[name] for word in (f"--{name}", axes[name])]
    options += ["--metric", row.metric] * (row.metric != "time")
    return shell_line([*words, *options, *(word for name in row.settings for word in ("--set", axes[name]))], {})


def _title(report: SweepReport) -> str:
    sides = report.head if report.base is None else f"{report.base} to {report.head}"
    outcome = f": {_OUTCOMES[report.exit_code]} (exit code {report.exit_code:d})" if report.exit_code else ""
    implementation = f" ({report.implementation})" if report.implementation else ""
    return f"{report.operator}{implementation}, {sides}{outcome}"


def _facts(report: SweepReport) -> list[tuple[str, str]]:
    left_out = {"threads", *(["base"] if report.base is None else [])}
    described = [
        fact for fact in facts((report.base or report.head, report.head), [report.setup]) if fact[0] not in left_out
    ]
    return [("build" if name == "head" and report.base is None else name, value) for name, value in described]
