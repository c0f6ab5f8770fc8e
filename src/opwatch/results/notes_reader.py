"""Reads the notes of many result files, and tells which of their results are stale."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..asv_compat.result_arrays import read_numbers
from ..system.console import say
from ..system.files import Damaged
from .migrations.format_1 import converted, read_notes
from .notes import NO_NOTES, NOTES_FORMAT, Notes
from .provenance import Provenance, Staleness, Standard


class NotesReader:
    """For one machine and environment.

    Each file has a provenance for every case, and nearly all are those of the file before. Only the others are
    validated and judged, since making a record of each would take most of the time of publishing a large history.
    """

    def __init__(self, standard: Standard, case_names: Sequence[str]) -> None:
        self._standard, self._names = standard, case_names
        # By column: the provenance that was last seen, as it is stored, and the verdict on that.
        self._provenances: list[Any] = [None] * len(case_names)
        self._by_name: Mapping[str, Any] = {}
        self._verdicts = {
            column: why for column, name in enumerate(case_names) if (why := standard.staleness(name, None))
        }

    def read(self, path: Path, has_result: np.ndarray) -> tuple[Notes, dict[int, Staleness]]:
        """The notes, which may lack their provenances, and the stale results by column. NO_NOTES if unreadable."""
        try:
            notes = self._read_sound(path)
        except (FileNotFoundError, Damaged, ValueError, LookupError, TypeError, AttributeError):
            notes = _read_or_leave_out(path)
            self._judge({name: provenance.model_dump() for name, provenance in notes.bases.items()})
        return notes, {column: why for column, why in self._verdicts.items() if has_result[column]}

    def provenance(self, name: str) -> Provenance | None:
        """That of a case in the file that was read last."""
        return Provenance.model_validate(self._by_name[name]) if name in self._by_name else None

    def _read_sound(self, path: Path) -> Notes:
        stored = read_numbers(path)
        if stored["format"] > NOTES_FORMAT.version:
            raise ValueError("a newer format")
        stored = NOTES_FORMAT.unpack(stored)
        self._judge(stored.pop("bases", {}))
        return converted(stored, path)

    def _judge(self, by_name: Mapping[str, Any]) -> None:
        self._by_name, provenances = by_name, list(map(by_name.get, self._names))
        if provenances == self._provenances:
            return
        for column in [column for column, one in enumerate(provenances) if one != self._provenances[column]]:
            provenance = None if provenances[column] is None else Provenance.model_validate(provenances[column])
            self._provenances[column] = provenances[column]
            self._verdicts.pop(column, None)
            if why := self._standard.staleness(self._names[column], provenance):
                self._verdicts[column] = why


def _read_or_leave_out(path: Path) -> Notes:
    try:
        return read_notes(path) or NO_NOTES
    except Damaged as damage:
        say(damage.left_out())
        return NO_NOTES
