"""One comparison that a search asks for."""

from typing import NamedTuple

from ..contract.text_enum import TextEnum


class Purpose(TextEnum):
    """Why two revisions are compared. The values are stored in a hunt's journal."""

    # A rough look during the survey.
    PROBE = "probe"
    # A rough look between two points of the survey, after a commit that may affect the case.
    VISIT = "visit"
    # A rough look while narrowing: at where a large change lies, or at whether a broken case runs again.
    TRY = "try"
    # A full comparison that guides the bisection.
    NARROW = "check"
    # A new comparison of the final two revisions, so that no step rests on the result that singled it out.
    CONFIRM = "confirm"

    @property
    def is_rough(self) -> bool:
        return self in (Purpose.PROBE, Purpose.VISIT, Purpose.TRY)


class Question(NamedTuple):
    purpose: Purpose
    old: str
    new: str
    factor: float

    @property
    def key(self) -> str:
        return " ".join(map(str, self))
