"""Describes and makes the arrays of NumPy and CuPy, which Chainer uses too."""

import importlib
from typing import Any

import numpy as np
from numpy.ma import MaskedArray

from .._work.arrays import is_array, is_cupy_array, on_host
from .calls import Array, CannotReplay, Named
from .values import draw_storage, strides_unless_contiguous, with_value_facts


def describe_ndarray(with_values: bool, value: Any) -> Any:
    if isinstance(value, np.dtype) or (isinstance(value, type) and np.dtype(value).kind in "biufc"):
        return Named(np.dtype(value).name)
    if isinstance(value, np.generic):
        return value.item()
    if not is_array(value):
        return value
    if value.dtype.kind not in "biufc" or isinstance(value, MaskedArray | np.matrix):
        raise CannotReplay("it takes an array of another kind than plain numbers")
    strides = strides_unless_contiguous(value.shape, tuple(step // value.itemsize for step in value.strides))
    device = "cuda" if is_cupy_array(value) else "cpu"
    array = Array(tuple(value.shape), value.dtype.name, strides=strides, device=device)
    return with_value_facts(array, np.asarray(on_host(value)[0])) if with_values else array


class ArrayMaker:
    """Turns descriptions into values, and remembers them to see what a call has written to."""

    def __init__(self) -> None:
        self._storages: list[tuple[Any, np.ndarray]] = []

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Named):
            return float(value.name) if value.name in ("inf", "-inf", "nan") else np.dtype(value.name)
        if not isinstance(value, Array):
            return value
        xp: Any = np if value.device == "cpu" else importlib.import_module("cupy")
        values, strides, offset = draw_storage(value, seed=len(self._storages))
        storage = xp.array(values)
        self._storages.append((storage, values))
        if value.strides is None:
            return storage.reshape(value.shape)
        return xp.lib.stride_tricks.as_strided(
            storage[offset:], value.shape, [one * values.itemsize for one in strides]
        )

    def restorer(self) -> Any:
        """A function that puts back what has changed since the arrays were made, or None if nothing has."""
        changed = [(one, values) for one, values in self._storages if not np.array_equal(on_host(one)[0], values)]

        def restore() -> None:
            for storage, values in changed:
                np.copyto(storage, values) if isinstance(storage, np.ndarray) else storage.set(values)

        return restore if changed else None
