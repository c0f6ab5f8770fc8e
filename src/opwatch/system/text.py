"""Small helpers for messages."""

import difflib
import re
from collections.abc import Iterable, Sequence

from .credentials import hide

_MAX_LINE_LENGTH = 300


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def significant(number: float, digits: int) -> str:
    """A number to so many significant digits, such as 1.50 or 1800. Only an extreme one has an exponent."""
    text = f"{number:#.{digits}g}"
    return f"{float(text):.0f}" if 10 ** (digits - 1) <= float(text) < 1e9 else text


def first_few(items: Sequence[str], limit: int, rest: str = "and {} more") -> list[str]:
    """The first items, and then one that counts the rest."""
    return [*items[:limit], rest.format(len(items) - limit)] if len(items) > limit else list(items)


def one_line(text: str | None) -> str:
    """Make outside text safe to print: one line of limited length, with no control characters or credentials."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", hide(text or "")).split())
    return line if len(line) <= _MAX_LINE_LENGTH else f"{line[:_MAX_LINE_LENGTH]}..."


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that suggests the nearest choice, or an empty string if none is near."""
    matches = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return f" Did you mean '{matches[0]}'?" if matches else ""
