"""Reductions and scans. Axis 0 is strided in memory, and axis 1 is contiguous."""

import numpy as np

from ._harness import Case, Operator, distinct, drawn, indexes, mask, numbers, shape_rules, uniform
from ._harness.variant_rules import ANY_TYPE, GENERAL, INTEGERS, NUMBERS, REALS, REDUCTION, ROW_WISE
from ._sizes import MATRIX

_ROWS = Case(MATRIX, axis=1)
_BOTH_AXES = [_ROWS, Case(MATRIX, axis=0)]
# The spread of equal values is zero, which has no relative error.
_SPREAD = REDUCTION.without("262144x1")


class _Reduction(Operator):
    cases = [_ROWS]
    inputs = lambda shape, dtype: {"x": numbers(shape, dtype)}
    variants = REDUCTION
    large_case = True


class _Selecting(_Reduction):
    """A reduction that picks one element, on inputs without ties."""

    inputs = lambda shape: {"x": distinct(shape, leading_axes=0)}
    variants = REDUCTION.but(dtypes=REALS, values=["sorted", "reversed"])


class _Multiplying(_Reduction):
    # Short rows, because Chainer's gradient of a product multiplies all other elements for each element.
    cases = [Case((1024, 16), axis=1)]
    inputs = lambda shape: {"x": uniform(shape, 0.8, 1.25)}
    variants = GENERAL.but(spellings=["method"])


class _Logical(_Reduction):
    differentiable = False
    inputs = lambda shape, share: {"x": mask(shape, share)}


class Sum(_Reduction):
    cases = [
        *_BOTH_AXES,
        Case((4, 4), axis=1),
        Case((65536, 4), axis=1),
        Case(MATRIX, axis=1, layout="strided"),
        Case(MATRIX, axis=1, dtype="float16"),
        Case(MATRIX, axis=1, dtype="int32", only=("torch", "numpy", "cupy")),
    ]
    reference = lambda x, axis: np.moveaxis(x, axis, -1) @ np.ones(x.shape[axis], np.int64)
    torch = chainer = xp = lambda api, x, axis: api.sum(x, axis)
    variants = REDUCTION.but(dtypes=ANY_TYPE, values=["nan", "subnormal"]).also("compile")


class Nansum(_Reduction):
    inputs = lambda shape: {"x": drawn(shape, lambda rng: np.where(rng.random(shape) < 0.1, np.nan, rng.random(shape)))}
    reference = lambda x, axis: np.where(x == x, x, 0).sum(axis)
    torch = xp = lambda api, x, axis: api.nansum(x, axis)
    variants = REDUCTION.but(spellings=())


class Mean(_Reduction):
    reference = lambda x, axis: x.sum(axis) / x.shape[axis]
    torch = xp = lambda api, x, axis: api.mean(x, axis)
    chainer = lambda F, x, axis: F.average(x, axis)
    variants = REDUCTION.but(dtypes=NUMBERS).without(*(f"torch {dtype}" for dtype in INTEGERS))


class Variance(_Reduction):
    cases = _BOTH_AXES
    reference = lambda x, axis: (x * x).mean(axis) - x.mean(axis) ** 2
    torch = lambda torch, x, axis: torch.var(x, axis, unbiased=False)
    xp = lambda xp, x, axis: xp.var(x, axis)
    # Over a long axis, the reference's own rounding spoils its finite difference.
    variants = _SPREAD.also("compile").without("65536x4 axis=0 backward")


class StandardDeviation(_Reduction):
    reference = lambda x, axis: np.sqrt((x * x).mean(axis) - x.mean(axis) ** 2)
    torch = lambda torch, x, axis: torch.std(x, axis, unbiased=False)
    xp = lambda xp, x, axis: xp.std(x, axis)
    variants = _SPREAD


class VectorNorm(_Reduction):
    reference = lambda x, axis: np.sqrt((x * x).sum(axis))
    torch = xp = lambda api, x, axis: api.linalg.norm(x, None, axis)


class SquaredNorm(_Reduction):
    reference = lambda x: (x * x).sum(1)
    chainer = "batch_l2_norm_squared"
    variants = ROW_WISE


class Logsumexp(_Reduction):
    reference = lambda x, axis: np.log(np.exp(x).sum(axis))
    torch = chainer = lambda api, x, axis: api.logsumexp(x, axis)


