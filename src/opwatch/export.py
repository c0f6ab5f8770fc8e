"""`opwatch export`: one row for each case and revision."""

import csv
import io
import math
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from .cases import Selection
from .errors import OpwatchError
from .files import write_atomically
from .project import Project
from .recovery import MACHINE_FILE
from .table import read_table, require_benchmarks

_FACTS = ("implementation", "tier", "work", "layout", "dtype", "library_off")
# A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@")


def tidy_rows(project: Project, selection: Selection) -> Iterator[dict[str, Any]]:
    if not any(project.results_dir.glob(f"*/{MACHINE_FILE}")):
        raise OpwatchError(f"{project.results_dir} has no results. Run `opwatch track` first.")
    require_benchmarks(project)
    table = read_table(project.conf, project.history)
    chosen = set(selection.pick(table.cases))
    columns = [(column, case) for column, case in enumerate(table.cases) if case in chosen]
    revisions = project.history.describe(table.commits)
    for (machine, environment), runs in table.setups():
        for revision, run in zip(revisions, runs, strict=True):
            date = datetime.fromtimestamp(revision["date"] / 1000, timezone.utc).isoformat()
            for column, case in columns if run else ():
                assert run is not None
                value, low, high = (None if math.isnan(one) else one for one in run.values[:, column].tolist())
                note = run.note(case, column)
                if value is not None or note:
                    yield {
                        "framework": project.package,
                        "revision": revision["name"],
                        "date": date,
                        "subject": revision["subject"],
                        "machine": machine,
                        "environment": environment,
                        **case.identity(),
                        **{key: case.facts.get(key) for key in _FACTS},
                        "value": value,
                        "low": low,
                        "high": high,
                        "unit": case.benchmark["unit"],
                        "status": note["status"] if note else "measured",
                        "reason": note["reason"] if note else None,
                    }


def as_csv(rows: list[dict[str, Any]]) -> str:
    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r")))
        return f"'{cell}" if risky else cell

    text = io.StringIO()
    # Text is quoted, so that a spreadsheet that splits on semicolons finds no formula inside it either.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(rows[0])
    writer.writerows(map(inert, row.values()) for row in rows)
    return text.getvalue()


def write_rows(rows: list[dict[str, Any]], path: Path) -> None:
    if path.suffix.lower() != ".parquet":
        write_atomically(path, as_csv(rows))
        return
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise OpwatchError("Parquet needs pyarrow: `pip install pyarrow`, or write a .csv file.") from None
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), content)
    write_atomically(path, content.getvalue())
