"""The arrays of a large case. They are built on the device from blocks of rows, and compared there.

The blocks are those of a small case, the tile. Each occurs equally often, so the tile's answer gives the large one:
its rows in the same order, a multiple of its sum, or the same mean. Indexing, arithmetic and `all` are spelled alike
in PyTorch, CuPy and NumPy, so one code serves every adapter.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, Protocol

import numpy as np

# A tile is cut into this many blocks of rows, which the large arrays hold in a shuffled order.
BLOCKS = 8
# The elements that are compared at once, which bounds the temporary arrays.
_CHUNK_ELEMENTS = 1 << 24


class Adapter(Protocol):
    """What this module needs of a framework's adapter."""

    name: ClassVar[str]
    module: Any

    def from_host(self, array: np.ndarray, /) -> Any: ...
    def to_host(self, array: Any, /) -> np.ndarray: ...
    def storage(self, array: Any, /) -> Any: ...


class Growth(Enum):
    """How a result of the large case follows from the tile's."""

    ROWS = auto()
    SUM = auto()
    MEAN = auto()


def growth_of(small: np.ndarray, doubled: np.ndarray, order: np.ndarray) -> Growth | None:
    """`small` is a result for the tile, and `doubled` that for two copies of its blocks, in that order."""
    if small.shape == doubled.shape:
        guesses = {Growth.MEAN: small, Growth.SUM: 2 * small}
    else:
        guesses = {Growth.ROWS: Blocks.of(small, order).on_host()} if small.ndim and len(small) % BLOCKS == 0 else {}
    for growth, guess in guesses.items():
        if guess.shape == doubled.shape and np.allclose(guess, doubled, rtol=1e-7, atol=1e-9):
            return growth
    return None


def shuffled_order(rng: np.random.Generator, repeats: int) -> np.ndarray:
    """Each block `repeats` times, with no period, so that a kernel which reads from the wrong place gets other values.

    Some blocks gather near the start and others near the end. A mean over only a part then differs from the whole's.
    """
    skews = rng.permutation(np.geomspace(1 / 3, 3, BLOCKS))
    return np.argsort((rng.random((BLOCKS, repeats)) ** skews[:, None]).ravel()) // repeats


@dataclass(frozen=True)
class Blocks:
    """Stands for the array `values[order]`, with its first two axes merged. Both are on the host."""

    values: np.ndarray
    order: np.ndarray

    @classmethod
    def of(cls, tile: np.ndarray, order: np.ndarray) -> "Blocks":
        return cls(np.ascontiguousarray(tile).reshape(BLOCKS, -1, *tile.shape[1:]), order)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.order) * self.values.shape[1], *self.values.shape[2:])

    def on_host(self) -> np.ndarray:
        return self.values[self.order].reshape(self.shape)

    def only_last_copies(self) -> "Blocks":
        """The array with zeros everywhere but in the last copy of each block."""
        order = np.full_like(self.order, BLOCKS)
        for block in range(BLOCKS):
            order[np.flatnonzero(self.order == block)[-1]] = block
        return Blocks(np.concatenate([self.values, np.zeros_like(self.values[:1])]), order)

    def built(self, framework: Adapter) -> Any:
        return framework.from_host(self.values)[framework.from_host(self.order)].reshape(self.shape)

    def first_difference(
        self, framework: Adapter, array: Any, allowed: np.ndarray | None = None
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
                difference = self._compare_on_host(framework, array, start, start + step, allowed)
                if difference is None:
                    raise RuntimeError("the device's indexing or comparison disagrees with NumPy's")
                return difference
        # The build under test did the comparing, so NumPy has a look of its own at the far end.
        return self._compare_on_host(framework, array, count - 1, count, allowed)

    def _compare_on_host(
        self, framework: Adapter, array: Any, start: int, stop: int, allowed: np.ndarray | None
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


def plain(framework: Adapter, array: Any) -> Any:
    """The values, in a form whose arithmetic records no graph."""
    stored = framework.storage(array)
    return stored.detach() if hasattr(stored, "detach") else stored


def in_layout_of(framework: Adapter, output: Any, array: Any) -> Any:
    """Like `Framework.place_like`, for an array that is already on the device."""
    return framework.module.empty_like(output).copy_(array) if framework.name == "torch" else array
