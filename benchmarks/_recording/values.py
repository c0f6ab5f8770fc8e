"""Notes what keeps an array's values valid, and draws others in their place."""

from dataclasses import replace

import numpy as np

from .calls import Array

# A larger array repeats this many values, which is far quicker to draw.
_POOL_SIZE = 1_000_003
_SMALL_INTEGER = 16


def strides_unless_contiguous(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...] | None:
    steps = zip(shape, strides, contiguous_strides(shape), strict=True)
    return None if 0 in shape or all(size == 1 or own == plain for size, own, plain in steps) else strides


def contiguous_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))


def with_value_facts(array: Array, values: np.ndarray) -> Array:
    """No value of the user's is kept, only bounds that are rounded inwards."""
    if values.size == 0 or values.dtype.kind == "c":
        return array
    if values.dtype.kind == "b":
        return replace(array, share_true=round(float(values.mean()), 1))
    is_sorted = (
        values.ndim == 1 and values.size > 2 and bool((values[1:] >= values[:-1]).all() and values[-1] > values[0])
    )
    if values.dtype.kind == "f":
        return replace(array, is_positive=bool(values.min() >= 0), is_sorted=is_sorted)
    # A negative index is valid only sometimes, as with a label of -100 that is to be ignored.
    low, high = min(max(int(values.min()), 0), 1), max(int(values.max()), 0)
    if high > _SMALL_INTEGER:
        high = 2 ** ((high + 1).bit_length() - 1) - 1
    return replace(array, within=(low, high), is_sorted=is_sorted)


def draw_storage(array: Array, seed: int) -> tuple[np.ndarray, tuple[int, ...], int]:
    """Flat values, with the strides and the offset that make them the array. bfloat16 is drawn as float32."""
    strides = array.strides or contiguous_strides(array.shape)
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, strides, strict=True)]
    size = 0 if 0 in array.shape else 1 + sum(map(abs, reaches))
    rng, count = np.random.default_rng(seed), min(size, _POOL_SIZE)
    dtype = np.dtype("float32" if array.dtype == "bfloat16" else array.dtype)
    if dtype.kind == "b":
        pool = rng.random(count) < (0.5 if array.share_true is None else array.share_true)
    elif dtype.kind in "iu":
        low, high = array.within or (0, 0)
        pool = rng.integers(low, high, count, dtype, endpoint=True)
    elif array.is_positive:
        pool = 0.1 + 0.8 * rng.random(count, np.float32)
    else:
        pool = rng.standard_normal(count, np.float32)
    values = np.resize(pool.astype(dtype), size)
    if array.is_sorted:
        values.sort()
        # Offsets into another array must start at its beginning.
        values[0] = array.within[0] if array.within else values[0]
    return values, strides, -sum(min(reach, 0) for reach in reaches)