class Prod(_Multiplying):
    reference = lambda x, axis: np.exp(np.log(x).sum(axis))
    torch = chainer = xp = lambda api, x, axis: api.prod(x, axis)


class Max(_Selecting):
    cases = _BOTH_AXES
    reference = lambda x, axis: np.sort(x, axis).take(-1, axis)
    torch = lambda torch, x, axis: torch.amax(x, axis)
    chainer = xp = lambda api, x, axis: api.max(x, axis)


class Min(_Selecting):
    reference = lambda x, axis: np.sort(x, axis).take(0, axis)
    torch = lambda torch, x, axis: torch.amin(x, axis)
    chainer = xp = lambda api, x, axis: api.min(x, axis)


def _first_place_of(value: np.ndarray, x: np.ndarray, axis: int) -> np.ndarray:
    """Narrow types have ties, of which every framework returns the first."""
    return ((x == value).cumsum(axis) == 0).sum(axis)


class Argmax(_Selecting):
    cases = _BOTH_AXES
    differentiable = False
    reference = lambda x, axis: _first_place_of(np.sort(x, axis).take([-1], axis), x, axis)
    torch = chainer = xp = lambda api, x, axis: api.argmax(x, axis)


class Argmin(_Selecting):
    differentiable = False
    reference = lambda x, axis: _first_place_of(np.sort(x, axis).take([0], axis), x, axis)
    torch = chainer = xp = lambda api, x, axis: api.argmin(x, axis)


class Any(_Logical):
    cases = [Case(MATRIX, axis=1, share=0.001)]
    reference = lambda x, axis: x.sum(axis) > 0
    torch = xp = lambda api, x, axis: api.any(x, axis)


class All(_Logical):
    cases = [Case(MATRIX, axis=1, share=0.999)]
    reference = lambda x, axis: x.sum(axis) == x.shape[axis]
    torch = xp = lambda api, x, axis: api.all(x, axis)


class CountNonzero(_Logical):
    cases = [Case(MATRIX, axis=1, share=0.5)]
    reference = lambda x, axis: x.sum(axis)
    torch = xp = lambda api, x, axis: api.count_nonzero(x, axis)
    variants = REDUCTION.without("out")


class Bincount(Operator):
    differentiable = False
    cases = [Case((100_000,), bins=1000)]
    inputs = lambda shape, bins: {"x": indexes(shape, bins)}
    reference = lambda x, bins: np.diff(np.searchsorted(np.sort(x), np.arange(bins + 1)))
    torch = xp = lambda api, x, bins: api.bincount(x, minlength=bins)
    variants = GENERAL.but(shapes=shape_rules.lengths)


class Histogram(Operator):
    cases = [Case((100_000,), bins=64)]
    differentiable = False
    inputs = lambda shape, bins: {"x": drawn(shape, lambda rng: rng.integers(0, bins, shape) + 0.5)}
    output_dtypes = {"torch": ["float32"]}
    reference = lambda x, bins: np.bincount(x.astype(int), minlength=bins)
    torch = lambda torch, x, bins: torch.histc(x, bins, 0, bins)
    xp = lambda xp, x, bins: xp.histogram(x, bins, (0, bins))[0]
    variants = GENERAL.but(shapes=shape_rules.lengths, dtypes=["float64"], values=["sorted"])


class Cumsum(_Reduction):
    cases = _BOTH_AXES
    reference = lambda x, axis: np.add.accumulate(x, axis)
    torch = chainer = xp = lambda api, x, axis: api.cumsum(x, axis)
    variants = REDUCTION.but(dtypes=["float64", "bfloat16", "int32", "int64", "bool"])


class Cumprod(_Multiplying):
    reference = lambda x, axis: np.exp(np.log(x).cumsum(axis))
    torch = chainer = xp = lambda api, x, axis: api.cumprod(x, axis)


class Cummax(_Selecting):
    aliases = []
    reference = lambda x, axis: -np.minimum.accumulate(-x, axis)
    torch = lambda torch, x, axis: torch.cummax(x, axis)[0]
    numpy = lambda numpy, x, axis: numpy.maximum.accumulate(x, axis)
    variants = _Selecting.variants.without("out")


class Diff(_Reduction):
    reference = lambda x: x[:, 1:] - x[:, :-1]
    torch = xp = "diff"
    variants = ROW_WISE.but(dtypes=NUMBERS, sums=False)
