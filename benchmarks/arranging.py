"""Functions that pick, place or rearrange elements."""

from typing import Any

import numpy as np

from ._harness import Operator, drawn, indexes, integers, mask, normal, shape_rules
from ._harness.variant_rules import COPYING, GENERAL
from ._sizes import IMAGES, WIDE_MODEL, wide

_TYPES = COPYING.but(dtypes=["bfloat16", "float64", "uint8", "int64"])
_VECTORS = _TYPES.but(shapes=shape_rules.lengths)
_FLOATS = GENERAL.but(shapes=shape_rules.rows, dtypes=["bfloat16", "float64"])


class _OfMatrix(Operator):
    cases = [WIDE_MODEL]
    variants = _TYPES.but(shapes=shape_rules.rows)


class _OfVector(Operator):
    cases = [wide((100_000,))]
    variants = _VECTORS


def _zeros_at_both_ends(rng: np.random.Generator, size: int, zeros: int) -> np.ndarray:
    kept = rng.integers(1, 100, size - 2 * (zeros := min(zeros, size // 3)))
    return np.pad(kept, zeros)


class TrimZeros(_OfVector):
    cases = [wide((100_000,), zeros=zeros) for zeros in (2, 10_000)]
    inputs = lambda shape, zeros: {"x": drawn(shape, lambda rng: _zeros_at_both_ends(rng, shape[0], zeros))}
    reference = lambda x: x[x != 0]
    xp = "trim_zeros"


class _AtPlaces(_OfVector):
    inputs = lambda shape: {
        "x": normal(shape),
        "places": drawn((shape[0] // 4,), lambda rng: rng.permutation(shape[0])[: shape[0] // 4], "index"),
    }


class Delete(_AtPlaces):
    reference = lambda x, places: x[np.bincount(places, minlength=len(x)) == 0]
    xp = "delete"


class Insert(_AtPlaces):
    reference = lambda x, places: np.append(0 * x[places], x)[np.argsort(np.append(places - 0.5, np.arange(len(x))))]
    numpy = lambda numpy, x, places: numpy.insert(x, places, 0)


class IndexFill(_AtPlaces):
    reference = lambda x, places: x * (np.bincount(places, minlength=len(x)) == 0)
    torch = lambda torch, x, places: torch.index_fill(x, 0, places, 0)


class Compress(_OfMatrix):
    inputs = lambda shape: {"chosen": mask(shape[1:], 0.5), "x": normal(shape)}
    reference = lambda chosen, x: x[:, chosen]
    xp = lambda xp, chosen, x: xp.compress(chosen, x, 1)


class Choose(_OfMatrix):
    cases = [wide((64, 1024))]
    inputs = lambda shape: {"choices": indexes(shape, 4), "x": normal((4, *shape))}
    reference = lambda choices, x: np.take_along_axis(x, choices[None], 0)[0]
    xp = "choose"


class Select(_OfMatrix):
    inputs = lambda shape: {
        "first": mask(shape, 0.3),
        "second": mask(shape, 0.5),
        "x": normal(shape),
        "y": normal(shape),
    }
    reference = lambda first, second, x, y: first * x + (second & ~first) * y
    xp = lambda xp, first, second, x, y: xp.select([first, second], [x, y])
    variants = _FLOATS


class IndexByTwoArrays(_OfMatrix):
    inputs = lambda shape: {"x": normal(shape), "rows": indexes(shape, shape[0]), "columns": indexes(shape, shape[1])}
    reference = lambda x, rows, columns: x.ravel().take(rows * x.shape[1] + columns)
    torch = xp = lambda api, x, rows, columns: x[rows, columns]


class AssignByMask(_OfMatrix):
    inputs = lambda shape: {"x": normal(shape), "chosen": mask(shape, 0.5)}
    in_place = ["x"]
    reference = lambda x, chosen: x * ~chosen
    torch = xp = lambda api, x, chosen: x.__setitem__(chosen, 0)


class AssignToSlice(_OfMatrix):
    inputs = lambda shape: {"x": normal(shape), "y": normal((shape[0], shape[1] - 1))}
    in_place = ["x"]
    reference = lambda x, y: np.hstack([x[:, :1], y])
    torch = xp = lambda api, x, y: x.__setitem__((slice(None), slice(1, None)), y)


class Putmask(_OfMatrix):
    inputs = lambda shape: {"x": normal(shape), "chosen": mask(shape, 0.5), "y": normal(shape)}
    in_place = ["x"]
    reference = lambda x, chosen, y: np.where(chosen, y, x)
    xp = "putmask"


def _masked_scatter(x: np.ndarray, chosen: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.where(chosen, y.ravel()[chosen.cumsum() - 1].reshape(x.shape), x)


class MaskedScatter(_OfMatrix):
    inputs = Putmask.inputs
    reference = _masked_scatter
    torch = "masked_scatter"


class _OfRows(_OfMatrix):
    """Each row of `y` goes to the row of `x` that `rows` names."""

    inputs = lambda shape: {
        "x": normal(shape),
        "rows": drawn(shape[:1], lambda rng: rng.permutation(shape[0]), "index"),
        "y": normal(shape),
    }
    variants = _FLOATS


class IndexAdd(_OfRows):
    reference = lambda x, rows, y: x + y[np.argsort(rows)]
    torch = lambda torch, x, rows, y: torch.index_add(x, 0, rows, y)


class IndexCopy(_OfRows):
    reference = lambda x, rows, y: y[np.argsort(rows)]
    torch = lambda torch, x, rows, y: torch.index_copy(x, 0, rows, y)


class ScatterReduce(_OfRows):
    """The index is expanded, as in a graph network, for which PyTorch has a kernel of its own."""

    reference = lambda x, rows, y: (x + y[np.argsort(rows)]) / 2
    torch = lambda torch, x, rows, y: torch.scatter_reduce(x, 0, rows[:, None].expand_as(y), y, "mean")


class PutAlongAxis(_OfMatrix):
    inputs = lambda shape: {"x": normal(shape), "columns": indexes((shape[0], 1), shape[1])}
    in_place = ["x"]
    reference = lambda x, columns: x * (columns != np.arange(x.shape[1]))
    numpy = lambda numpy, x, columns: numpy.put_along_axis(x, columns, 0, 1)


class Argwhere(_OfMatrix):
    inputs = lambda shape: {"x": integers(shape, 0, 2)}
    differentiable = False
    reference = lambda x: np.stack(np.divmod(np.flatnonzero(x), x.shape[1]), 1)
    torch = xp = "argwhere"


class RavelMultiIndex(_OfVector):
    inputs = lambda shape: {"x": indexes((2, *shape), 100)}
    reference = lambda x: 100 * x[0] + x[1]
    xp = lambda xp, x: xp.ravel_multi_index(x, (100, 100))


class UnravelIndex(_OfVector):
    inputs = lambda shape: {"x": indexes(shape, 10_000)}
    reference = lambda x: (x // 100, x % 100)
    xp = lambda xp, x: xp.unravel_index(x, (100, 100))


class Packbits(_OfVector):
    cases = [wide((262144,), dtype="bool")]
    inputs = lambda shape: {"x": mask(shape, 0.5)}
    reference = lambda x: np.pad(x, (0, -len(x) % 8)).reshape(-1, 8) @ 2 ** np.arange(7, -1, -1)
    xp = "packbits"


class Unpackbits(_OfVector):
    cases = [wide((32768,), dtype="uint8")]
    inputs = lambda shape: {"x": integers(shape, 0, 256)}
    reference = lambda x: (x[:, None] >> np.arange(7, -1, -1) & 1).ravel()
    xp = "unpackbits"
    variants = _VECTORS.but(dtypes=())


class SymmetricDifference(_OfVector):
    cases = [wide((20_000,), dtype="int64")]
    inputs = lambda shape: {name: integers(shape, 0, 2 * shape[0]) for name in "xy"}
    reference = lambda x, y: np.array(sorted(set(x.tolist()) ^ set(y.tolist())), x.dtype)
    xp = "setxor1d"


class UniqueConsecutive(_OfVector):
    inputs = lambda shape: {"x": integers(shape, 0, 3)}
    differentiable = False
    reference = lambda x: x[np.append(True, x[1:] != x[:-1])]
    torch = "unique_consecutive"


class Argpartition(_OfVector):
    checked_through = lambda outputs, x: np.sort(x[outputs[:5]])
    reference = lambda x: np.sort(x)[:5]
    xp = lambda xp, x: xp.argpartition(x, 5)
    variants = _VECTORS.but(values=["sorted", "reversed", "few_distinct"])


class Block(_OfMatrix):
    cases = [wide((128, 512))]
    inputs = lambda shape: {"x": normal(shape), "y": normal(shape)}
    reference = lambda x, y: np.vstack([np.hstack([x, y]), np.hstack([y, x])])
    numpy = lambda numpy, x, y: numpy.block([[x, y], [y, x]])


class BlockDiagonal(Block):
    reference = lambda x, y: np.block([[x, 0 * x], [0 * y, y]])
    torch = "block_diag"
    numpy = None
    variants = _FLOATS


class Triu(_OfMatrix):
    reference = lambda x: x * (np.arange(len(x))[:, None] <= np.arange(x.shape[1]))
    torch = xp = "triu"


class Rot90(_OfMatrix):
    reference = lambda x: x.T[::-1]
    torch = xp = "rot90"


class Resize(_OfMatrix):
    cases = [wide((64, 1024))]
    reference = lambda x: np.vstack([x, x, x])
    xp = lambda xp, x: xp.resize(x, (3 * len(x), x.shape[1]))


class Fftshift(_OfMatrix):
    reference = lambda x: np.roll(x, (len(x) // 2, x.shape[1] // 2), (0, 1))
    torch = xp = "fft.fftshift"


class Unbind(_OfMatrix):
    cases = [wide((64, 256))]
    differentiable = False
    reference = lambda x: list(x)
    torch = "unbind"
    chainer = "separate"
    variants = _TYPES.but(shapes=[(2, 2)])


class ApplyAlongAxis(_OfMatrix):
    reference = lambda x: x[:, 0]
    xp = lambda xp, x: xp.apply_along_axis(lambda row: row[0], 1, x)
    variants = _TYPES.but(shapes=[(2, 2), (4096, 4)])


class Meshgrid(_OfVector):
    cases = [wide((512,))]
    inputs = lambda shape: {"x": normal(shape), "y": normal(shape)}
    reference = lambda x, y: (np.tile(x, (len(y), 1)), np.tile(y, (len(x), 1)).T)
    xp = "meshgrid"
    variants = _TYPES.but(shapes=[(3,)])


class Diag(Meshgrid):
    inputs = lambda shape: {"x": normal(shape)}
    reference = lambda x: np.eye(len(x), dtype=x.dtype) * x
    torch = xp = "diag"


class Vander(_OfVector):
    cases = [wide((32768,), dtype="float64")]
    reference = lambda x: x[:, None] ** np.arange(7, -1, -1)
    xp = lambda xp, x: xp.vander(x, 8)
    variants = _VECTORS.but(dtypes=())


def _channels(x: np.ndarray, *split: int, order: tuple[int, ...]) -> Any:
    return x.reshape(len(x), *split).transpose(order)


class PixelUnshuffle(Operator):
    cases = [wide(IMAGES)]
    reference = lambda x: _channels(x, x.shape[1], 14, 2, 14, 2, order=(0, 1, 3, 5, 2, 4)).reshape(len(x), -1, 14, 14)
    torch = lambda torch, x: torch.nn.functional.pixel_unshuffle(x, 2)
    variants = _TYPES


class ChannelShuffle(PixelUnshuffle):
    differentiable = False
    reference = lambda x: _channels(x, 4, -1, 28, 28, order=(0, 2, 1, 3, 4)).reshape(x.shape)
    torch = lambda torch, x: torch.nn.functional.channel_shuffle(x, 4)
