"""Pooling over regions of interest. A box is (image, left, top, right, bottom), with inclusive bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._frameworks import roi_kernel
from ._frameworks.torch import companion
from ._harness import FULL, SMOKE, Case, Input, Operator, derived, distinct, drawn, staged
from ._harness.variant_rules import GENERAL
from ._references.layers import linear_weights

BINS = 7

# Known difference: Chainer and torchvision round bin edges in floating point, so for boxes with one of
# these sides their last bin reads a pixel beyond the box. Such boxes are never generated, so the
# check needs no extra tolerance.
INEXACT_SIDES = {
    "chainer": (29, 58, 116, 123, 225, 232, 239, 246, 253),
    "torchvision": (57, 114, 121, 228, 235, 242, 249),
}


def _draw_boxes(rng: np.random.Generator, images: int, side: int, count: int) -> np.ndarray:
    first, last = np.sort(rng.integers(0, side, (2, count, 2)), axis=0)
    while (inexact := np.isin(last - first + 1, np.concatenate(list(INEXACT_SIDES.values())))).any():
        last -= inexact
    return np.column_stack([rng.integers(0, images, count), first, last])


def _image_and_boxes(shape: tuple[int, ...], boxes: int) -> dict[str, Input]:
    rois = drawn((boxes, 5), lambda rng: _draw_boxes(rng, shape[0], shape[2], boxes))
    return {"x": distinct(shape), "rois": rois.constant()}


def _bin_maxima(region: np.ndarray, axis: int) -> np.ndarray:
    side = region.shape[axis]
    bins = (slice(i * side // BINS, -(-(i + 1) * side // BINS)) for i in range(BINS))
    return np.stack([region[(slice(None),) * axis + (cut,)].max(axis) for cut in bins], axis)


def _max_pool_boxes(x: np.ndarray, rois: np.ndarray) -> np.ndarray:
    regions = (x[n, :, top : bottom + 1, left : right + 1] for n, left, top, right, bottom in rois.astype(int))
    return np.stack([_bin_maxima(_bin_maxima(region, 1), 2) for region in regions])


class _RoiMaxPooling(Operator):
    cases = [
        Case((1, 4, 12, 12), tier=SMOKE, boxes=3),
        Case((2, 16, 16, 16), boxes=8),
        *(
            Case((images, 512, side, side), tier=FULL, boxes=boxes)
            for images, side, boxes in [
                (1, 50, 300),
                (8, 8, 100),
                (64, 64, 100),
                (64, 64, 1000),
                (256, 256, 100),
                (256, 256, 1000),
            ]
        ),
    ]
    inputs = _image_and_boxes
    reference = _max_pool_boxes
    memory_factor = 12
    workspace = lambda shape, boxes: 16 * 4 * boxes * shape[1] * BINS**2
    variants = GENERAL.but(dtypes=["float64"]).without("cupy float64", "cupy strided")


def _torchvision(torch: Any, x: Any, rois: Any) -> Callable[[], Any]:
    roi_pool = companion("torchvision").ops.roi_pool
    return lambda: roi_pool(x, rois, BINS)


def _loop(torch: Any, x: Any, rois: Any) -> Callable[[], Any]:
    pool = torch.nn.functional.adaptive_max_pool2d
    # Convert once: slicing with device tensors would copy them to the host on every call.
    boxes = rois.long().tolist()
    return lambda: torch.stack(
        [pool(x[n, :, top : bottom + 1, left : right + 1], BINS) for n, left, top, right, bottom in boxes]
    )


class RoiPooling2D(_RoiMaxPooling):
    """Runs torchvision's operator, Chainer's function, or for CuPy the raw kernel in `roi_kernel.py`."""

    imports = ["torchvision"]
    plans = True
    aliases = ["roi_pool"]
    torch = staged(_torchvision)
    chainer = lambda F, x, rois: F.roi_pooling_2d(x, rois, BINS, BINS, 1.0)
    cupy = lambda cupy, x, rois: roi_kernel.forward(cupy, x, rois, BINS)[0]
    cupy_backward = staged(lambda cupy, x, rois, gy: roi_kernel.backward(cupy, x, rois, BINS, gy))


class RoiPooling2DLoop(_RoiMaxPooling):
    """The same operator as a Python loop over the boxes, which needs no torchvision."""

    name = "roi_pooling_2d"
    implementation = "loop"
    aliases = ["roi_pool"]
    torch = staged(_loop)


def _align(x: np.ndarray, rois: np.ndarray) -> np.ndarray:
    """RoI align: each bin is the mean of 2x2 bilinear samples. A box is at least one pixel wide and high."""

    def weights(first: float, last: float, side: int) -> np.ndarray:
        places = first + max(last - first, 1) * (np.arange(2 * BINS) + 0.5) / (2 * BINS)
        return linear_weights(side, places.clip(0, side - 1)).reshape(BINS, 2, side).mean(axis=1)

    side = x.shape[2]
    return np.stack(
        [weights(top, bottom, side) @ x[int(n)] @ weights(left, right, side).T for n, left, top, right, bottom in rois]
    )


def _torchvision_align(torch: Any, x: Any, rois: Any) -> Callable[[], Any]:
    roi_align = companion("torchvision").ops.roi_align
    return lambda: roi_align(x, rois, BINS, sampling_ratio=2)


class RoiAlign2D(Operator):
    # The large case is for PyTorch only, because Chainer loops over every sample in Python.
    cases = [Case((1, 2, 16, 16), boxes=2), Case((2, 256, 50, 50), boxes=32, only=["torch"])]
    inputs = lambda shape, boxes: {
        **_image_and_boxes(shape, boxes),
        "corners": derived((boxes, 4), lambda rois: rois[:, [2, 1, 4, 3]]),
        "images": derived((boxes,), lambda rois: rois[:, 0], "index"),
    }
    imports = ["torchvision"]
    aliases = ["roi_align", "roi_average_align_2d"]
    reference = _align
    torch = staged(_torchvision_align)
    chainer = lambda F, x, corners, images: F.roi_average_align_2d(x, corners, images, BINS, 1.0, 2)
    variants = GENERAL.but(dtypes=["float64"]).without("chainer float64")
