"""Upsampling and resizing."""

import numpy as np

from ._harness import FULL, SMOKE, STANDARD, Case, Input, Operator, derived, drawn, indexes


def _pooled_image(shape: tuple[int, ...]) -> dict[str, Input]:
    """What 2x2 max pooling leaves of a normal image. Where a maximum lies is independent of its value."""
    n, channels, height, width = shape
    pooled = (n, channels, height // 2, width // 2)
    rows, columns = np.ogrid[0:height:2, 0:width:2]
    return {
        "x": drawn(pooled, lambda rng: rng.standard_normal((4, *pooled), np.float32).max(axis=0)),
        "corner": indexes(pooled, 4),
        "flat": derived(pooled, lambda corner: (rows + corner // 2) * width + columns + corner % 2, "index"),
    }


def _put_in_corners(x: np.ndarray, corner: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    y = np.zeros(shape)
    for number in range(4):
        y[:, :, number // 2 :: 2, number % 2 :: 2] = x * (corner == number)
    return y


class Upsampling2D(Operator):
    """`shape` is the image before pooling. Without `outsize`, Chainer would drop its last row and column."""

    cases = [Case((4, 32, 16, 16), tier=SMOKE), Case((4, 64, 32, 32)), Case((16, 64, 32, 32), tier=FULL)]
    inputs = _pooled_image
    memory_factor = 24
    reference = _put_in_corners
    torch = lambda torch, x, flat: torch.nn.functional.max_unpool2d(x, flat, 2)
    chainer = lambda F, x, corner, shape: F.upsampling_2d(x, corner, 2, outsize=shape[2:])


def _cubic_weights(side: int, align_corners: bool) -> np.ndarray:
    """The matrix that doubles one axis: Keys' kernel with a = -0.75, and edge pixels repeated."""
    targets = np.arange(2 * side)
    sources = targets * (side - 1) / (2 * side - 1) if align_corners else (targets + 0.5) / 2 - 0.5
    weights = np.zeros((2 * side, side))
    for step in (-1, 0, 1, 2):
        neighbours = np.floor(sources).astype(int) + step
        d = np.abs(sources - neighbours)
        kernel = np.where(d <= 1, 1.25 * d**3 - 2.25 * d**2 + 1, -0.75 * (d**3 - 5 * d**2 + 8 * d - 4))
        weights[targets, np.clip(neighbours, 0, side - 1)] += kernel
    return weights


class UpsampleBicubic(Operator):
    cases = [
        Case(shape, tier=tier, layout=layout, align_corners=align_corners)
        for shape, tier in (((1, 16, 16, 16), SMOKE), ((2, 32, 32, 32), STANDARD), ((32, 128, 64, 64), FULL))
        for layout in ("contiguous", "channels_last")
        for align_corners in (False, True)
    ]
    keeps_layout = True
    memory_factor = 64
    reference = lambda x, align_corners: (
        _cubic_weights(x.shape[2], align_corners) @ x @ _cubic_weights(x.shape[3], align_corners).T
    )
    torch = lambda torch, x, align_corners: torch.nn.functional.interpolate(
        x, scale_factor=2, mode="bicubic", align_corners=align_corners
    )
