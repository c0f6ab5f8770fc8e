"""Describes an operator's inputs. Values are generated later, so that sizes are known before any allocation."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..binding import bind
from ..identity.digests import Digested, captured_values, is_declaration_code
from .cases import Case
from .normals import generator, standard_normals
from .values import PATTERNS, converted, host_dtype, uneven

Shape = tuple[int, ...]
INDEX = "index"
# The data that is timed, and the data that only the check uses. Each is a prefix of the seeds.
TIMED, OTHER = "", "other "


@dataclass(frozen=True)
class Input(Digested):
    """The description of one input array."""

    shape: Shape
    # Returns the values. Its arguments can be `rng` and the names of earlier inputs.
    make: Callable[..., Any]
    # None means the case's dtype, and INDEX the integer type that the framework uses for indexes.
    dtype: str | None = None
    has_gradient: bool = True
    piece_shapes: Mapping[str, Shape] = field(default_factory=dict)
    # Whether the declaration relies on there being no ties.
    is_distinct: bool = False

    def constant(self) -> "Input":
        """Take no gradient for this input."""
        return replace(self, has_gradient=False)

    def pieces(self, **shapes: Shape) -> "Input":
        """Pass the input as a list of arrays: reshape it, then split it along the first axis.

        Each keyword is a framework's name, or `every`, and its value is the shape to use there.
        """
        return replace(self, piece_shapes=shapes)

    def piece_shape(self, framework: str) -> Shape | None:
        return self.piece_shapes.get(framework, self.piece_shapes.get("every"))

    def numpy_dtype(self, case_dtype: str) -> np.dtype[Any]:
        return np.dtype("int64" if self.dtype == INDEX else self.dtype or host_dtype(case_dtype))

    def nbytes(self, case_dtype: str) -> int:
        return math.prod(self.shape) * self.numpy_dtype(case_dtype).itemsize

    def digested(self) -> list[Any]:
        make = self.make
        made = [make] if is_declaration_code(make) else [make.__qualname__, captured_values(make)]
        return [self.shape, self.dtype, self.has_gradient, self.piece_shapes, *made]


def draw_all(inputs: Mapping[str, Input], case: Case, seed_prefix: str) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for name, spec in inputs.items():
        if scale_and_shape := getattr(spec.make, "normal", None):
            scale, shape = scale_and_shape
            values = standard_normals(seed_prefix + name, int(np.prod(shape))) * np.float32(scale)
            if case.is_wide:
                # A large sample has an exact zero, where many functions have no derivative.
                values[values == 0] = scale / 1000
        else:
            values = bind(spec.make, {**arrays, "rng": generator(seed_prefix + name)})()
        if case.is_wide and spec.dtype is None and spec.has_gradient:
            values = np.reshape(values, spec.shape)
            if case.variation.is_uneven and name == "x":
                values = uneven(values, generator(f"{seed_prefix}scales"))
            values = converted(values, case.dtype)
            if case.variation.pattern and name in ("x", "y"):
                values = PATTERNS[case.variation.pattern](values, generator(f"{seed_prefix}pattern of {name}"))
        elif case.dtype == "bfloat16" and spec.dtype is None:
            values = converted(np.asarray(values), case.dtype)
        array = np.asarray(values, spec.numpy_dtype(case.dtype), order="C").reshape(spec.shape)
        is_broadcast = case.layout == "broadcast" and name in case.variation.laid_out
        arrays[name] = array[:1].repeat(len(array), axis=0) if is_broadcast else array
    return arrays


def normal(shape: Shape, scale: float = 1.0) -> Input:
    def make(rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) * np.float32(scale)

    # With this, `draw_all` takes the same values from a stream that it has already drawn.
    vars(make)["normal"] = scale, shape
    return Input(shape, make)


def uniform(shape: Shape, low: float, high: float) -> Input:
    return Input(shape, lambda rng: rng.random(shape, np.float32) * np.float32(high - low) + np.float32(low))


def integers(shape: Shape, low: int, high: int) -> Input:
    return Input(shape, lambda rng: rng.integers(low, high, shape))


def numbers(shape: Shape, dtype: str) -> Input:
    """Normal values for a float dtype, and values from 1 to 999 for an integer dtype."""
    return integers(shape, 1, 1000) if "int" in dtype else normal(shape)


def mask(shape: Shape, share: float) -> Input:
    """Booleans, each true with probability `share`."""
    return Input(shape, lambda rng: rng.random(shape, np.float32) < share, "bool")


def distinct(shape: Shape, leading_axes: int = 2) -> Input:
    """Values that are unique within each slice of the leading axes, because a maximum has no derivative at a tie."""

    def make(rng: np.random.Generator) -> np.ndarray:
        levels = np.linspace(-2, 2, math.prod(shape[leading_axes:]), dtype=np.float32)
        planes = np.tile(levels, (math.prod(shape[:leading_axes]), 1))
        return rng.permuted(planes, axis=1, out=planes)

    return Input(shape, make, is_distinct=True)


def indexes(shape: Shape, stop: int) -> Input:
    return Input(shape, lambda rng: rng.integers(0, stop, shape), INDEX, has_gradient=False)


def drawn(shape: Shape, make: Callable[..., Any], dtype: str | None = None) -> Input:
    """Values from any other distribution: `make(rng)` returns them."""
    return Input(shape, make, dtype)


def derived(shape: Shape, make: Callable[..., Any], dtype: str | None = None) -> Input:
    """A constant computed by `make`, whose arguments are the names of earlier inputs."""
    return Input(shape, make, dtype, has_gradient=False)
