"""Rules that give a case other shapes, windows and axes. Each takes the declared case and yields varied ones."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .declare.cases import Case

ShapeRule = Callable[[Case], Iterable[Case]]
# A large case has this many times the declared elements. For most, that is 16 MB an array.
_LARGE = 16


def reshaped(seed: Case, shape: tuple[int, ...], **parameters: Any) -> Case:
    """The case with another shape. The shapes of a second operand and of filters follow, unless they are given."""
    old, fitted = seed.shape, {}
    other, filters = seed.parameters.get("other"), seed.parameters.get("filters")
    if isinstance(other, tuple) and min(len(old), len(shape)) >= 2 and other[:-1] == (*old[:-2], old[-1]):
        fitted["other"] = (*shape[:-2], shape[-1], other[-1])
    elif other == old:
        fitted["other"] = shape
    if isinstance(filters, tuple) and len(filters) == len(old) == len(shape) > 2:
        axis = 1 if filters[1] == old[1] else 0
        # With as many filters as channels, either axis may be the input's, so both follow.
        follows = [
            size == old[1] and (number == axis or filters[0] == filters[1]) for number, size in enumerate(filters)
        ]
        fitted["filters"] = (*(shape[1] if follows[number] else filters[number] for number in (0, 1)), *filters[2:])
    return seed.varied(shape=shape, parameters={**seed.parameters, **fitted, **parameters})


def listed(*shapes: tuple[int, ...]) -> ShapeRule:
    return lambda seed: (reshaped(seed, shape) for shape in shapes)


def batches(seed: Case) -> Iterator[Case]:
    """Only the first axis changes, which suits almost any operator."""
    size, *rest = seed.shape
    for batch in (1 if rest else 5, size + 1 | 1, 4 * size):
        yield reshaped(seed, (batch, *rest))


def elements(seed: Case) -> Iterator[Case]:
    size = math.prod(seed.shape)
    for shape in ((3,), (1000,), (size // 1023 | 1, 1023), (_LARGE * size,)):
        yield reshaped(seed, shape)


def rows(seed: Case) -> Iterator[Case]:
    """For an operator that works along the last axis of a matrix."""
    size = math.prod(seed.shape)
    for shape in ((2, 5), (1, seed.shape[-1]), (size // 8, 8), (2, size // 2), (seed.shape[0] - 1, seed.shape[-1] - 1)):
        yield reshaped(seed, shape)
    yield reshaped(seed, (_LARGE // 2 * seed.shape[0], seed.shape[-1]))


def lengths(seed: Case) -> Iterator[Case]:
    """For an operator on vectors."""
    for length in (10, 1001, _LARGE // 2 * seed.shape[0]):
        yield reshaped(seed, (length,))


def axes(seed: Case) -> Iterator[Case]:
    """For a reduction: a kernel's way through memory depends on which axis is reduced, and on which is short."""
    size = math.prod(seed.shape)
    both = [(0, seed.shape), (1, seed.shape), *((axis, (size // 4, 4)) for axis in (0, 1)), (0, (4, size // 4))]
    others = [(1, (2, 5)), (1, (1, size)), (1, (size, 1)), (1, (size // 1023 | 1, 1023)), (1, (size // 4096, 64, 64))]
    for axis, shape in [*both, *others, (1, (_LARGE * seed.shape[0], seed.shape[1]))]:
        yield reshaped(seed, shape, axis=axis)


def operands(seed: Case) -> Iterator[Case]:
    """For an operator on a list of matrices: many small ones, narrow ones, and large ones."""
    for axis, shape in ((0, (2, 2, 2)), (0, (2000, 1, 3)), (1, (2000, 3, 1)), (1, (3, 65536, 1)), (1, (4, 1024, 1024))):
        yield reshaped(seed, shape, axis=axis)


def images(seed: Case) -> Iterator[Case]:
    batch, channels, *sides = seed.shape
    yield reshaped(seed, (1, channels, *sides))
    yield reshaped(seed, (batch, channels, *(side + 1 | 1 for side in sides)))
    yield reshaped(seed, (4 * batch, channels, *sides))


def channels(seed: Case) -> Iterator[Case]:
    """Images with one channel, with an odd count, and with many small planes."""
    batch, count, *sides = seed.shape
    yield from images(seed)
    yield reshaped(seed, (batch, 1, *sides))
    yield reshaped(seed, (batch, 13, *sides))
    yield reshaped(seed, (batch, 8 * count, *(max(8, side // 4) for side in sides)))


def windows(seed: Case) -> Iterator[Case]:
    """For pooling: the smallest window, windows that overlap most or leave gaps, and one over the whole image."""
    yield from channels(seed)
    batch, count, *sides = seed.shape
    for kernel, stride in ((2, 2), (3, 1), (1, 4)):
        yield reshaped(seed, seed.shape, kernel=kernel, stride=stride)
    side = 7 if len(sides) > 1 else 64
    yield reshaped(seed, (batch, 32 * count, *[side] * len(sides)), kernel=side, stride=side)


def filter_banks(seed: Case) -> Iterator[Case]:
    """For a convolution: pointwise and wide filters, and large strides."""
    yield from images(seed)
    outputs, inputs, *taps = seed.parameters["filters"]
    for width in (1, 2, 7 if len(taps) < 3 else 3):
        yield reshaped(seed, seed.shape, filters=(outputs, inputs, *[width] * len(taps)))
    if "stride" in seed.parameters:
        yield from (reshaped(seed, seed.shape, stride=stride) for stride in (1, 2, 4))


def matrix_products(seed: Case) -> Iterator[Case]:
    """Libraries have other kernels for vectors, for thin matrices and for sizes that fill no block."""
    for height, depth, width in (
        (1, 1024, 1024),
        (4096, 8, 8),
        (8, 16384, 8),
        (512, 1, 512),
        (127, 129, 131),
        (32, 32, 32),
        (512, 512, 512),
    ):
        yield reshaped(seed, (height, depth), other=(depth, width))


def squares(seed: Case) -> Iterator[Case]:
    for side in (3, 33, 3 * seed.shape[-1]):
        yield reshaped(seed, (side, side))


def transforms(seed: Case) -> Iterator[Case]:
    """One short signal, many short ones, a product of small primes, and a prime."""
    for shape in ((1, 64), (4096, 16), (64, 1000), (1, 1021)):
        yield reshaped(seed, shape)
