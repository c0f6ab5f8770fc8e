"""Upsampling and resizing."""

import numpy as np

from ._harness import FULL, SMOKE, STANDARD, Case, Input, Operator, derived, drawn, indexes, normal
from ._harness.variant_rules import GENERAL, IMAGE
from ._references.layers import linear_weights
from ._sizes import IMAGES


def _pooled_image(shape: tuple[int, ...]) -> dict[str, Input]:
    """The maxima and indexes of 2x2 max pooling on a normal image. They are independent, so are drawn separately."""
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
    variants = GENERAL
    large_case = True


def _cubic_weights(side: int, align_corners: bool) -> np.ndarray:
    """The matrix that upsamples one axis by 2, with Keys' cubic kernel (a = -0.75) and repeated edge pixels."""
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
    variants = IMAGE
    large_case = Case((8, 2, 64, 64), align_corners=False)


class _Resizing(Operator):
    cases = [Case((4, 32, 16, 16)), Case((4, 32, 16, 16), layout="channels_last")]
    variants = IMAGE
    large_case = True


class UpsampleNearest(_Resizing):
    reference = lambda x: np.kron(x, np.ones((2, 2)))
    torch = lambda torch, x: torch.nn.functional.interpolate(x, scale_factor=2)
    chainer = lambda F, x: F.unpooling_2d(x, 2, cover_all=False)
    xp = lambda xp, x: x.repeat(2, 2).repeat(2, 3)


def _doubling(side: int) -> np.ndarray:
    """The matrix that upsamples one axis by 2 linearly, with aligned corners."""
    return linear_weights(side, np.linspace(0, side - 1, 2 * side))


class UpsampleBilinear(_Resizing):
    reference = lambda x: _doubling(x.shape[2]) @ x @ _doubling(x.shape[3]).T
    torch = lambda torch, x: torch.nn.functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
    chainer = lambda F, x, shape: F.resize_images(x, (2 * shape[2], 2 * shape[3]))
    # Chainer takes only float32.
    variants = IMAGE.also("compile").without("chainer float16", "chainer float64")


def _unfolded(x: np.ndarray, channels: tuple[int, ...], order: tuple[int, ...]) -> np.ndarray:
    n, _, height, width = x.shape
    return x.reshape(n, *channels, height, width).transpose(order).reshape(n, -1, 2 * height, 2 * width)


class PixelShuffle(Operator):
    cases = [Case(IMAGES), Case(IMAGES, layout="channels_last")]
    reference = lambda x: _unfolded(x, (-1, 2, 2), (0, 1, 4, 2, 5, 3))
    torch = lambda torch, x: torch.nn.functional.pixel_shuffle(x, 2)
    large_case = True


class DepthToSpace(Operator):
    """Like `PixelShuffle`, but reads the channels in a different order."""

    cases = [Case(IMAGES)]
    reference = lambda x: _unfolded(x, (2, 2, -1), (0, 3, 4, 1, 5, 2))
    chainer = lambda F, x: F.depth2space(x, 2)
    large_case = True


class SpaceToDepth(Operator):
    cases = [Case(IMAGES)]
    reference = lambda x: np.concatenate([x[:, :, row::2, column::2] for row, column in np.ndindex(2, 2)], axis=1)
    chainer = lambda F, x: F.space2depth(x, 2)
    large_case = True


def _sample(x: np.ndarray, grid: np.ndarray) -> np.ndarray:
    across, down = (linear_weights(x.shape[2], (grid[:, axis] + 1) * (x.shape[2] - 1) / 2) for axis in (0, 1))
    return np.einsum("nchw,nijh,nijw->ncij", x, down, across, optimize=True)


def _between_pixels(shape: tuple[int, ...]) -> Input:
    """Grid points away from pixel centres, where the gradient jumps and float32 and float64 could disagree."""
    side = shape[2]
    return drawn(
        shape, lambda rng: (rng.integers(0, side - 1, shape) + rng.uniform(0.1, 0.9, shape)) * 2 / (side - 1) - 1
    )


class GridSample(Operator):
    cases = [Case((4, 16, 16, 16))]
    inputs = lambda shape: {"x": normal(shape), "grid": _between_pixels((shape[0], 2, *shape[2:]))}
    reference = _sample
    torch = lambda torch, x, grid: torch.nn.functional.grid_sample(x, grid.permute(0, 2, 3, 1), align_corners=True)
    chainer = "spatial_transformer_sampler"
    variants = GENERAL.but(dtypes=["float64"])
    large_case = True


def _affine_grid(x: np.ndarray, side: int) -> np.ndarray:
    across, down = np.meshgrid(*[np.linspace(-1, 1, side)] * 2)
    return np.tensordot(x, np.stack([across, down, np.ones_like(down)]), 1)


class AffineGrid(Operator):
    cases = [Case((32, 2, 3), side=56)]
    reference = _affine_grid
    torch = lambda torch, x, side: torch.nn.functional.affine_grid(x, (len(x), 1, side, side), True).permute(0, 3, 1, 2)
    chainer = lambda F, x, side: F.spatial_transformer_grid(x, (side, side))
