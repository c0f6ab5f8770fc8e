"""Reads the notes of many result files, and tells which of their results are stale."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..asv_compat.result_arrays import read_numbers
from ..system.files import Damaged
from .basis import Basis, Staleness, Standard
from .notes import NO_NOTES, NOTES_FORMAT, Notes


class NotesReader:
    """For one machine and environment.

    Each file has a basis for every case, and nearly all are those of the file before. Only the others are validated
    and judged, since making a record of each would take most of the time of publishing a large history.
    """

    def __init__(self, standard: Standard, case_names: Sequence[str]) -> None:
        self._standard, self._names = standard, case_names
        # By column: the basis that was last seen, as it is stored, and the verdict on that.
        self._bases: list[Any] = [None] * len(case_names)
        self._verdicts = {
            column: why for column, name in enumerate(case_names) if (why := standard.staleness(name, None))
        }

    def read(self, path: Path, has_result: np.ndarray) -> tuple[Notes, dict[int, Staleness]]:
        """The notes, which may lack their bases, and the stale results by column. NO_NOTES if none can be read."""
        try:
            notes = self._read_sound(path)
        except (FileNotFoundError, Damaged, ValueError, LookupError, TypeError, AttributeError):
            notes = NOTES_FORMAT.read_or_leave_out(path) or NO_NOTES
            self._judge({name: basis.model_dump() for name, basis in notes.bases.items()})
        if notes.carried_over:
            # Every run keeps these names, so they share one copy of each.
            notes = notes.model_copy(update={"carried_over": tuple(map(sys.intern, notes.carried_over))})
        return notes, {column: why for column, why in self._verdicts.items() if has_result[column]}

    def _read_sound(self, path: Path) -> Notes:
        stored = read_numbers(path)
        if stored["format"] != NOTES_FORMAT.version:
            raise ValueError("another format")
        self._judge(stored.pop("bases", {}))
        return Notes.model_validate(stored)

    def _judge(self, by_name: Mapping[str, Any]) -> None:
        bases = list(map(by_name.get, self._names))
        if bases == self._bases:
            return
        for column in [column for column, basis in enumerate(bases) if basis != self._bases[column]]:
            basis = None if bases[column] is None else Basis.model_validate(bases[column])
            self._bases[column] = bases[column]
            self._verdicts.pop(column, None)
            if why := self._standard.staleness(self._names[column], basis):
                self._verdicts[column] = why
