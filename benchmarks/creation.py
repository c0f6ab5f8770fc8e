"""Making arrays, and converting them to and from Python's own types."""

import io
from typing import Any

import numpy as np

from ._harness import Operator, staged
from ._harness.variant_rules import NO_VARIANTS
from ._sizes import wide


class _Creation(Operator):
    """`x` only gives the type and the device. Its values are not read."""

    cases = [wide((512, 512))]
    differentiable = False
    # The large one is past the 32 MiB from which the allocator maps new pages for each array.
    variants = NO_VARIANTS.but(shapes=[(2, 2), (3072, 3072)], dtypes=["float64", "int64"], sums=False)


class Zeros(_Creation):
    reference = lambda x: 0 * x
    torch = lambda torch, x, shape: torch.zeros(shape, dtype=x.dtype, device=x.device)
    xp = lambda xp, x, shape: xp.zeros(shape, x.dtype)


class Eye(_Creation):
    reference = lambda x: np.diag(np.ones(len(x), x.dtype))
    torch = lambda torch, x: torch.eye(len(x), dtype=x.dtype, device=x.device)
    xp = lambda xp, x: xp.eye(len(x), dtype=x.dtype)


class Arange(_Creation):
    reference = lambda x: np.ones(x.size, x.dtype).cumsum() - 1
    torch = lambda torch, x: torch.arange(x.numel(), dtype=x.dtype, device=x.device)
    xp = lambda xp, x: xp.arange(x.size, dtype=x.dtype)


class Linspace(_Creation):
    reference = lambda x: np.arange(x.size) / (x.size - 1)
    torch = lambda torch, x: torch.linspace(0, 1, x.numel(), dtype=x.dtype, device=x.device)
    xp = lambda xp, x: xp.linspace(0, 1, x.size, dtype=x.dtype)
    variants = _Creation.variants.but(dtypes=["float64"])


class TriangleIndices(_Creation):
    reference = lambda x: np.nonzero(np.arange(len(x))[:, None] >= np.arange(len(x)))
    torch = lambda torch, x: tuple(torch.tril_indices(len(x), len(x), device=x.device))
    xp = lambda xp, x: xp.tril_indices(len(x))
    variants = _Creation.variants.but(dtypes=())


class _Conversion(Operator):
    cases = [wide((100, 100))]
    differentiable = False
    reference = lambda x: x
    variants = _Creation.variants.but(shapes=[(1, 3), (10_000, 2)])


def _from_list(make: Any, x: Any, **keywords: Any) -> Any:
    rows = x.tolist()
    return lambda: make(rows, dtype=x.dtype, **keywords)


class FromList(_Conversion):
    aliases = ["array", "tensor"]
    torch = staged(lambda torch, x: _from_list(torch.tensor, x, device=x.device))
    xp = staged(lambda xp, x: _from_list(xp.array, x))


def _save_and_load(save: Any, load: Any) -> Any:
    stream = io.BytesIO()
    save(stream)
    stream.seek(0)
    return load(stream)


class SaveAndLoad(_Conversion):
    torch = lambda torch, x: _save_and_load(lambda stream: torch.save(x, stream), torch.load)
    numpy = lambda numpy, x: _save_and_load(lambda stream: numpy.save(stream, x), numpy.load)


def _load_text(numpy: Any, x: np.ndarray) -> Any:
    lines = [" ".join(map(repr, row)) for row in x.tolist()]
    return lambda: numpy.loadtxt(lines, x.dtype, ndmin=2)


class Loadtxt(_Conversion):
    numpy = staged(_load_text)
