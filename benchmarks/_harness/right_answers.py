"""Remembers which answers the reference has found right, in the folder that the host names in OPWATCH_RIGHT_ANSWERS.

Most builds give the same bits as an earlier one. The reference would then repeat its verdict, at far more cost.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np


class Answer:
    """`question` names the case and its check. `arrays` are all that went into the pass, and all that came out."""

    def __init__(self, question: str, arrays: Iterable[np.ndarray]) -> None:
        self._record = None
        if folder := os.environ.get("OPWATCH_RIGHT_ANSWERS"):
            digest = hashlib.sha256(question.encode())
            for array in arrays:
                digest.update(f"{array.dtype.str}{array.shape}".encode())
                digest.update(repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())
            self._record = Path(folder, digest.hexdigest())

    @property
    def is_known_right(self) -> bool:
        return self._record is not None and self._record.exists()

    def remember_as_right(self) -> None:
        if self._record is not None:
            # Without the record, the next build only asks the reference again.
            with contextlib.suppress(OSError):
                self._record.parent.mkdir(exist_ok=True)
                self._record.touch()
