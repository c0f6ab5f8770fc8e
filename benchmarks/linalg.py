"""Products of matrices and tensors, and factorisations."""

import math

import numpy as np

from ._harness import Case, Input, Operator, Product, drawn, normal, shape_rules
from ._harness.variant_rules import COPYING, FACTORISATION, GENERAL, PRODUCT
from ._sizes import MODEL

# Some of Chainer's functions take no other type.
_NOT_FLOAT32 = ("chainer float16", "chainer float64")


class _Product(Operator):
    inputs = lambda shape, other: {"x": normal(shape), "y": normal(other)}
    variants = PRODUCT


def _positive_definite(shape: tuple[int, ...]) -> Input:
    """A symmetric matrix near the identity, so that it is well conditioned and its determinant is near 1."""

    def make(rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal(shape) * 0.1 / shape[-1] ** 0.5
        return np.eye(shape[-1]) + noise + noise.swapaxes(-1, -2)

    return drawn(shape, make)


def _symmetric(x: np.ndarray) -> np.ndarray:
    """Symmetrise a reference's input, because the frameworks' gradients assume a symmetric matrix."""
    return (x + x.swapaxes(-1, -2)) / 2


class _Factorisation(Operator):
    cases = [Case((128, 128))]
    inputs = lambda shape: {"x": _positive_definite(shape)}
    variants = FACTORISATION


def _of_matrices(x: tuple[int, ...], output: tuple[int, ...]) -> Product:
    return Product(math.prod(output) * x[-1], "x", "y")


def _of_einsum(x: tuple[int, ...], y: tuple[int, ...], spec: str) -> Product:
    """One term for each combination of the indexes."""
    letters = spec.partition("->")[0].replace(",", "")
    return Product(math.prod(dict(zip(letters, x + y, strict=True)).values()), "x", "y")


class Matmul(_Product):
    cases = [
        Case((256, 512), other=(512, 256)),
        Case((256, 512), other=(512, 256), layout="transposed"),
        Case((256, 512), other=(512, 256), dtype="float64"),
        Case((64, 64), other=(64, 64), dtype="float16"),
        Case((64, 64), other=(64, 64), dtype="int32", only=("numpy", "cupy")),
        Case((1024, 1024), other=(1024, 1)),
        Case((4, 4), other=(4, 4)),
    ]
    inputs = lambda shape, other: {"x": normal(shape, 3), "y": normal(other, 3)}
    plans = True
    reference = lambda x, y: np.einsum("ij,jk", x, y)
    torch = chainer = xp = "matmul"
    variants = PRODUCT.but(shapes=shape_rules.matrix_products, spellings=["operator", "out"]).also(
        "autocast", "compile"
    )
    flops = _of_matrices
    large_case = Case((32, 1024), other=(1024, 512))


class BatchMatmul(_Product):
    cases = [Case((32, 64, 64), other=(32, 64, 64)), Case((2048, 4, 4), other=(2048, 4, 4))]
    aliases = ["bmm"]
    reference = lambda x, y: np.einsum("bij,bjk->bik", x, y)
    torch = "bmm"
    chainer = "batch_matmul"
    xp = "matmul"
    variants = (
        PRODUCT.but(
            shapes=[(1, 64, 64), (256, 1, 64), (4096, 3, 3), (7, 65, 63)],
            layouts=["strided", "transposed", "broadcast"],
            plans=True,
        )
        .also("autocast")
        .without(*_NOT_FLOAT32)
    )
    flops = _of_matrices
    large_case = True


class Linear(Operator):
    cases = [Case((128, 512), width=512), Case((1, 512), width=512)]
    inputs = lambda shape, width: {"x": normal(shape), "W": normal((width, shape[1])), "b": normal((width,))}
    reference = lambda x, W, b: x @ W.T + b
    torch = "nn.functional.linear"
    chainer = "linear"
    xp = lambda xp, x, W, b: x @ W.T + b
    variants = GENERAL.but(shapes=[(2, 512), (127, 511), (1024, 512), (4096, 4)], plans=True).also(
        "autocast", "compile"
    )
    flops = lambda x, W: Product(x[0] * math.prod(W))
    large_case = Case((32, 1024), width=512)


class Bilinear(Operator):
    """The output axis of W comes first in PyTorch and last in Chainer."""

    cases = [Case((64, 32))]
    inputs = lambda shape: {"x": normal(shape), "y": normal(shape), "W": normal(shape[1:] * 3)}
    reference = lambda x, y, W: np.einsum("bi,bj,ijk->bk", x, y, W, optimize=True)
    torch = lambda torch, x, y, W: torch.nn.functional.bilinear(x, y, W.permute(2, 0, 1))
    chainer = "bilinear"
    variants = GENERAL.without(*_NOT_FLOAT32)
    flops = lambda x, W: [Product(x[0] * math.prod(W)), Product(x[0] * math.prod(W[1:]), "x W", "y")]


class Einsum(_Product):
    cases = [
        Case((8, 4, 32, 32), other=(8, 4, 32, 32), spec="bhqd,bhkd->bhqk"),
        Case((256, 1024), other=(256, 1024), spec="ij,ij->i"),
        Case((4, 4), other=(4, 4), spec="ij,jk->ik"),
    ]
    plans = True
    reference = lambda x, y, spec: np.einsum(spec, x, y, optimize=True)
    torch = chainer = xp = lambda api, x, y, spec: api.einsum(spec, x, y)
    flops = _of_einsum
    large_case = True


class Tensordot(_Product):
    cases = [Case((64, 32, 32), other=(32, 32, 64))]
    reference = lambda x, y: x.reshape(len(x), -1) @ y.reshape(-1, y.shape[2])
    torch = chainer = xp = lambda api, x, y: api.tensordot(x, y, 2)
    flops = lambda x, y: Product(x[0] * math.prod(y), "x", "y")


class Dot(_Product):
    cases = [Case((262144,), other=(262144,))]
    inputs = lambda shape: {
        "x": drawn(shape, lambda rng: rng.random(shape)),
        "y": drawn(shape, lambda rng: rng.random(shape)),
    }
    reference = lambda x, y: (x * y).sum()
    torch = xp = "dot"
    variants = PRODUCT.but(shapes=shape_rules.lengths, dtypes=[*PRODUCT.dtypes, "int64"])


class Outer(_Product):
    cases = [Case((512,), other=(512,))]
    reference = lambda x, y: x[:, None] * y
    torch = xp = "outer"
    variants = PRODUCT.but(shapes=[(3,), (2048,)])


class Kron(_Product):
    cases = [Case((32, 32), other=(16, 16))]
    reference = lambda x, y: np.einsum("ij,kl->ikjl", x, y).reshape(len(x) * len(y), -1)
    torch = xp = "kron"
    # PyTorch raises an error if just one operand is transposed.
    variants = PRODUCT.without("torch transposed")


class Cross(_Product):
    cases = [Case((32768, 3), other=(32768, 3))]
    reference = lambda x, y: x[:, [1, 2, 0]] * y[:, [2, 0, 1]] - x[:, [2, 0, 1]] * y[:, [1, 2, 0]]
    torch = "linalg.cross"
    xp = "cross"
    large_case = True


class PairwiseDistances(_Product):
    cases = [Case((128, 64), other=(128, 64))]
    reference = lambda x, y: np.sqrt(((x[:, None] - y) ** 2).sum(axis=2))
    torch = "cdist"
    variants = PRODUCT.but(dtypes=["float64"])


class Tril(Operator):
    cases = [MODEL]
    reference = lambda x: x * (np.arange(len(x))[:, None] >= np.arange(x.shape[1]))
    torch = xp = "tril"
    variants = COPYING.but(shapes=[(4, 4), (32768, 8), (2048, 2048)])


class Trace(_Factorisation):
    reference = lambda x: np.einsum("ii", x)
    torch = xp = "trace"


class MatrixPower(_Factorisation):
    reference = lambda x: x @ x @ x @ x @ x
    torch = xp = lambda api, x: api.linalg.matrix_power(x, 5)
    # The fifth power takes two squarings and one more product.
    flops = lambda x: Product(3 * x[0] ** 3, "x", "x")


class Inverse(_Factorisation):
    reference = lambda x: np.linalg.solve(x, np.eye(len(x)))
    torch = xp = "linalg.inv"
    chainer = "inv"


class Determinant(_Factorisation):
    reference = lambda x: np.exp(np.linalg.slogdet(x)[1])
    torch = xp = "linalg.det"
    chainer = "det"


class Solve(_Factorisation):
    inputs = lambda shape: {"x": _positive_definite(shape), "y": normal(shape)}
    reference = lambda x, y: np.linalg.inv(x) @ y
    torch = xp = "linalg.solve"


class Cholesky(_Factorisation):
    reference = lambda x: np.linalg.cholesky(_symmetric(x))
    torch = xp = "linalg.cholesky"
    chainer = "cholesky"


class Qr(_Factorisation):
    """The signs of R's rows are arbitrary, so the output is R with each element squared."""

    reference = lambda x: np.linalg.cholesky(x.T @ x).T ** 2
    torch = xp = lambda api, x: api.linalg.qr(x)[1] ** 2


class Eigenvalues(_Factorisation):
    reference = lambda x: np.linalg.svd(_symmetric(x), compute_uv=False)[::-1]
    torch = xp = "linalg.eigvalsh"
    # The values of a large matrix lie too close together for float32 to give their gradients.
    variants = FACTORISATION.without("384x384 backward")


class SingularValues(_Factorisation):
    reference = lambda x: np.sqrt(np.linalg.eigvalsh(x.T @ x))[::-1]
    torch = "linalg.svdvals"
    xp = lambda xp, x: xp.linalg.svd(x, compute_uv=False)
    # The values of a large matrix lie too close together for float32 to give their gradients.
    variants = FACTORISATION.without("384x384 backward")
