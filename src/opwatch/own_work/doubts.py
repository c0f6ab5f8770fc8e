"""Reasons why an unchanged time may hide a change in a user's own work."""

from collections.abc import Iterator

from ..contract.own_work import Trial
from ..system.text import one_line

_LINES_OF_A_VERSION_CHECK = 20


def doubts_from(base: Trial, head: Trial) -> Iterator[str]:
    if _are_far_apart(base.lines, head.lines):
        yield (
            f"It ran {base.lines} of its own lines on the base and {head.lines} on the head, so the sides do different "
            "work. A loop that runs for a fixed time does that: time what the loop calls."
        )
    elif base.is_self_timed or head.is_self_timed:
        yield (
            "It chooses its number of loops by the clock, as a benchmark harness does, so it takes as long whatever "
            "the speed. Time only what that harness measures, with FILE:FUNCTION or --stmt."
        )
    if cause := base.why_not_fresh or head.why_not_fresh:
        yield (
            "Its first call changes its data, and later calls do far less. It can't be loaded afresh for each call "
            f"({one_line(cause)}), so make the data inside the timed code."
        )


def _are_far_apart(base_lines: int | None, head_lines: int | None) -> bool:
    if base_lines is None or head_lines is None:
        return False
    return abs(base_lines - head_lines) > max(_LINES_OF_A_VERSION_CHECK, base_lines / 100)
