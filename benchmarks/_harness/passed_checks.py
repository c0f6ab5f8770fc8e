"""Records of the checks that a build has passed, in the folder that the host names in OPWATCH_CHECKED."""

import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from .summary import Summary


@dataclass(frozen=True)
class PassedCheck:
    """What a pass that was found right gave for the timed data, and for the other data."""

    timed: list[Summary]
    other: list[Summary]
    was_checked_after_timing: bool = False


def load(key: str) -> PassedCheck | None:
    """None if there is no whole record, and then the check runs again."""
    if folder := os.environ.get("OPWATCH_CHECKED"):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(Path(folder, key).read_text())
            timed, other = ([Summary(**one) for one in stored[name]] for name in ("timed", "other"))
            return PassedCheck(timed, other, stored["was_checked_after_timing"])
    return None


def save(key: str, passed: PassedCheck) -> None:
    if folder := os.environ.get("OPWATCH_CHECKED"):
        Path(folder, key).write_text(json.dumps(vars(passed), default=vars))


def forget(key: str) -> None:
    if folder := os.environ.get("OPWATCH_CHECKED"):
        Path(folder, key).unlink(missing_ok=True)
