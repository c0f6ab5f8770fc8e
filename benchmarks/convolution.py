"""Convolutions and transposed convolutions. `filters` is the shape of W."""

import math
from typing import Any

from ._harness import FULL, SMOKE, STANDARD, Case, Operator, normal
from ._references.windows import convolve, deconvolve


class _Convolution(Operator):
    inputs = lambda shape, filters: {"x": normal(shape), "W": normal(filters, math.prod(filters[1:]) ** -0.5)}
    libraries = ["cudnn", "onednn"]
    # Chainer unrolls every window, and does so again for the gradient.
    workspace = lambda shape, filters: 3 * 4 * math.prod(shape) * math.prod(filters[2:])


def _images(**parameters: Any) -> list[Case]:
    sizes = {(2, 3, 32, 32): SMOKE, (4, 3, 96, 96): STANDARD, (32, 3, 256, 256): FULL}
    return [Case(shape, tier=tier, filters=(3, 3, 5, 5), **parameters) for shape, tier in sizes.items()]


_VOLUMES = [
    Case((1, 3, 10, 10, 10), tier=SMOKE, filters=(3, 3, 5, 5, 5)),
    Case((2, 3, 16, 16, 16), filters=(3, 3, 5, 5, 5)),
    Case((10, 3, 32, 32, 32), tier=FULL, filters=(3, 3, 5, 5, 5)),
]


class Convolution2D(_Convolution):
    cases = _images()
    reference = lambda x, W: convolve(x, W)
    torch = lambda torch, x, W: torch.nn.functional.conv2d(x, W)
    chainer = lambda F, x, W: F.convolution_2d(x, W)


class Deconvolution2D(_Convolution):
    cases = _images()
    reference = lambda x, W: deconvolve(x, W)
    torch = lambda torch, x, W: torch.nn.functional.conv_transpose2d(x, W)
    chainer = lambda F, x, W: F.deconvolution_2d(x, W)


class DilatedConvolution2D(_Convolution):
    cases = _images(dilation=2)
    reference = lambda x, W, dilation: convolve(x, W, dilation=dilation)
    torch = lambda torch, x, W, dilation: torch.nn.functional.conv2d(x, W, dilation=dilation)
    chainer = lambda F, x, W, dilation: F.dilated_convolution_2d(x, W, dilate=dilation)


class ConvolutionNd(_Convolution):
    cases = _VOLUMES
    reference = lambda x, W: convolve(x, W)
    torch = lambda torch, x, W: torch.nn.functional.conv3d(x, W)
    chainer = lambda F, x, W: F.convolution_nd(x, W)


class DeconvolutionNd(_Convolution):
    cases = _VOLUMES
    reference = lambda x, W: deconvolve(x, W)
    torch = lambda torch, x, W: torch.nn.functional.conv_transpose3d(x, W)
    chainer = lambda F, x, W: F.deconvolution_nd(x, W)
