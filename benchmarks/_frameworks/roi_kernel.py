"""RoI max pooling as raw CuPy kernels, with exact integer bins and one thread for each output."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

SOURCE = r"""
extern "C" __global__ void roi_forward(
    const float* x, const float* boxes, float* y, long long* source,
    long long count, int channels, int height, int width, int bins)
{
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    int column = i % bins, row = i / bins % bins, channel = i / bins / bins % channels;
    const float* box = boxes + 5 * (i / bins / bins / channels);
    int left = (int)box[1], top = (int)box[2];
    int across = (int)box[3] - left + 1, down = (int)box[4] - top + 1;
    long long plane = ((long long)box[0] * channels + channel) * height * width;

    long long best = -1;
    float highest = 0;
    for (int v = row * down / bins; v * bins < (row + 1) * down; ++v) {
        for (int u = column * across / bins; u * bins < (column + 1) * across; ++u) {
            long long at = plane + (top + v) * width + left + u;
            if (best < 0 || x[at] > highest) { best = at; highest = x[at]; }
        }
    }
    y[i] = highest;
    source[i] = best;
}

extern "C" __global__ void roi_backward(const float* gy, const long long* source, float* gx, long long count)
{
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) atomicAdd(gx + source[i], gy[i]);
}
"""
_BLOCK = 256


@cache
def _kernel(cupy: Any, name: str) -> Any:
    return cupy.RawKernel(SOURCE, name)


def _launch(cupy: Any, name: str, count: int, *arguments: Any) -> None:
    _kernel(cupy, name)(((count + _BLOCK - 1) // _BLOCK,), (_BLOCK,), arguments)


def forward(cupy: Any, x: Any, boxes: Any, bins: int) -> tuple[Any, Any]:
    """Return the maxima and their flat indexes in `x`. Boxes must lie inside the image."""
    y = cupy.empty((len(boxes), x.shape[1], bins, bins), np.float32)
    source = cupy.empty(y.shape, np.int64)
    sizes = (np.int32(size) for size in (*x.shape[1:], bins))
    _launch(cupy, "roi_forward", y.size, x, boxes, y, source, np.int64(y.size), *sizes)
    return y, source


def backward(cupy: Any, x: Any, boxes: Any, bins: int, gy: Any) -> Callable[[], Any]:
    """Run the forward pass once, and return a function that computes the gradient of `x`."""
    _, source = forward(cupy, x, boxes, bins)

    def run() -> Any:
        gx = cupy.zeros(x.shape, np.float32)
        _launch(cupy, "roi_backward", gy.size, gy, source, gx, np.int64(gy.size))
        return gx

    return run
