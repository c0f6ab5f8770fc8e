"""Converts notes of format 1, which did not say whether a value was measured.

Up to that format, a paired comparison wrote values that it had derived into asv's files. Those files stay as they are.
The new notes list each value that nothing in the file proves to be measured.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from asv.util import UserError, is_nan

from ...asv_compat.result_arrays import read_numbers
from ...model.base import Record
from ...model.case import case_names
from ...model.measurement import Source
from ...system.files import parse, read_json
from ..machines import machine_folders, result_files
from ..notes import NOTES_FORMAT, SUFFIX, Notes

# A derived timing has one sample of one call for each round, and no comparison took more rounds than this.
_MOST_ROUNDS = 34
_CURRENT_START = b'{\n "format": %d,' % NOTES_FORMAT.version


class _Marks(Record):
    carried_over: tuple[str, ...] = ()


def read_notes(path: Path) -> Notes | None:
    """In today's format, whichever the file has. None if there is no file. Raises Damaged."""
    notes = NOTES_FORMAT.read(path)
    return notes if notes is None or _is_current(path) else converted(NOTES_FORMAT.unpack(read_json(path)), path)


def converted(data: Mapping[str, Any], path: Path) -> Notes:
    """`data` was read from `path`. Raises Damaged."""
    notes = parse(Notes, data, path)
    if data["format"] != 1:
        return notes
    try:
        unproven = list(_unproven(read_numbers(path.with_suffix(".json")), notes))
    except (OSError, UserError, ValueError, LookupError, TypeError, AttributeError):
        unproven = []  # Whoever reads that file names it, and uses none of its values.
    carried = parse(_Marks, data, path).carried_over
    derived = dict.fromkeys(unproven, Source.PAIRED) | dict.fromkeys(carried, Source.CARRIED)
    return notes.model_copy(update={"derived": derived})


def convert_notes(results_dir: Path) -> None:
    """For a run that is about to store results. It can be repeated after an interruption."""
    for folder in machine_folders(results_dir):
        for path in (one.with_suffix(SUFFIX) for one in result_files(folder)):
            # A damaged file is set aside when a run opens it.
            with suppress(FileNotFoundError, UserError):
                if not _is_current(path) and (notes := read_notes(path)):
                    NOTES_FORMAT.write(path, notes)


def _is_current(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_CURRENT_START)) == _CURRENT_START


def _unproven(stored: Mapping[str, Any], notes: Notes) -> Iterator[str]:
    for benchmark, row in stored["results"].items():
        cells = dict(zip(stored["result_columns"], row, strict=False))
        # A comparison always wrote a duration, and that was 0.
        if cells.get("duration") is None or not cells.get("result"):
            continue
        names = case_names(benchmark, cells.get("params") or [])
        values = dict(zip(names, cells["result"], strict=True))
        # The duration is that of the last run that wrote any case of the benchmark.
        tried = sum(not is_nan(value) or name in notes.cases for name, value in values.items())
        if cells["duration"] > 0 and tried == 1:
            continue
        is_timing = benchmark.rpartition(".")[2].lower().startswith("time")
        # A comparison's peak of memory is a whole number too, but differs from one that is measured alone.
        may_be_compared_peak = cells["duration"] == 0 and benchmark.endswith("_memory")
        may_be_appended = cells["duration"] == 0 and bool(cells.get("samples"))
        calls, repeats = (cells.get(key) or [None] * len(names) for key in ("stats_number", "stats_repeat"))
        for (name, value), number, repeat in zip(values.items(), calls, repeats, strict=True):
            # A derived value is always a float, and has statistics only if it is a timing.
            has_own_samples = number and not (is_timing and number == 1 and (repeat <= _MOST_ROUNDS or may_be_appended))
            is_suspect = isinstance(value, float) or (may_be_compared_peak and isinstance(value, int))
            if is_suspect and not is_nan(value) and not has_own_samples:
                yield name
