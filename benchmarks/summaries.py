"""Statistics, and reductions that skip NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._harness import Input, Operator, derived, distinct, drawn, integers, normal, shape_rules, staged, uniform
from ._harness.variant_rules import FLOATS, GENERAL, REDUCTION, ROW_WISE
from ._sizes import MATRIX, WIDE_MODEL, wide

_VECTORS = GENERAL.but(shapes=shape_rules.lengths, dtypes=["float64"])


def _with_gaps(shape: tuple[int, ...]) -> Input:
    """A tenth of the values are NaN, in diagonal stripes, so that every row and column has numbers too."""
    return drawn(shape, lambda rng: np.where(sum(np.indices(shape)) % 10 == 9, np.nan, rng.random(shape)))


def _mean(x: np.ndarray, axis: int) -> np.ndarray:
    return np.where(x == x, x, 0).sum(axis) / (x == x).sum(axis)


class _SkippingNan(Operator):
    cases = [wide(MATRIX, axis=1)]
    inputs = lambda shape: {"x": _with_gaps(shape)}
    differentiable = False
    variants = REDUCTION.but(dtypes=["bfloat16", "float64"], layouts=["strided", "transposed"]).without("262144x1")


class Nanmean(_SkippingNan):
    reference = _mean
    torch = xp = lambda api, x, axis: api.nanmean(x, axis)
    variants = _SkippingNan.variants.but(spellings=())


class Nanvar(Nanmean):
    reference = lambda x, axis: _mean(x * x, axis) - _mean(x, axis) ** 2
    torch = None
    xp = lambda xp, x, axis: xp.nanvar(x, axis)


class Nanmax(_SkippingNan):
    reference = lambda x, axis: np.where(x == x, x, -1).max(axis)
    xp = lambda xp, x, axis: xp.nanmax(x, axis)


class Nanmin(_SkippingNan):
    reference = lambda x, axis: np.where(x == x, x, 2).min(axis)
    xp = lambda xp, x, axis: xp.nanmin(x, axis)


class Nanargmax(_SkippingNan):
    reference = lambda x, axis: np.where(x == x, x, -1).argmax(axis)
    xp = lambda xp, x, axis: xp.nanargmax(x, axis)
    variants = Nanmean.variants


class Nancumsum(_SkippingNan):
    reference = lambda x, axis: np.where(x == x, x, 0).cumsum(axis)
    xp = lambda xp, x, axis: xp.nancumsum(x, axis)


def _quantiles(x: np.ndarray, share: float) -> np.ndarray:
    ordered = [np.sort(row[row == row]) for row in x]
    return np.array([np.interp(share * (len(row) - 1), np.arange(len(row)), row) for row in ordered])


class Nanmedian(_SkippingNan):
    cases = [wide((64, 1000))]
    reference = lambda x: _quantiles(x, 0.5)
    xp = lambda xp, x: xp.nanmedian(x, 1)
    variants = GENERAL.but(shapes=[(2, 5), (1, 100_000), (2000, 8)], dtypes=["float64"])


class Nanquantile(Nanmedian):
    output_dtypes = {"numpy": ["float32", "float64"]}
    reference = lambda x: _quantiles(x, 0.25)
    torch = numpy = lambda api, x: api.nanquantile(x, 0.25, 1)
    xp = None


class _OfRows(Operator):
    cases = [WIDE_MODEL]
    variants = ROW_WISE


class PeakToPeak(_OfRows):
    reference = lambda x: x.max(1) - x.min(1)
    xp = lambda xp, x: xp.ptp(x, 1)


class Aminmax(_OfRows):
    differentiable = False
    reference = lambda x: (x.min(1), x.max(1))
    torch = lambda torch, x: torch.aminmax(x, dim=1)


class VarianceAndMean(_OfRows):
    reference = lambda x: (x.var(1), x.mean(1))
    torch = lambda torch, x: torch.var_mean(x, 1, unbiased=False)


class WeightedAverage(_OfRows):
    inputs = lambda shape: {"x": normal(shape), "weights": uniform(shape[1:], 0.1, 0.2)}
    reference = lambda x, weights: x @ weights / weights.sum()
    xp = lambda xp, x, weights: xp.average(x, 1, weights)


class Logcumsumexp(_OfRows):
    cases = [wide((64, 1024))]
    reference = lambda x: np.log(np.exp(x).cumsum(1))
    torch = lambda torch, x: torch.logcumsumexp(x, 1)
    variants = ROW_WISE.without("bfloat16 backward", "float16 backward")


class Cummin(_OfRows):
    inputs = lambda shape: {"x": distinct(shape, leading_axes=1)}
    reference = lambda x: np.minimum.accumulate(x, 1)
    torch = lambda torch, x: torch.cummin(x, 1)[0]


class Mode(_OfRows):
    cases = [wide((64, 1024))]
    inputs = lambda shape: {"x": integers(shape, 0, 16)}
    differentiable = False
    # Any of the most common values is right.
    checked_through = lambda outputs, x: (x == outputs[:, None]).sum(1)
    reference = lambda x: np.max([(x == value).sum(1) for value in range(16)], axis=0)
    torch = lambda torch, x: torch.mode(x, 1)[0]


class Gradient(_OfRows):
    reference = lambda x: np.hstack([x[:, 1:2] - x[:, :1], (x[:, 2:] - x[:, :-2]) / 2, x[:, -1:] - x[:, -2:-1]])
    torch = lambda torch, x: torch.gradient(x, dim=1)[0]
    xp = lambda xp, x: xp.gradient(x, axis=1)


def _trapezoid(xp: Any, x: Any) -> Callable[[], Any]:
    """NumPy 2 renamed the function."""
    function = getattr(xp, "trapezoid" if hasattr(xp, "trapezoid") else "trapz")
    return lambda: function(x)


class Trapezoid(_OfRows):
    reference = lambda x: x.sum(1) - (x[:, 0] + x[:, -1]) / 2
    torch = "trapezoid"
    xp = staged(_trapezoid)


class Unwrap(_OfRows):
    """Each step is near 0 or near a whole turn, and so far from the half turn at which the result jumps."""

    inputs = lambda shape: {
        "x": drawn(
            shape,
            lambda rng: rng.random(shape) + 2 * np.pi * rng.integers(0, 2, shape) * np.arange(shape[1]).clip(0, 1),
        )
    }
    reference = lambda x: np.where(x > 3, x - 2 * np.pi, x)
    xp = "unwrap"
    variants = GENERAL.but(dtypes=["float64"])


class Covariance(Operator):
    cases = [wide((64, 2048))]
    output_dtypes = {name: ["float64"] for name in ("numpy", "cupy")}
    reference = lambda x: (centred := x - x.mean(1, keepdims=True)) @ centred.T / (x.shape[1] - 1)
    torch = xp = "cov"
    variants = GENERAL.but(shapes=[(2, 10), (3, 100_000), (512, 32)], dtypes=["float64"])


class Correlation(Covariance):
    reference = lambda x: (z := (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)) @ z.T / x.shape[1]
    torch = xp = "corrcoef"


class Histogram2D(Operator):
    cases = [wide((100_000,))]
    inputs = lambda shape: {name: drawn(shape, lambda rng: rng.integers(0, 16, shape) + 0.5) for name in "xy"}
    output_dtypes = ["float64"]
    reference = lambda x, y: np.bincount(16 * x.astype(int) + y.astype(int), minlength=256).reshape(16, 16)
    xp = lambda xp, x, y: xp.histogram2d(x, y, 16, [(0, 16), (0, 16)])[0]
    variants = _VECTORS


class Digitize(Operator):
    cases = [wide((100_000,))]
    inputs = lambda shape: {"x": uniform(shape, 0, 63.9), "edges": derived((64,), lambda: np.arange(64))}
    differentiable = False
    aliases = ["bucketize"]
    reference = lambda x: x.astype(int) + 1
    torch = lambda torch, x, edges: torch.bucketize(x, edges, right=True)
    xp = "digitize"
    variants = _VECTORS.but(values=["sorted"])


class ReduceAt(Operator):
    cases = [wide((262144,), length=length) for length in (2, 512)]
    inputs = lambda shape, length: {
        "x": normal(shape),
        "starts": derived((shape[0] // length,), lambda: np.arange(0, shape[0], length), "index"),
    }
    reference = lambda x, length: x.reshape(-1, length).sum(1)
    numpy = lambda numpy, x, starts: numpy.add.reduceat(x, starts)
    variants = _VECTORS.but(shapes=[(8,)])


class Correlate(Operator):
    cases = [wide((16_000,), length=length) for length in (64, 3, 2000)]
    inputs = lambda shape, length: {"x": normal(shape), "W": normal((length,))}
    reference = lambda x, W: np.lib.stride_tricks.sliding_window_view(x, len(W)) @ W
    xp = "correlate"
    variants = _VECTORS.but(shapes=[(64,), (256_000,)])


class Polyfit(Operator):
    cases = [wide((10_000,), dtype="float64")]
    inputs = lambda shape: {"x": uniform(shape, -1, 1), "y": normal(shape)}
    reference = lambda x, y: np.linalg.pinv(x[:, None] ** [3, 2, 1, 0]) @ y
    xp = lambda xp, x, y: xp.polyfit(x, y, 3)
    variants = _VECTORS


class Allclose(Operator):
    """The arrays differ in their last element at most, so every element has to be looked at."""

    cases = [wide(MATRIX, differences=count) for count in (0, 1)]
    inputs = lambda shape, differences: {
        "x": normal(shape),
        "y": derived(shape, lambda x: x.ravel() + (np.arange(x.size) >= x.size - differences)),
    }
    reference = lambda x, y: (x == y).all()
    xp = "allclose"
    variants = ROW_WISE.but(dtypes=FLOATS)


class ArrayEqual(Allclose):
    xp = "array_equal"
