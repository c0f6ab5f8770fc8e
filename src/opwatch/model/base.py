"""Base classes of the model."""

from enum import Enum
from typing import TypeVar

from pydantic import BaseModel, ConfigDict

from ..system.errors import OpwatchError
from ..system.text import did_you_mean

_Member = TypeVar("_Member", bound="TextEnum")


class TextEnum(str, Enum):
    """An enum that prints, and is written to JSON, as its value. Python 3.10 has no StrEnum."""

    def __str__(self) -> str:
        return str(self.value)

    @classmethod
    def parse(cls: type[_Member], text: str) -> _Member:
        """Convert a user's text, with an error that lists the choices."""
        choices = [str(member) for member in cls]
        if text not in choices:
            kind = cls.__name__.lower()
            raise OpwatchError(f"Unknown {kind} '{text}' (choose {', '.join(choices)}).{did_you_mean(text, choices)}")
        return cls(text)


class Record(BaseModel):
    """A frozen value that is also read from or written to JSON. An alias gives a field's JSON key."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True, defer_build=True)
