import difflib
import errno
import os
from collections.abc import Iterable

from asv.util import UserError

COULD_NOT_MEASURE = 2


class OpwatchError(UserError):
    """A cause that the user can mend. It is printed without a traceback."""


class BuildError(OpwatchError):
    """One revision can't be built. Others still may."""


class DiskFull(OpwatchError):
    """It ends the run, and is never stored as the fault of a build or a case."""


def stop_if_disk_is_full(failure: object, doing: str) -> None:
    """By the text, because the failure may be another program's."""
    for code in (errno.ENOSPC, errno.EDQUOT):
        if os.strerror(code) in str(failure):
            raise DiskFull(f"Can't {doing}: {os.strerror(code)}. Make room, and run the same command again.")


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    matches = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return f" Did you mean '{matches[0]}'?" if matches else ""
