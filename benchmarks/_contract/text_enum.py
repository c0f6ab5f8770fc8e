"""What StrEnum is from Python 3.11 on."""

from enum import Enum


class TextEnum(str, Enum):
    """An enum that prints, and is written to JSON, as its value."""

    def __str__(self) -> str:
        return str(self.value)
