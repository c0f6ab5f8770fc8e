"""Convolutions and transposed convolutions. `filters` is the shape of W."""

import math
from typing import Any

import numpy as np

from ._harness import FULL, SMOKE, STANDARD, Case, Operator, Product, normal
from ._harness.variant_rules import CONVOLUTION, GENERAL, IMAGE
from ._references.windows import convolve, deconvolve, taps


class _Convolution(Operator):
    inputs = lambda shape, filters: {"x": normal(shape), "W": normal(filters, math.prod(filters[1:]) ** -0.5)}
    libraries = ["cudnn", "onednn"]
    # Chainer makes an im2col copy of the input, and another for the gradient.
    workspace = lambda shape, filters: 3 * 4 * math.prod(shape) * math.prod(filters[2:])
    variants = CONVOLUTION
    flops = lambda W, output: Product(math.prod(output) * math.prod(W[1:]))
    large_case = True


def _spreading(x: tuple[int, ...], W: tuple[int, ...]) -> Product:
    """In a transposed convolution, each element of the input meets one filter for each output channel."""
    return Product(math.prod(x) * math.prod(W[1:]))


def _images(**parameters: Any) -> list[Case]:
    sizes = {(2, 3, 32, 32): SMOKE, (4, 3, 96, 96): STANDARD, (32, 3, 256, 256): FULL}
    return [Case(shape, tier=tier, filters=(3, 3, 5, 5), **parameters) for shape, tier in sizes.items()]


_VOLUMES = [
    Case((1, 3, 10, 10, 10), tier=SMOKE, filters=(3, 3, 5, 5, 5)),
    Case((2, 3, 16, 16, 16), filters=(3, 3, 5, 5, 5)),
    Case((10, 3, 32, 32, 32), tier=FULL, filters=(3, 3, 5, 5, 5)),
]
# With 125 taps, Chainer's im2col copy of a large input would have more elements than a 32-bit index reaches.
_LARGE_VOLUME = Case((8, 8, 10, 10, 10), filters=(8, 8, 3, 3, 3))


class Convolution2D(_Convolution):
    cases = _images()
    plans = True
    reference = lambda x, W: convolve(x, W)
    torch = lambda torch, x, W: torch.nn.functional.conv2d(x, W)
    chainer = lambda F, x, W: F.convolution_2d(x, W)


class Deconvolution2D(_Convolution):
    cases = _images()
    plans = True
    reference = lambda x, W: deconvolve(x, W)
    torch = lambda torch, x, W: torch.nn.functional.conv_transpose2d(x, W)
    chainer = lambda F, x, W: F.deconvolution_2d(x, W)
    variants = CONVOLUTION.also("autocast")
    flops = _spreading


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
    large_case = _LARGE_VOLUME


class DeconvolutionNd(_Convolution):
    cases = _VOLUMES
    reference = lambda x, W: deconvolve(x, W)
    torch = lambda torch, x, W: torch.nn.functional.conv_transpose3d(x, W)
    chainer = lambda F, x, W: F.deconvolution_nd(x, W)
    # In bfloat16, PyTorch rounds after every term of the sum, and is off by a tenth in places.
    variants = CONVOLUTION.without("bfloat16")
    flops = _spreading
    large_case = _LARGE_VOLUME


def _layer(shape: tuple[int, ...], filters: tuple[int, ...], **parameters: Any) -> list[Case]:
    return [Case(shape, filters=filters, layout=layout, **parameters) for layout in ("contiguous", "channels_last")]


class Convolution2DLayers(_Convolution):
    """Layers typical of image models: 3x3 with many channels, 1x1, and a strided 7x7 stem."""

    name = "convolution_2d"
    cases = [
        *_layer((2, 64, 14, 14), (64, 64, 3, 3), stride=1, pad=1),
        *_layer((2, 128, 14, 14), (128, 128, 1, 1), stride=1, pad=0),
        Case((1, 3, 112, 112), filters=(32, 3, 7, 7), stride=2, pad=3),
    ]
    reference = lambda x, W, stride, pad: convolve(x, W, stride, pad)
    torch = lambda torch, x, W, stride, pad: torch.nn.functional.conv2d(x, W, None, stride, pad)
    chainer = lambda F, x, W, stride, pad: F.convolution_2d(x, W, None, stride, pad)
    variants = CONVOLUTION.also("autocast", "compile")


