"""What a suite offers, whichever harness it was written for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..._contract.messages import BrokenModule


@dataclass(frozen=True)
class Listed:
    """One benchmark."""

    name: str
    file: str
    version: str


@dataclass(frozen=True)
class Timed:
    """What a benchmark hands to its harness."""

    function: Callable[..., Any]
    arguments: Sequence[Any] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    # It is not timed, and returns the arguments and keywords of the next call.
    before_each: Callable[[], tuple[Sequence[Any], dict[str, Any]]] | None = None
    # It is not timed either, and gets those of the last call.
    after_each: Callable[..., Any] | None = None
    # Whether the function takes a number of loops before its arguments, and returns their seconds.
    times_itself: bool = False
    # How many times one call does the work.
    inner_loops: int = 1
    # Whether its own harness would call it only once.
    is_called_once: bool = False


def module_of(file: str) -> str:
    """A file counts as a part of the module that lists it, so a failure to import either one covers its benchmarks."""
    return f"work.{file}"


class HarnessSuite(Protocol):
    benchmarks: list[Listed]
    broken: list[BrokenModule]

    def run(self, name: str, measure: Callable[[Timed], tuple[Any, float]]) -> None:
        """Run one benchmark. `measure` returns the result of a first call, and the seconds that a call takes.

        Raises WorkFailed, or NotImplementedError to skip.
        """
