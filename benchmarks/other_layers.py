"""Losses, pooling and resizing that models use less often, and deformable convolution."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._frameworks.torch import companion
from ._harness import Operator, Product, distinct, drawn, indexes, normal, staged, uniform
from ._harness.variant_rules import GENERAL, IMAGE, POOLING, ROW_WISE
from ._references.layers import linear_weights
from ._references.probability import log_softmax
from ._references.windows import average_pool, max_pool
from ._sizes import WIDE_MODEL, wide


class _Loss(Operator):
    cases = [WIDE_MODEL]
    inputs = lambda shape: {"x": normal(shape), "y": normal(shape)}
    variants = GENERAL.but(shapes=[(2, 5), (32768, 8)], dtypes=["bfloat16", "float64"])
    large_case = True


def _signs(shape: tuple[int, ...]) -> Any:
    return drawn(shape, lambda rng: rng.choice([-1, 1], shape)).constant()


class Softmin(_Loss):
    reference = lambda x: np.exp(log_softmax(-x))
    torch = lambda torch, x: torch.nn.functional.softmin(x, 1)
    variants = ROW_WISE


class SmoothL1Loss(_Loss):
    reference = lambda x, y: np.where(abs(x - y) < 2, (x - y) ** 2 / 4, abs(x - y) - 1).mean()
    torch = lambda torch, x, y: torch.nn.functional.smooth_l1_loss(x, y, beta=2.0)


class SoftMarginLoss(_Loss):
    inputs = lambda shape: {"x": normal(shape), "signs": _signs(shape)}
    reference = lambda x, signs: np.logaddexp(0, -signs * x).mean()
    torch = "nn.functional.soft_margin_loss"


class HingeEmbeddingLoss(SoftMarginLoss):
    reference = lambda x, signs: np.where(signs > 0, x, np.maximum(1 - x, 0)).mean()
    torch = "nn.functional.hinge_embedding_loss"
    # In bfloat16, many values fall exactly on the kink.
    variants = _Loss.variants.without("bfloat16 backward")


class MarginRankingLoss(_Loss):
    inputs = lambda shape: {"x": normal(shape), "y": normal(shape), "signs": _signs(shape)}
    reference = lambda x, y, signs: np.maximum(signs * (y - x), 0).mean()
    torch = "nn.functional.margin_ranking_loss"
    # In bfloat16, many values fall exactly on the kink.
    variants = _Loss.variants.without("bfloat16 backward")


class PoissonNll(_Loss):
    inputs = lambda shape: {"x": normal(shape), "counts": uniform(shape, 0, 4).constant()}
    reference = lambda x, counts: (np.exp(x) - counts * x).mean()
    torch = "nn.functional.poisson_nll_loss"


class MultiMarginLoss(_Loss):
    inputs = lambda shape: {"x": normal(shape), "labels": indexes(shape[:1], shape[1])}
    reference = lambda x, labels: np.maximum(1 + x - x[np.arange(len(x)), labels, None], 0).mean() - 1 / x.shape[1]
    torch = "nn.functional.multi_margin_loss"
    variants = _Loss.variants.but(dtypes=["float64"])


class PairwiseDistance(_Loss):
    reference = lambda x, y: np.linalg.norm(x - y + 1e-6, axis=1)
    torch = "nn.functional.pairwise_distance"


class Renorm(_Loss):
    reference = lambda x: x / np.maximum(1, 2 * np.linalg.norm(x, axis=1, keepdims=True) + 2e-7)
    torch = lambda torch, x: torch.renorm(x, 2, 0, 0.5)


class _Pooling1D(Operator):
    cases = [wide((8, 32, 1024), kernel=4, stride=4)]
    variants = POOLING
    large_case = True


class AveragePooling1D(_Pooling1D):
    reference = lambda x, kernel, stride: average_pool(x, kernel, stride)
    torch = lambda torch, x, kernel, stride: torch.nn.functional.avg_pool1d(x, kernel, stride)


class MaxPooling1D(_Pooling1D):
    inputs = lambda shape: {"x": distinct(shape)}
    reference = lambda x, kernel, stride: max_pool(x, kernel, stride)
    torch = lambda torch, x, kernel, stride: torch.nn.functional.max_pool1d(x, kernel, stride)


class AdaptiveAveragePooling3D(Operator):
    cases = [wide((2, 32, 16, 16, 16), side=side) for side in (4, 1)]
    reference = lambda x, side: average_pool(x, 16 // side, 16 // side)
    torch = lambda torch, x, side: torch.nn.functional.adaptive_avg_pool3d(x, side)
    large_case = True


def _doubled(x: np.ndarray) -> np.ndarray:
    for axis in range(2, x.ndim):
        weights = linear_weights(side := x.shape[axis], np.linspace(0, side - 1, 2 * side))
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ weights.T, -1, axis)
    return x


class UpsampleLinear(Operator):
    cases = [wide((8, 32, 128))]
    reference = _doubled
    torch = lambda torch, x: torch.nn.functional.interpolate(x, scale_factor=2, mode="linear", align_corners=True)
    variants = IMAGE
    large_case = True


class UpsampleTrilinear(UpsampleLinear):
    cases = [wide((2, 16, 8, 8, 8))]
    torch = lambda torch, x: torch.nn.functional.interpolate(x, scale_factor=2, mode="trilinear", align_corners=True)


def _halving(side: int) -> np.ndarray:
    """A triangle filter that is as wide as the step, cut off at the edges."""
    weights = np.maximum(0, 1 - abs(2 * np.arange(side // 2)[:, None] + 0.5 - np.arange(side)) / 2)
    return weights / weights.sum(1, keepdims=True)


class DownsampleAntialiased(Operator):
    cases = [wide((1, 3, 224, 224))]
    reference = lambda x: _halving(x.shape[2]) @ x @ _halving(x.shape[3]).T
    torch = lambda torch, x: torch.nn.functional.interpolate(x, scale_factor=0.5, mode="bilinear", antialias=True)
    variants = GENERAL.but(dtypes=["float64"])


def _deform(x: np.ndarray, offsets: np.ndarray, W: np.ndarray) -> np.ndarray:
    """`offsets` is (batch, 2, taps, height, width), with the horizontal offsets first."""
    rows, columns = np.indices(offsets.shape[3:])
    down, across = np.indices((3, 3)).reshape(2, 9, 1, 1)
    vertical = linear_weights(x.shape[2], rows + down + offsets[:, 1])
    horizontal = linear_weights(x.shape[3], columns + across + offsets[:, 0])
    sampled = np.einsum("nchw,ntijh,ntijw->nctij", x, vertical, horizontal, optimize=True)
    return np.einsum("oct,nctij->noij", W.reshape(*W.shape[:2], 9), sampled)


def _torchvision_deform(torch: Any, x: Any, offsets: Any, W: Any) -> Callable[[], Any]:
    deform_conv2d = companion("torchvision").ops.deform_conv2d
    return lambda: deform_conv2d(x, offsets.flip(1).transpose(1, 2).flatten(1, 2), W)


class DeformableConvolution2D(Operator):
    """The offsets stay between pixel centres, where the gradient is smooth."""

    cases = [wide((2, 8, 16, 16))]
    inputs = lambda shape: {
        "x": normal(shape),
        "offsets": uniform((shape[0], 2, 9, shape[2] - 2, shape[3] - 2), 0.1, 0.9),
        "W": normal((8, shape[1], 3, 3), 0.1),
    }
    imports = ["torchvision"]
    aliases = ["deform_conv2d", "deformable_convolution_2d_sampler"]
    reference = _deform
    torch = staged(_torchvision_deform)
    chainer = lambda F, x, offsets, W: F.deformable_convolution_2d_sampler(
        x, F.reshape(offsets, (x.shape[0], 18, *offsets.shape[3:])), W
    )
    variants = GENERAL.but(dtypes=())
    flops = lambda W, output: Product(math.prod(output) * math.prod(W[1:]))
