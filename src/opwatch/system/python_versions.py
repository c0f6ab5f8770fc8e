"""Versions of Python as people write them: 3.12, 3.12.4, or 3.14t for a free-threaded build."""

import re
import sys
from collections.abc import Iterable

# The oldest that a worker runs on.
OLDEST_PYTHON = (3, 8)
_FREE_THREADED = "t"


def written(numbers: Iterable[int], abi_flags: str) -> str:
    return ".".join(map(str, numbers)) + _FREE_THREADED * (_FREE_THREADED in abi_flags)


HOST_PYTHON = written(sys.version_info[:2], sys.abiflags)


def is_python_version(text: str) -> bool:
    return bool(re.fullmatch(r"3\.\d+(\.\d+)?t?", text))


def is_free_threaded(python: str) -> bool:
    return python.endswith(_FREE_THREADED)


def numbers_of(python: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", python)))


def abi_of(python: str) -> str:
    """Such as 3.12 or 3.14t. Pythons that share it can load the same compiled modules."""
    return written(numbers_of(python)[:2], python)


def markers_for(python: str) -> dict[str, str]:
    """What the conditions in a requirement see."""
    numbers = numbers_of(python)
    return {"python_version": written(numbers[:2], ""), "python_full_version": written(numbers, "")}
