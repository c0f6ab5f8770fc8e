"""Stored results as a tidy table, with one row for each case and revision."""

import csv
import io
import math
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timezone
from typing import Any

from ..contract.messages import Status
from ..model.case import Case
from ..model.measurement import Source
from ..results.lineage import Lineage
from ..results.provenance import Staleness
from ..results.table import ResultTable, Run
from ..system.errors import OpwatchError

# By column name.
Row = dict[str, Any]
# A spreadsheet treats a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@")


def tidy_rows(table: ResultTable, lineage: Lineage, cases: Collection[Case], package: str) -> Iterator[Row]:
    # The current series come last, so a reader that keeps one row for each case and revision gets theirs.
    order = [*table.former, *range(len(table.suite.cases))]
    columns = [(column, case, _case_cells(case)) for column in order if (case := table.cases[column]) in cases]
    names = {revision.id: revision.name for revision in table.revisions}
    for testbed, runs in table.testbeds():
        for revision, run in zip(table.revisions, runs, strict=True):
            date = datetime.fromtimestamp(revision.date / 1000, timezone.utc).isoformat()
            where = {"framework": package, "revision": revision.name, "date": date, "subject": revision.subject}
            place = {"parent": names.get(lineage.parents.get(revision.id, "")), "gone": revision.is_gone}
            for column, case, case_cells in columns:
                other_build = table.former[column].build if column in table.former else None
                if run and (result_cells := _result_cells(run, case, column, other_build is not None)):
                    measured, source = float(run.measured[column]), run.source(column)
                    yield {
                        **where,
                        **testbed._asdict(),
                        **case_cells,
                        **result_cells,
                        **place,
                        "ended": table.has_ended(column),
                        "carried_over": source == Source.CARRIED,
                        "mode": case.mode and str(case.mode),
                        "measured": None if math.isnan(measured) else measured,
                        "value_from": source and str(source),
                        "version": case.version,
                        "build": table.standards[testbed].build if other_build is None else other_build,
                    }


def _case_cells(case: Case) -> Row:
    return {
        **case.identity().model_dump(mode="json", exclude={"dtype", "layout", "mode"}),
        "implementation": case.implementation,
        # A plain asv benchmark has no tier of its own.
        "tier": case.operator and str(case.tier),
        "work": case.work,
        "layout": case.facts.layout,
        "dtype": case.facts.dtype,
        "library_off": case.facts.library_off,
    }


def _result_cells(run: Run, case: Case, column: int, is_other_build: bool) -> Row | None:
    """None if the case was never tried in this run."""
    value, low, high = (None if math.isnan(one) else one for one in run.values[:, column].tolist())
    note = run.note(case, column)
    if value is None and note is None:
        return None
    status, reason = (str(note.status), note.reason) if note else (str(Status.MEASURED), None)
    if staleness := Staleness.BUILD if is_other_build else run.stale.get(column):
        status, reason = "stale", f"{staleness.advice}{f' (it was {status}: {reason})' if note else ''}"
    return {
        "value": value,
        "low": low,
        "high": high,
        "unit": case.benchmark.unit,
        "status": status,
        "reason": reason,
    }


def as_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    # All text is quoted, so that a spreadsheet that splits on semicolons finds no formula inside it either.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(rows[0])
    writer.writerows(map(_never_a_formula, row.values()) for row in rows)
    return text.getvalue()


def _never_a_formula(cell: object) -> object:
    is_risky = isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r")))
    return f"'{cell}" if is_risky else cell


def as_parquet(rows: Sequence[Row]) -> bytes:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise OpwatchError("Parquet needs pyarrow: `pip install pyarrow`, or write a .csv file.") from None
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), content)
    return content.getvalue()
