"""Lays out the plot of a table: a line for each point of the grid, and on it a mark for each implementation.

Points are listed and not placed by size, so each has its name, and two of one size can't hide each other.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from ..model.table import Row
from ..system.text import one_line, significant
from .numbers import value_text

_WIDTH, _MARGIN, _LEGEND_LINE, _AXIS_HEIGHT = 440, 24, 18, 44
_CHARACTER_WIDTH, _LONGEST_LABEL = 7, 60
_MOST_TICKS = 7
# They can be told apart with the common kinds of colour blindness, and each has a shape of its own too.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#56b4e9", "#888888")
_SHAPES = ("m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "m-4-4h8v8h-8z", "m0-5l5 9h-10z", "m0-5l5 5-5 5-5-5z", "m0 5l5-9h-10z")


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    # The ends of its interval.
    left: float
    right: float
    text: str


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    shape: str
    legend_y: float
    # The marks of each run differ only in the grid's first axis, and are joined.
    runs: list[list[Mark]]


@dataclass(frozen=True)
class Plot:
    width: float
    height: float
    left: float
    top: float
    bottom: float
    axis_title: str
    # Each is a position and a text.
    ticks: list[tuple[float, str]]
    labels: list[tuple[float, str]]
    series: list[Series]


def plot_of(rows: Sequence[Row], axes: Sequence[str], label_of: Callable[[Row, Sequence[str]], str]) -> Plot | None:
    """It shows a rate if every row has one, and else the time. None if no row has a time."""
    timed = [row for row in rows if row.time]
    if not timed:
        return None
    panels = list(dict.fromkeys(label_of(row, axes[1:]) for row in timed))
    timed.sort(key=lambda row: panels.index(label_of(row, axes[1:])))
    labels = list(dict.fromkeys(label_of(row, axes) for row in timed))
    names = list(dict.fromkeys(row.implementation for row in rows if row.time))
    title, value_of, text_of = _quantity(timed)

    def ends(row: Row) -> list[float]:
        timing = row.gpu_time or row.time
        assert timing is not None
        return [
            value_of(row, seconds) for seconds in (timing.seconds, *(timing.seconds_interval or [timing.seconds] * 2))
        ]

    least, most = min(ends(row)[0] for row in timed) / 1.5, max(ends(row)[0] for row in timed) * 1.5
    left = _MARGIN + _CHARACTER_WIDTH * min(_LONGEST_LABEL, max(map(len, labels)))
    top, spacing = _LEGEND_LINE * (len(names) + 1), 14 + 6 * len(names)

    def x_of(value: float) -> float:
        return round(left + _WIDTH * min(1, max(0, math.log(value / least) / math.log(most / least))), 1)

    def y_of(label: str) -> float:
        return top + spacing * (labels.index(label) + 0.5)

    def mark(row: Row) -> Mark:
        value, *interval = ends(row)
        label, offset = label_of(row, axes), 6 * (names.index(row.implementation) - (len(names) - 1) / 2)
        text = f"{label} {one_line(row.implementation)}: {text_of(value)}".strip()
        return Mark(x_of(value), y_of(label) + offset, x_of(min(interval)), x_of(max(interval)), text)

    def series(number: int, name: str) -> Series:
        own = groupby((row for row in timed if row.implementation == name), lambda row: label_of(row, axes[1:]))
        colour, shape = _COLOURS[number % len(_COLOURS)], _SHAPES[number % len(_SHAPES)]
        return Series(one_line(name), colour, shape, _LEGEND_LINE * (number + 0.6), [[*map(mark, r)] for _, r in own])

    bottom = top + spacing * len(labels)
    return Plot(
        width=left + _WIDTH + _MARGIN,
        height=bottom + _AXIS_HEIGHT,
        left=left,
        top=top,
        bottom=bottom,
        axis_title=title,
        ticks=[(x_of(tick), text_of(tick)) for tick in _ticks(least, most)],
        labels=[(y_of(label), label) for label in labels],
        series=[series(number, name) for number, name in enumerate(names)],
    )


def _quantity(rows: Sequence[Row]) -> tuple[str, Callable[[Row, float], float], Callable[[float], str]]:
    """The axis's title, a row's value at so many seconds, and a value's text."""

    def rate(amount: Callable[[Row], float | None], unit: str) -> tuple[str, Callable[..., float], Callable[..., str]]:
        return (
            f"{unit}, on a log scale: right is faster",
            lambda row, seconds: (amount(row) or 0) / seconds / 1e9,
            lambda value: f"{float(significant(value, 3)):g}",
        )

    if all(row.flops for row in rows):
        return rate(lambda row: row.flops, "GFLOP/s")
    if all(row.bytes for row in rows):
        return rate(lambda row: row.bytes, "GB/s")
    title = f"{'GPU ' * all(bool(row.gpu_time) for row in rows)}time of one call, on a log scale: left is faster"
    return title, lambda row, seconds: seconds, lambda value: value_text(value, "seconds")


def _ticks(least: float, most: float) -> list[float]:
    powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
    for multiples in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [tick for power in powers for one in multiples if least <= (tick := one * 10.0**power) <= most]
        if len(ticks) <= _MOST_TICKS:
            break
    return ticks[:: math.ceil(len(ticks) / _MOST_TICKS) or 1]
