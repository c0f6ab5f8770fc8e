"""More of linear algebra: decompositions, solvers, fused products, and transforms over several axes."""

import math
from typing import Any

import numpy as np

from ._harness import Input, Operator, Product, derived, drawn, normal
from ._harness.variant_rules import FACTORISATION, GENERAL, PRODUCT, TRANSFORM
from ._sizes import wide


def _near_identity(shape: tuple[int, ...], is_symmetric: bool = False) -> Input:
    def make(rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal(shape) * 0.1 / shape[-1] ** 0.5
        return np.eye(shape[-2], shape[-1]) + noise + (noise.swapaxes(-1, -2) if is_symmetric else 0)

    return drawn(shape, make)


class _OfMatrix(Operator):
    cases = [wide((128, 128))]
    inputs = lambda shape: {"x": _near_identity(shape)}
    variants = FACTORISATION


class _Decomposition(_OfMatrix):
    """The factors' signs are arbitrary, so the check multiplies them together again."""

    differentiable = False
    reference = lambda x: x
    variants = FACTORISATION.but(shapes=[(3, 3), (33, 33), (256, 256), (1000, 4, 4)])


class Eigh(_Decomposition):
    inputs = lambda shape: {"x": _near_identity(shape, is_symmetric=True)}
    checked_through = lambda outputs: outputs[1] * outputs[0][..., None, :] @ outputs[1].swapaxes(-1, -2)
    torch = xp = "linalg.eigh"


class Svd(_Decomposition):
    checked_through = lambda outputs: outputs[0] * outputs[1][..., None, :] @ outputs[2]
    torch = xp = "linalg.svd"


class Lu(_Decomposition):
    checked_through = lambda outputs: outputs[0] @ outputs[1] @ outputs[2]
    torch = "linalg.lu"


class Eig(_Decomposition):
    cases = [wide((64, 64))]
    checked_through = lambda outputs, x: (
        x @ outputs[1] - outputs[1] * outputs[0][..., None, :] + (abs(outputs[1]) ** 2).sum(-2, keepdims=True)
    )
    reference = lambda x: np.ones_like(x)
    torch = numpy = "linalg.eig"
    variants = FACTORISATION.but(shapes=[(3, 3), (1000, 4, 4)])


class PseudoInverse(_OfMatrix):
    reference = lambda x: np.linalg.inv(x)
    torch = xp = "linalg.pinv"


class LogDeterminant(_OfMatrix):
    inputs = lambda shape: {"x": _near_identity(shape, is_symmetric=True)}
    # The logarithm is near zero, where it has no relative precision.
    checked_through = lambda outputs: np.exp(outputs.astype(float))
    differentiable = False
    reference = lambda x: np.linalg.det(x)
    torch = xp = lambda api, x: api.linalg.slogdet(x)[1]
    variants = _Decomposition.variants


class MatrixRank(_OfMatrix):
    inputs = lambda shape: {
        "whole": _near_identity(shape),
        "x": derived(shape, lambda whole: whole * (np.arange(shape[1]) % 2)),
    }
    differentiable = False
    reference = lambda x: x.shape[1] // 2
    torch = xp = lambda api, x: api.linalg.matrix_rank(x)


class ConditionNumber(_OfMatrix):
    differentiable = False
    reference = lambda x: (squares := np.linalg.eigvalsh(x.T @ x))[-1] ** 0.5 / squares[0] ** 0.5
    torch = numpy = "linalg.cond"


class MatrixNorm(_OfMatrix):
    cases = [wide((128, 128), order=order) for order in ("fro", 1, "nuc")]
    differentiable = False
    reference = lambda x, order: (
        abs(x).sum(0).max() if order == 1 else (x * x).sum() ** 0.5 if order == "fro" else np.linalg.svd(x)[1].sum()
    )
    torch = xp = lambda api, x, order: api.linalg.norm(x, order)


def _exponential(x: np.ndarray) -> np.ndarray:
    total = term = np.eye(len(x))
    for order in range(1, 24):
        total = total + (term := term @ x / order)
    return total


class MatrixExponential(_OfMatrix):
    reference = _exponential
    torch = "linalg.matrix_exp"


class _Solver(_OfMatrix):
    inputs = lambda shape: {"x": _near_identity(shape), "y": normal((shape[0], 16))}


class LeastSquares(_Solver):
    cases = [wide((512, 64))]
    differentiable = False
    reference = lambda x, y: np.linalg.solve(x.T @ x, x.T @ y)
    torch = lambda torch, x, y: torch.linalg.lstsq(x, y)[0]
    xp = lambda xp, x, y: xp.linalg.lstsq(x, y, None)[0]
    variants = FACTORISATION.but(shapes=[(4, 2), (16384, 4)])


class SolveTriangular(_Solver):
    reference = lambda x, y: np.linalg.solve(np.tril(x), y)
    torch = lambda torch, x, y: torch.linalg.solve_triangular(x, y, upper=False)


class CholeskySolve(_Solver):
    differentiable = False
    reference = lambda x, y: np.linalg.solve(np.tril(x) @ np.tril(x).T, y)
    torch = lambda torch, x, y: torch.cholesky_solve(y, x)


class _Product(Operator):
    cases = [wide((256, 256))]
    inputs = lambda shape: {"x": normal(shape), "y": normal(shape), "z": normal(shape)}
    variants = PRODUCT.but(shapes=[(4, 4), (127, 127)])


class MultiDot(_Product):
    reference = lambda x, y, z: x @ y @ z
    torch = numpy = lambda api, x, y, z: api.linalg.multi_dot([x, y, z])
    variants = _Product.variants.without("numpy float16")
    flops = lambda x: [Product(x[0] ** 3, "x", "y"), Product(x[0] ** 3, "x y", "z")]


class Addmm(_Product):
    reference = lambda x, y, z: x + y @ z
    torch = "addmm"
    variants = _Product.variants.also("autocast")
    flops = lambda y, output: Product(math.prod(output) * y[-1], "y", "z")


class Baddbmm(Addmm):
    cases = [wide((32, 64, 64))]
    torch = "baddbmm"
    variants = PRODUCT.but(shapes=[(1, 64, 64), (2048, 4, 4)])


class MatrixVector(_Product):
    cases = [wide((512, 512))]
    inputs = lambda shape: {"x": normal(shape), "y": normal(shape[1:])}
    reference = lambda x, y: (x * y).sum(1)
    aliases = ["mv"]
    torch = "mv"
    xp = lambda xp, x, y: x.dot(y)
    variants = PRODUCT.but(shapes=[(4, 4), (65536, 4), (4, 65536), (2048, 2048)])


class Vecdot(MatrixVector):
    inputs = lambda shape: {"x": normal(shape), "y": normal(shape)}
    reference = lambda x, y: (x.conj() * y).sum(1)
    torch = numpy = "linalg.vecdot"
    xp = None


class Inner(_Product):
    inputs = Vecdot.inputs
    reference = lambda x, y: x @ y.T
    torch = xp = "inner"
    variants = MultiDot.variants
    flops = lambda x, y: Product(x[0] * math.prod(y), "x", "y")


class Gram(_Product):
    """A matrix times its own transpose, for which NumPy calls another routine."""

    inputs = lambda shape: {"x": normal(shape)}
    reference = lambda x: np.einsum("ik,jk", x, x)
    torch = xp = lambda api, x: x @ x.T
    variants = MultiDot.variants
    flops = lambda x: Product(x[0] * math.prod(x), "x", "x")


class CondensedDistances(Operator):
    cases = [wide((128, 64))]
    reference = lambda x: np.linalg.norm(np.subtract(*x[np.array(np.triu_indices(len(x), 1))]), axis=1)
    torch = "nn.functional.pdist"
    variants = GENERAL.but(shapes=[(3, 2), (512, 3)], dtypes=["float64"])


def _dft(x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    for axis in axes:
        steps = np.arange(size := x.shape[axis])
        x = np.moveaxis(
            np.moveaxis(x, axis, -1) @ np.exp(-2j * np.pi * (np.outer(steps, steps) % size) / size), -1, axis
        )
    return x


class _Transform(Operator):
    plans = True
    differentiable = False
    # NumPy 1 transforms in double precision.
    output_dtypes = ["complex64", "complex128"]
    variants = TRANSFORM


class FftOfComplex(_Transform):
    name = "fft"
    implementation = "complex"
    cases = [wide((128, 512), dtype="complex128")]
    reference = lambda x: _dft(x, (1,))
    torch = xp = "fft.fft"
    variants = TRANSFORM.but(dtypes=["complex64", "float64"])


class Fftn(_Transform):
    cases = [wide((32, 32, 32), dtype="complex64")]
    reference = lambda x: _dft(x, (0, 1, 2))
    torch = xp = "fft.fftn"
    variants = TRANSFORM.but(shapes=[(4, 4, 4), (31, 37, 41)], dtypes=["complex128"])


class Rfft2(_Transform):
    cases = [wide((256, 256))]
    reference = lambda x: _dft(x, (0, 1))[:, : x.shape[1] // 2 + 1]
    torch = xp = "fft.rfft2"
    variants = TRANSFORM.but(shapes=[(8, 8), (251, 257)])


def _short_time(x: np.ndarray, window: np.ndarray) -> Any:
    frames = np.lib.stride_tricks.sliding_window_view(x, 256, axis=1)[:, ::64]
    return _dft(frames * window, (2,))[..., :129].swapaxes(1, 2)


class Stft(_Transform):
    cases = [wide((4, 16_000))]
    inputs = lambda shape: {"x": normal(shape), "window": derived((256,), lambda: np.hanning(256))}
    reference = _short_time
    torch = lambda torch, x, window: torch.stft(x, 256, 64, window=window, center=False, return_complex=True)
    variants = TRANSFORM.but(shapes=[(1, 256)])
