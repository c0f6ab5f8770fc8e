"""Inputs are described first and drawn later, so that their size is known before they allocate."""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .binding import bind

Shape = tuple[int, ...]
INDEX = "index"


@dataclass(frozen=True)
class Input:
    shape: Shape
    # Receives `rng`, or the earlier inputs that it names.
    make: Callable[..., Any]
    # None is the case's type; INDEX is the integer type that the framework indexes with.
    dtype: str | None = None
    has_gradient: bool = True
    piece_shapes: Mapping[str, Shape] = field(default_factory=dict)

    def constant(self) -> "Input":
        """No gradient is taken for this input."""
        return replace(self, has_gradient=False)

    def pieces(self, **shapes: Shape) -> "Input":
        """The named frameworks (or `every`) get a list: the array in that shape, cut along its first axis."""
        return replace(self, piece_shapes=shapes)

    def piece_shape(self, framework: str) -> Shape | None:
        return self.piece_shapes.get(framework, self.piece_shapes.get("every"))

    def numpy_dtype(self, case_dtype: str) -> np.dtype[Any]:
        return np.dtype("int64" if self.dtype == INDEX else self.dtype or case_dtype)

    def nbytes(self, case_dtype: str) -> int:
        return math.prod(self.shape) * self.numpy_dtype(case_dtype).itemsize


def generator(name: str) -> np.random.Generator:
    """A stream of its own for each name, so that adding an input leaves the others as they were."""
    return np.random.default_rng(zlib.crc32(name.encode()))


def draw_all(inputs: Mapping[str, Input], case_dtype: str) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for name, spec in inputs.items():
        values = bind(spec.make, {**arrays, "rng": generator(name)})()
        arrays[name] = np.asarray(values, spec.numpy_dtype(case_dtype), order="C").reshape(spec.shape)
    return arrays


def normal(shape: Shape, scale: float = 1.0) -> Input:
    return Input(shape, lambda rng: rng.standard_normal(shape, np.float32) * np.float32(scale))


def uniform(shape: Shape, low: float, high: float) -> Input:
    return Input(shape, lambda rng: rng.random(shape, np.float32) * np.float32(high - low) + np.float32(low))


def integers(shape: Shape, low: int, high: int) -> Input:
    return Input(shape, lambda rng: rng.integers(low, high, shape))


def numbers(shape: Shape, dtype: str) -> Input:
    """Normal values, or for an integer type positive ones."""
    return integers(shape, 1, 1000) if "int" in dtype else normal(shape)


def mask(shape: Shape, share: float) -> Input:
    return Input(shape, lambda rng: rng.random(shape, np.float32) < share, "bool")


def distinct(shape: Shape, leading_axes: int = 2) -> Input:
    """No two values are equal within a plane: a maximum has no derivative at a tie."""

    def make(rng: np.random.Generator) -> np.ndarray:
        levels = np.linspace(-2, 2, math.prod(shape[leading_axes:]), dtype=np.float32)
        planes = np.tile(levels, (math.prod(shape[:leading_axes]), 1))
        return rng.permuted(planes, axis=1, out=planes)

    return Input(shape, make)


def indexes(shape: Shape, stop: int) -> Input:
    return Input(shape, lambda rng: rng.integers(0, stop, shape), INDEX, has_gradient=False)


def drawn(shape: Shape, make: Callable[..., Any], dtype: str | None = None) -> Input:
    """Any other distribution: `make` names `rng`."""
    return Input(shape, make, dtype)


def derived(shape: Shape, make: Callable[..., Any], dtype: str | None = None) -> Input:
    """A constant computed from the earlier inputs that `make` names."""
    return Input(shape, make, dtype, has_gradient=False)
