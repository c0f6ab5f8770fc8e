"""References for convolution and pooling in any dimension. They loop over kernel offsets to save memory."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

Size = int | Sequence[int]


def each_axis(size: Size, count: int) -> tuple[int, ...]:
    return (size,) * count if isinstance(size, int) else tuple(size)


def padded(x: np.ndarray, pad: int, value: float = 0.0) -> np.ndarray:
    return np.pad(x, [(0, 0)] * 2 + [(pad, pad)] * (x.ndim - 2), constant_values=value) if pad else x


def taps(x: np.ndarray, kernel: Size, stride: Size = 1, dilation: int = 1) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield each kernel offset, with a view of the elements of `x` at that offset in every window."""
    kernel, stride = each_axis(kernel, x.ndim - 2), each_axis(stride, x.ndim - 2)
    spans = [side - dilation * (k - 1) for side, k in zip(x.shape[2:], kernel, strict=True)]
    for offset in np.ndindex(*kernel):
        cuts = zip(offset, spans, stride, strict=True)
        window = [slice(o * dilation, o * dilation + span, step) for o, span, step in cuts]
        yield offset, x[tuple([slice(None)] * 2 + window)]


def convolve(
    x: np.ndarray, W: np.ndarray, stride: int = 1, pad: int = 0, dilation: int = 1, groups: int = 1
) -> np.ndarray:
    filters = W.reshape(groups, -1, *W.shape[1:])
    y: Any = 0
    for offset, view in taps(padded(x, pad), W.shape[2:], stride, dilation):
        y += filters[(..., *offset)] @ view.reshape(len(x), groups, W.shape[1], -1)
    return y.reshape(len(x), len(W), *view.shape[2:])


def deconvolve(x: np.ndarray, W: np.ndarray, stride: int = 1) -> np.ndarray:
    sides = [stride * (side - 1) + k for side, k in zip(x.shape[2:], W.shape[2:], strict=True)]
    y = np.zeros((len(x), W.shape[1], *sides))
    for offset, view in taps(y, W.shape[2:], stride):
        view += (W[(..., *offset)].T @ x.reshape(*x.shape[:2], -1)).reshape(view.shape)
    return y


def average_pool(x: np.ndarray, kernel: Size, stride: Size) -> np.ndarray:
    views = [view for _, view in taps(x, kernel, stride)]
    return reduce(np.add, views) / len(views)


def max_pool(x: np.ndarray, kernel: Size, stride: Size, pad: int = 0) -> np.ndarray:
    return reduce(np.maximum, (view for _, view in taps(padded(x, pad, -np.inf), kernel, stride)))


def times_chosen(x: np.ndarray, kernel: Size, stride: Size) -> np.ndarray:
    """For each element, the number of windows of which it is the maximum."""
    maxima = max_pool(x, kernel, stride)
    counts = np.zeros_like(x)
    for (_, view), (_, count) in zip(taps(x, kernel, stride), taps(counts, kernel, stride), strict=True):
        count += view == maxima
    return counts
