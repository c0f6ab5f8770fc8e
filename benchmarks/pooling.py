"""Pooling and unpooling.

By default, Chainer's max pooling adds partial windows to cover the whole input. `cover_all=False` matches PyTorch.
"""

from typing import Any

import numpy as np

from ._harness import FULL, SMOKE, STANDARD, Case, Operator, distinct
from ._harness.variant_rules import GENERAL, IMAGE, POOLING
from ._references.windows import average_pool, max_pool, times_chosen
from ._sizes import IMAGES

_IMAGES = [
    Case((2, 3, 64, 64), tier=SMOKE, kernel=5, stride=5),
    Case((8, 3, 128, 128), kernel=5, stride=5),
    Case((32, 3, 256, 256), tier=FULL, kernel=5, stride=5),
]
_VOLUMES = [
    Case((1, 3, 20, 20, 20), tier=SMOKE, kernel=5, stride=5),
    Case((4, 3, 32, 32, 32), kernel=5, stride=5),
    Case((10, 3, 32, 32, 32), tier=FULL, kernel=5, stride=5),
]
_VOLUME = Case((8, 3, 20, 20, 20), kernel=5, stride=5)


def _both_layouts(shape: tuple[int, ...], tier: str, **parameters: Any) -> list[Case]:
    return [Case(shape, tier=tier, layout=layout, **parameters) for layout in ("contiguous", "channels_last")]


def _torch_average(torch: Any, x: Any) -> Any:
    return torch.nn.functional.avg_pool2d if x.ndim == 4 else torch.nn.functional.avg_pool3d


def _torch_max(torch: Any, x: Any) -> Any:
    return torch.nn.functional.max_pool2d if x.ndim == 4 else torch.nn.functional.max_pool3d


class AveragePooling2D(Operator):
    cases = _IMAGES
    libraries = ["cudnn"]
    reference = lambda x, kernel, stride: average_pool(x, kernel, stride)
    torch = lambda torch, x, kernel, stride: torch.nn.functional.avg_pool2d(x, kernel, stride)
    chainer = lambda F, x, kernel, stride: F.average_pooling_2d(x, kernel, stride)
    variants = POOLING
    large_case = True
    lacks_cudnn = {"torch": True}


class AveragePoolingNd(Operator):
    cases = _IMAGES + _VOLUMES
    libraries = ["cudnn"]
    aliases = ["avg_pool2d", "avg_pool3d"]
    reference = lambda x, kernel, stride: average_pool(x, kernel, stride)
    torch = lambda torch, x, kernel, stride: _torch_average(torch, x)(x, kernel, stride)
    chainer = lambda F, x, kernel, stride: F.average_pooling_nd(x, kernel, stride)
    variants = GENERAL.but(shapes=[(1, 3, 32, 32, 32), (2, 13, 15, 17, 19)])
    large_case = _VOLUME
    lacks_cudnn = {"torch": True}


class _MaxPooling(Operator):
    inputs = lambda shape: {"x": distinct(shape)}
    libraries = ["cudnn"]
    keeps_layout = True
    reference = lambda x, kernel, stride, pad=0: max_pool(x, kernel, stride, pad)
    variants = POOLING
    large_case = True


class MaxPooling2D(_MaxPooling):
    cases = [
        *_IMAGES,
        *_both_layouts((1, 16, 28, 28), SMOKE, kernel=3, stride=2, pad=1),
        *_both_layouts((1, 64, 112, 112), STANDARD, kernel=3, stride=2, pad=1),
        *_both_layouts((128, 64, 112, 112), FULL, kernel=3, stride=2, pad=1),
    ]
    torch = lambda torch, x, kernel, stride, pad=0: torch.nn.functional.max_pool2d(x, kernel, stride, pad)
    chainer = lambda F, x, kernel, stride, pad=0: F.max_pooling_2d(x, kernel, stride, pad, cover_all=False)
    variants = POOLING.also("compile")
    lacks_cudnn = {"torch": True}


