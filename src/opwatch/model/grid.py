"""The grid of `sweep` and `versus`: shapes, types, layouts, modes, threads and an operator's parameters."""

import ast
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from ..contract.sweep import GridPoint
from ..system.errors import OpwatchError

MAX_POINTS = 256
_SHAPE = re.compile(r"[1-9][0-9]{0,11}(x[1-9][0-9]{0,11}){0,15}")


@dataclass(frozen=True)
class Grid:
    """An axis that is left empty has the value of the operator's declared case."""

    shapes: Sequence[tuple[int, ...]] = ()
    dtypes: Sequence[str] = ()
    layouts: Sequence[str] = ()
    modes: Sequence[str] = ()
    threads: Sequence[int] = ()
    settings: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        axes = [self.shapes, self.dtypes, self.layouts, self.modes, self.threads, *self.settings.values()]
        if (count := math.prod(len(axis) or 1 for axis in axes)) > MAX_POINTS:
            raise OpwatchError(f"The grid has {count:,} points, and the limit is {MAX_POINTS}. Split it into several.")

    def points(self) -> Iterator[GridPoint]:
        """The points for one thread count, as the benchmark suite reads them."""
        axes: list[Sequence[Any]] = [axis or [None] for axis in (self.shapes, self.dtypes, self.layouts, self.modes)]
        for shape, dtype, layout, mode, *values in product(*axes, *self.settings.values()):
            settings = dict(zip(self.settings, values, strict=True))
            yield GridPoint(shape, dtype, layout, mode, settings)


def parse_shape(text: str) -> tuple[int, ...]:
    if not _SHAPE.fullmatch(text.lower()):
        raise OpwatchError(f"'{text}' is not a shape. Write positive sizes with x between them, as in 8x64x56x56.")
    return tuple(map(int, text.lower().split("x")))


def parse_value(text: str) -> Any:
    """A number, True, False, None, sizes such as 3x2, or else the text itself."""
    if re.fullmatch(r"[0-9]+(x[0-9]+)+", text):
        return tuple(map(int, text.split("x")))
    word = text.capitalize() if text.lower() in ("true", "false", "none") else text
    try:
        value = ast.literal_eval(word)
    except (ValueError, SyntaxError):
        return float(text) if text.lstrip("-") in ("inf", "nan") else text
    return value if isinstance(value, int | float | None) else text
