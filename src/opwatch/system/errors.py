"""Errors that are printed as a message, without a traceback."""

import errno
import os

from asv.util import UserError

from .credentials import hide
from .platforms import why_it_cannot_measure


class OpwatchError(UserError):
    """A problem that the user can fix. Its message may quote other programs, and may be stored in results."""

    def __str__(self) -> str:
        return hide(super().__str__())


class BuildError(OpwatchError):
    """One revision can't be built. Other revisions may still build."""


class DiskFull(OpwatchError):
    """Ends the run. It is never stored as a failure of a build or a case."""


class OutOfTime(Exception):
    """The run's time budget is spent."""


def require_linux() -> None:
    if reason := why_it_cannot_measure():
        raise OpwatchError(reason)


def stop_if_disk_is_full(failure: object, doing: str) -> None:
    """Looks for the system's message in the text, because the failure may come from another program."""
    for code in (errno.ENOSPC, errno.EDQUOT):
        if os.strerror(code) in str(failure):
            raise DiskFull(f"Can't {doing}: {os.strerror(code)}. Make room, and run the same command again.")