class GroupedConvolution2D(_Convolution):
    cases = [Case((2, 64, 14, 14), filters=(64, 16, 3, 3), groups=4)]
    reference = lambda x, W, groups: convolve(x, W, groups=groups)
    torch = lambda torch, x, W, groups: torch.nn.functional.conv2d(x, W, groups=groups)
    chainer = lambda F, x, W, groups: F.convolution_2d(x, W, groups=groups)


class DepthwiseConvolution2D(_Convolution):
    cases = _layer((2, 32, 28, 28), (32, 1, 3, 3))
    reference = lambda x, W: convolve(x, W, groups=len(W))
    torch = lambda torch, x, W: torch.nn.functional.conv2d(x, W, groups=len(W))
    chainer = lambda F, x, W: F.depthwise_convolution_2d(x, F.swapaxes(W, 0, 1))
    # PyTorch has a kernel of its own for contiguous float32.
    lacks_cudnn = {"torch": True}


class Convolution1D(_Convolution):
    cases = [Case((8, 64, 128), filters=(64, 64, 3))]
    reference = lambda x, W: convolve(x, W)
    torch = "nn.functional.conv1d"
    chainer = "convolution_nd"


class Deconvolution1D(_Convolution):
    cases = [Case((8, 64, 64), filters=(64, 64, 4), stride=2)]
    reference = lambda x, W, stride: deconvolve(x, W, stride)
    torch = lambda torch, x, W, stride: torch.nn.functional.conv_transpose1d(x, W, None, stride)
    chainer = lambda F, x, W, stride: F.deconvolution_nd(x, W, None, stride)
    flops = _spreading


class LocalConvolution2D(Operator):
    """A locally connected layer: each output position has its own filters."""

    cases = [Case((8, 8, 10, 10))]
    inputs = lambda shape: {"x": normal(shape), "W": normal((8, shape[2] - 2, shape[3] - 2, shape[1], 3, 3))}
    reference = lambda x, W: sum(np.einsum("nchw,ohwc->nohw", view, W[..., i, j]) for (i, j), view in taps(x, 3))
    chainer = "local_convolution_2d"
    variants = GENERAL
    flops = lambda x, W: Product(x[0] * math.prod(W))


def _columns(x: np.ndarray) -> np.ndarray:
    windows = np.stack([view for _, view in taps(x, 3)], axis=2)
    return windows.reshape(len(x), -1, *windows.shape[3:])


class Im2col(Operator):
    cases = [Case((2, 16, 28, 28))]
    aliases = ["unfold"]
    reference = _columns
    torch = lambda torch, x: torch.nn.functional.unfold(x, 3).unflatten(2, (x.shape[2] - 2, -1))
    chainer = lambda F, x: F.im2col(x, 3)
    variants = IMAGE


class Col2im(Operator):
    cases = [Case((2, 144, 26, 26))]
    reference = lambda x: deconvolve(x, np.eye(x.shape[1]).reshape(x.shape[1], -1, 3, 3))
    torch = lambda torch, x: torch.nn.functional.fold(x.flatten(2), x.shape[2] + 2, 3)


class ConvolveSignal(Operator):
    cases = [Case((16_000,), length=64)]
    inputs = lambda shape, length: {"x": normal(shape), "W": normal((length,))}
    reference = lambda x, W: convolve(x[None, None], W[None, None, ::-1], pad=len(W) - 1)[0, 0]
    xp = "convolve"
    variants = GENERAL.but(shapes=[(64,), (1001,), (256_000,)], dtypes=["float64"])
    flops = lambda x, W: Product(x[0] * W[0])
