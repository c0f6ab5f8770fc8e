"""Seeded random numbers. Cases share the start of a normal stream, so a process draws it only once."""

import zlib
from collections.abc import Iterator
from itertools import count

import numpy as np

# Limits in values: for one stream that is kept, and for all of them together.
_LONGEST_KEPT = 1 << 21
_MOST_KEPT = 1 << 24

_kept: dict[str, tuple[np.random.Generator, np.ndarray]] = {}


def generator(name: str) -> np.random.Generator:
    """A random generator seeded by `name`, so that adding an input does not change the others."""
    return np.random.default_rng(zlib.crc32(name.encode()))


def standard_normals(name: str, size: int) -> np.ndarray:
    """The first float32 normal values of `generator(name)`. The result must not be written to."""
    if size > _LONGEST_KEPT:
        return generator(name).standard_normal(size, np.float32)
    if sum(len(values) for _, values in _kept.values()) > _MOST_KEPT:
        _kept.clear()
    rng, values = _kept.get(name) or (generator(name), np.empty(0, np.float32))
    if len(values) < size:
        values = np.concatenate([values, rng.standard_normal(size - len(values), np.float32)])
        values.flags.writeable = False
        _kept[name] = rng, values
    return values[:size]


def normal_chunks(name: str, size: int) -> Iterator[np.ndarray]:
    """The same stream, `size` values at a time."""
    rng = generator(name) if 2 * size > _LONGEST_KEPT else None
    for number in count():
        yield (
            rng.standard_normal(size, np.float32)
            if rng
            else standard_normals(name, (number + 1) * size)[number * size :]
        )
