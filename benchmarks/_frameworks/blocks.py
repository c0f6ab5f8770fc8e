"""Builds large arrays on a device from a few blocks of rows, and compares them there.

Indexing, arithmetic and `all` are spelled alike in PyTorch, CuPy and NumPy, so one code serves every adapter.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .base import Framework

# The elements that are compared at once, which bounds the temporary arrays.
_CHUNK_ELEMENTS = 1 << 24


@dataclass(frozen=True)
class Blocks:
    """Stands for the array `values[order]`, with its first two axes merged. Both are on the host."""

    values: np.ndarray
    order: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.order) * self.values.shape[1], *self.values.shape[2:])

    def built(self, framework: Framework) -> Any:
        return framework.from_host(self.values)[framework.from_host(self.order)].reshape(self.shape)

    def first_difference(
        self, framework: Framework, array: Any, allowed: np.ndarray | None = None
    ) -> tuple[tuple[int, ...], Any, Any] | None:
        """Where `array` first differs, what it holds there and what it should. `allowed` bounds each value's error."""
        array, rows, count = plain(framework, array), self.values.shape[1], len(self.order)
        values, order = framework.from_host(self.values), framework.from_host(self.order)
        bounds = None if allowed is None else framework.from_host(allowed)
        step = max(1, _CHUNK_ELEMENTS // max(1, math.prod(self.values.shape[1:])))
        for start in range(0, count, step):
            chosen = order[start : start + step]
            expected = values[chosen]
            found = array[start * rows : (start + step) * rows].reshape(expected.shape)
            if not bool(_matches(found, expected, None if bounds is None else bounds[chosen]).all()):
                difference = self._on_host(framework, array, start, start + step, allowed)
                if difference is None:
                    raise RuntimeError("the device's indexing or comparison disagrees with NumPy's")
                return difference
        # The build under test did the comparing, so NumPy has a look of its own at the far end.
        return self._on_host(framework, array, count - 1, count, allowed)

    def _on_host(
        self, framework: Framework, array: Any, start: int, stop: int, allowed: np.ndarray | None
    ) -> tuple[tuple[int, ...], Any, Any] | None:
        rows, chosen = self.values.shape[1], self.order[start:stop]
        found = framework.to_host(array[start * rows : stop * rows])
        expected = self.values[chosen].reshape(found.shape)
        right = _matches(found, expected, None if allowed is None else allowed[chosen].reshape(found.shape))
        if right.all():
            return None
        row, *others = where = tuple(map(int, np.unravel_index(np.argmin(right), right.shape)))
        return (start * rows + row, *others), found[where], expected[where]


def _matches(found: Any, expected: Any, allowed: Any) -> Any:
    if allowed is None:
        return (found == expected) | ((found != found) & (expected != expected))
    return abs(found - expected) <= allowed


def plain(framework: Framework, array: Any) -> Any:
    """The values, in a form whose arithmetic records no graph."""
    stored = framework.storage(array)
    return stored.detach() if hasattr(stored, "detach") else stored


def in_layout_of(framework: Framework, output: Any, array: Any) -> Any:
    """Like `Framework.place_like`, for an array that is already on the device."""
    return framework.module.empty_like(output).copy_(array) if framework.name == "torch" else array
