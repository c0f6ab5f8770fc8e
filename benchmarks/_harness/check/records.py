"""What checks remember on disk, so that the reference is asked as seldom as possible. The host names the folders.

OPWATCH_CHECKED has the checks that one build has passed. OPWATCH_RIGHT_ANSWERS has the answers that were found right
in any build: most builds give the same bits as an earlier one, and the reference would only repeat its verdict.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..._contract import envvars

# A prime, so that the sums don't line up with an axis. A softmax's rows, for one, always sum to 1.
_SUMS = 251


@dataclass(frozen=True)
class Summary:
    """An array's form, and the sums of every 251st element. A later answer is compared with it, not the reference."""

    shape: list[int]
    dtype: str
    sums: list[float]

    @classmethod
    def of(cls, array: np.ndarray) -> "Summary":
        flat = array.ravel()
        if flat.dtype.kind == "c":
            flat = flat.view(flat.real.dtype)
        whole = flat.size - flat.size % _SUMS
        with np.errstate(all="ignore"):
            sums = flat[:whole].reshape(-1, _SUMS).sum(axis=0, dtype=np.float64)
            sums[: flat.size - whole] += flat[whole:]
        return cls(list(array.shape), array.dtype.name, sums[: flat.size].tolist())

    @property
    def form(self) -> str:
        return f"{self.dtype} of shape {tuple(self.shape)}"

    def agrees_with(self, other: "Summary", tolerance: float) -> bool:
        if self.form != other.form:
            return False
        if self.sums == other.sums:
            return True
        if not self.dtype.startswith(("float", "complex")):
            return False
        ours, theirs = np.array(self.sums), np.array(other.sums)
        # Strict, because a disagreement only sends the result to the reference.
        with np.errstate(all="ignore"):
            return bool(np.abs(ours - theirs).max() <= 0.1 * tolerance * np.abs(theirs).mean() < np.inf)


@dataclass(frozen=True)
class PassedCheck:
    """What a pass that was found right gave for the timed data, and for the other data."""

    timed: list[Summary]
    other: list[Summary]
    was_checked_after_timing: bool = False

    @classmethod
    def load(cls, key: str) -> "PassedCheck | None":
        """None if there is no whole record, and then the check runs again."""
        if folder := os.environ.get(envvars.CHECKED):
            with suppress(OSError, ValueError, KeyError, TypeError):
                stored = json.loads(Path(folder, key).read_text())
                timed, other = ([Summary(**one) for one in stored[name]] for name in ("timed", "other"))
                return cls(timed, other, stored["was_checked_after_timing"])
        return None

    def save(self, key: str) -> None:
        if folder := os.environ.get(envvars.CHECKED):
            Path(folder, key).write_text(json.dumps(vars(self), default=vars))

    @staticmethod
    def forget(key: str) -> None:
        if folder := os.environ.get(envvars.CHECKED):
            Path(folder, key).unlink(missing_ok=True)


def unless_known_right(question: str, arrays: Iterable[np.ndarray], compare: Callable[[], None]) -> None:
    """Call `compare`, unless it has accepted the very same bits before.

    `question` names the case and its check. `arrays` are all that went into the pass, and all that came out.
    """
    if not (folder := os.environ.get(envvars.RIGHT_ANSWERS)):
        return compare()
    digest = hashlib.sha256(question.encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())
    record = Path(folder, digest.hexdigest())
    if not record.exists():
        compare()
        # Without the record, the next build only asks the reference again.
        with suppress(OSError):
            record.parent.mkdir(exist_ok=True)
            record.touch()
