"""Picks the Python stacks of the timed code from those of everything that the process ran."""

from collections import Counter
from collections.abc import Sequence

from ...contract.profiled import ENTRY, UNTIMED
from .python_sampler import PythonFrame

_Change = tuple[float, tuple[PythonFrame, ...]]
# py-spy reads at random intervals, and a reading takes some time itself.
_PERIODS_TO_NEXT_READING, _LONGEST_READING_SECONDS = 3, 1e-3


def timed_stacks(changes: Sequence[_Change], period: float) -> list[_Change]:
    """A reading that is under way when the clock starts joins untimed frames to timed callers.

    So a stack is left out if it follows an untimed one, is gone by the next reading, and never comes again.
    """
    parts = [(time, timed_part(stack)) for time, stack in changes]
    counts = Counter(own for _, own in parts)
    brief = _PERIODS_TO_NEXT_READING * period + _LONGEST_READING_SECONDS
    torn = {
        time
        for (_, before), (time, own), (until, _) in zip(parts, parts[1:], parts[2:], strict=False)
        if not before and until - time < brief and counts[own] == 1
    }
    return [(time, own) for time, own in parts if own and time not in torn]


def timed_part(stack: tuple[PythonFrame, ...]) -> tuple[PythonFrame, ...]:
    """From the frame that calls the case, and empty outside of it. The kernel's samples are too near to tell."""
    names = [frame.name.rpartition(".")[2] for frame in stack]
    return stack[names.index(ENTRY) :] if ENTRY in names and UNTIMED not in names else ()