class MaxPoolingNd(_MaxPooling):
    cases = _IMAGES + _VOLUMES
    keeps_layout = False
    aliases = ["max_pool2d", "max_pool3d"]
    torch = lambda torch, x, kernel, stride: _torch_max(torch, x)(x, kernel, stride)
    chainer = lambda F, x, kernel, stride: F.max_pooling_nd(x, kernel, stride, cover_all=False)
    variants = AveragePoolingNd.variants
    large_case = _VOLUME
    lacks_cudnn = {"torch": True}


class _PoolThenUnpool(Operator):
    """Keeps each window's maximum in place and zeroes the rest.

    Known difference: where windows overlap, PyTorch writes a shared maximum once but sends it a gradient
    from each window that chose it. That is the gradient of a sum over windows, so `gradient_reference` is that sum.
    """

    inputs = lambda shape: {"x": distinct(shape)}
    reference = lambda x, kernel, stride: x * (times_chosen(x, kernel, stride) > 0)
    gradient_reference = lambda x, kernel, stride: x * times_chosen(x, kernel, stride)
    variants = GENERAL.but(dtypes=["float64"])


class MaxUnpool2D(_PoolThenUnpool):
    cases = [
        *_both_layouts((10, 15, 5, 5), SMOKE, kernel=(3, 2), stride=(2, 1)),
        *_both_layouts((4, 32, 57, 57), STANDARD, kernel=(3, 2), stride=(2, 1)),
    ]
    keeps_layout = True
    aliases = ["max_unpool2d"]
    torch = lambda torch, x, kernel, stride: torch.nn.functional.max_unpool2d(
        *torch.nn.functional.max_pool2d(x, kernel, stride, return_indices=True), kernel, stride
    )
    large_case = Case((8, 8, 57, 57), kernel=(3, 2), stride=(2, 1))


class MaxUnpool3D(_PoolThenUnpool):
    cases = [
        *_both_layouts((1, 4, 8, 8, 8), SMOKE, kernel=3, stride=1),
        *_both_layouts((2, 10, 16, 16, 16), STANDARD, kernel=3, stride=1),
        *_both_layouts((3, 10, 32, 32, 32), FULL, kernel=3, stride=1),
    ]
    aliases = ["max_unpool3d"]
    torch = lambda torch, x, kernel, stride: torch.nn.functional.max_unpool3d(
        *torch.nn.functional.max_pool3d(x, kernel, stride, return_indices=True), kernel, stride
    )
    large_case = Case((8, 4, 16, 16, 16), kernel=3, stride=1)


class AdaptiveAveragePooling2D(Operator):
    cases = [*_both_layouts(IMAGES, STANDARD, side=1), Case(IMAGES, side=7)]
    reference = lambda x, side: average_pool(x, x.shape[2] // side, x.shape[2] // side)
    torch = lambda torch, x, side: torch.nn.functional.adaptive_avg_pool2d(x, side)
    variants = IMAGE
    large_case = True


class AdaptiveMaxPooling2D(Operator):
    cases = [Case(IMAGES, side=7)]
    inputs = _MaxPooling.inputs
    reference = lambda x, side: max_pool(x, x.shape[2] // side, x.shape[2] // side)
    torch = lambda torch, x, side: torch.nn.functional.adaptive_max_pool2d(x, side)
    large_case = True


class LpPooling2D(Operator):
    cases = [Case(IMAGES)]
    reference = lambda x: (4 * average_pool(x * x, 2, 2)) ** 0.5
    torch = lambda torch, x: torch.nn.functional.lp_pool2d(x, 2, 2)
    variants = IMAGE
    large_case = True


def _pyramid(x: np.ndarray) -> np.ndarray:
    levels = (max_pool(x, x.shape[2] // side, x.shape[2] // side) for side in (1, 2, 4))
    return np.hstack([level.reshape(len(x), -1, 1, 1) for level in levels])


class SpatialPyramidPooling2D(Operator):
    cases = [Case((4, 32, 16, 16))]
    inputs = _MaxPooling.inputs
    reference = _pyramid
    chainer = lambda F, x: F.spatial_pyramid_pooling_2d(x, 3, pooling="max")
    large_case = True
