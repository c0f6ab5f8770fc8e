import difflib
from collections.abc import Iterable

from asv.util import UserError

COULD_NOT_MEASURE = 2


class OpwatchError(UserError):
    """A cause that the user can mend. It is printed without a traceback."""


class BuildError(OpwatchError):
    """One revision can't be built. Others still may."""


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    matches = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return f" Did you mean '{matches[0]}'?" if matches else ""
