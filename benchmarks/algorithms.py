"""The keywords and operands that make an operator of another module take another algorithm."""

import numpy as np

from ._harness import Operator, distinct, indexes, integers, mask, normal, numbers, shape_rules, uniform
from ._harness.variant_rules import ANY_TYPE, COPYING, GENERAL, NO_VARIANTS, POINTWISE, REALS, SORTING
from ._references.probability import log_softmax, sigmoid
from ._sizes import IMAGES, MATRIX, WIDE_MODEL, wide

_SHAPES = [(4, 4), (1, 1000), (4096, 1024)]


class _WithScalar(Operator):
    implementation = "scalar"
    cases = [wide(MATRIX, scalar=scalar) for scalar in (3, 1)]
    inputs = lambda shape, dtype: {"x": numbers(shape, dtype)}
    variants = POINTWISE.but(dtypes=REALS, values=(), layouts=["strided"])


class AddScalar(_WithScalar):
    name = "add"
    reference = lambda x, scalar: x + scalar
    torch = chainer = xp = lambda api, x, scalar: x + scalar


class MultiplyByScalar(_WithScalar):
    name = "multiply"
    reference = lambda x, scalar: x * scalar
    torch = chainer = xp = lambda api, x, scalar: x * scalar


class FloorDivideByScalar(_WithScalar):
    name = "floor_divide"
    differentiable = False
    cases = [wide(MATRIX, dtype="int32", scalar=scalar) for scalar in (7, 8)]
    reference = lambda x, scalar: x // scalar
    torch = xp = lambda api, x, scalar: x // scalar


class CompareWithScalar(_WithScalar):
    name = "greater"
    differentiable = False
    reference = lambda x, scalar: x > scalar
    torch = xp = lambda api, x, scalar: x > scalar


class SpecialPowers(Operator):
    name = "power"
    implementation = "scalar"
    cases = [wide(MATRIX, exponent=exponent) for exponent in (3, 0, 1, -2, -0.5, 2.0)]
    inputs = lambda shape: {"x": uniform(shape, 0.5, 4)}
    differentiable = False
    reference = lambda x, exponent: np.exp(exponent * np.log(x))
    torch = xp = lambda api, x, exponent: x**exponent
    variants = NO_VARIANTS.but(dtypes=["bfloat16", "float64"], spellings=["function", "in_place"])


class AddOfTwoTypes(Operator):
    """One operand is converted on the way."""

    name = "add"
    implementation = "promoting"
    cases = [wide(MATRIX, dtype="float64")]
    inputs = lambda shape: {"x": normal(shape), "counts": indexes(shape, 100)}
    reference = torch = xp = "add"
    variants = NO_VARIANTS.but(shapes=_SHAPES, layouts=["strided"], spellings=None)


class AddWhere(Operator):
    name = "add"
    implementation = "where"
    cases = [wide(MATRIX, share=share) for share in (0.5, 0.99)]
    inputs = lambda shape, share: {"x": normal(shape), "y": normal(shape), "chosen": mask(shape, share)}
    in_place = ["x"]
    reference = lambda x, y, chosen: x + y * chosen
    numpy = lambda numpy, x, y, chosen: numpy.add(x, y, out=x, where=chosen)
    variants = NO_VARIANTS.but(dtypes=["float64"])


class ClipBetweenArrays(Operator):
    name = "clip"
    implementation = "arrays"
    cases = [WIDE_MODEL]
    inputs = lambda shape: {"x": normal(shape), "low": uniform(shape, -1, 0), "high": uniform(shape, 0, 1)}
    differentiable = False
    reference = lambda x, low, high: np.maximum(low, np.minimum(x, high))
    torch = xp = "clip"
    variants = POINTWISE.but(values=(), spellings=None)


class CastTo(Operator):
    name = "cast"
    implementation = "to"
    cases = [
        *(wide(MATRIX, to=name) for name in ("float16", "int32", "int64", "uint8", "bool", "complex64")),
        *(wide(MATRIX, dtype=name, to="float32") for name in ("uint8", "int64", "float16", "float64")),
        wide(MATRIX, to="bfloat16", only=["torch"]),
    ]
    inputs = lambda shape: {"x": integers(shape, 0, 100)}
    differentiable = False
    checked_through = lambda outputs, to: (
        outputs.real.astype(float),
        outputs.dtype.name in (to, to.replace("bfloat16", "float32")),
    )
    reference = lambda x, to: (1.0 * (x != 0) if to == "bool" else x, True)
    torch = lambda torch, x, to: x.to(getattr(torch, to))
    xp = lambda xp, x, to: x.astype(to)
    variants = NO_VARIANTS.but(shapes=_SHAPES, dtypes=["float64", "int64"], layouts=["strided", "transposed"])


class _OfWholeArray(Operator):
    implementation = "whole"
    cases = [WIDE_MODEL]
    inputs = lambda shape: {"x": uniform(shape, 0, 0.1)}
    variants = GENERAL.but(shapes=_SHAPES, dtypes=REALS, spellings=["method"])


class SumOfAll(_OfWholeArray):
    name = "sum"
    reference = lambda x: x.ravel() @ np.ones(x.size, np.int64)
    torch = chainer = xp = "sum"
    variants = _OfWholeArray.variants.but(dtypes=ANY_TYPE)


class MeanOfAll(_OfWholeArray):
    name = "mean"
    reference = lambda x: x.sum() / x.size
    torch = xp = "mean"
    variants = _OfWholeArray.variants.but(dtypes=["bfloat16", "float64"])


class MaxOfAll(_OfWholeArray):
    name = "max"
    differentiable = False
    reference = lambda x: np.sort(x, None)[-1]
    torch = xp = "max"


class AnyOfAll(_OfWholeArray):
    """It can stop at the first true element, if there is one."""

    name = "any"
    cases = [wide(MATRIX, share=share) for share in (0, 0.5)]
    inputs = lambda shape, share: {"x": mask(shape, share)}
    differentiable = False
    reference = lambda x: x.sum() > 0
    torch = xp = "any"


class SumOverImages(Operator):
    name = "sum"
    implementation = "axes"
    cases = [wide(IMAGES, axes=axes) for axes in ((0, 2, 3), (2, 3), (1,))]
    reference = lambda x, axes: np.einsum(x, range(4), [axis for axis in range(4) if axis not in axes])
    torch = chainer = xp = lambda api, x, axes: api.sum(x, axes)


class MaxWithIndex(Operator):
    name = "max"
    implementation = "with_index"
    cases = [wide(MATRIX, axis=axis) for axis in (1, 0)]
    inputs = lambda shape: {"x": distinct(shape, leading_axes=0)}
    reference = lambda x, axis: (x.max(axis), x.argmax(axis))
    torch = lambda torch, x, axis: torch.max(x, axis)


class VectorNormOfOrder(Operator):
    name = "vector_norm"
    implementation = "order"
    cases = [wide(MATRIX, order=order) for order in (1, 3, np.inf)]
    differentiable = False
    reference = lambda x, order: abs(x).max(1) if order == np.inf else (abs(x) ** order).sum(1) ** (1 / order)
    torch = xp = lambda api, x, order: api.linalg.norm(x, order, 1)
    variants = NO_VARIANTS


class _Sorting(Operator):
    cases = [wide((100_000,))]
    differentiable = False
    variants = SORTING.but(shapes=shape_rules.lengths)


class StableSort(_Sorting):
    name = "sort"
    implementation = "stable"
    reference = lambda x: np.sort(x)
    torch = lambda torch, x: torch.sort(x, stable=True)[0]
    numpy = lambda numpy, x: numpy.sort(x, kind="stable")


class SortVector(_Sorting):
    name = "sort"
    implementation = "vector"
    reference = lambda x: np.sort(x, kind="stable")
    xp = "sort"


class SortColumns(_Sorting):
    name = "sort"
    implementation = "columns"
    cases = [wide((1024, 64))]
    reference = lambda x: np.sort(x.T, kind="stable").T
    torch = lambda torch, x: torch.sort(x, 0)[0]
    xp = lambda xp, x: xp.sort(x, 0)
    variants = NO_VARIANTS


class StableArgsort(_Sorting):
    name = "argsort"
    implementation = "stable"
    reference = lambda x: np.lexsort([np.arange(len(x)), x])
    torch = lambda torch, x: torch.argsort(x, stable=True)
    numpy = lambda numpy, x: numpy.argsort(x, kind="stable")


class ArgsortWithTies(_Sorting):
    name = "argsort"
    implementation = "vector"
    checked_through = lambda outputs, x: (x[outputs], np.sort(outputs))
    reference = lambda x: (np.sort(x), np.arange(len(x)))
    torch = xp = "argsort"


class PartitionVector(_Sorting):
    name = "kth_value"
    implementation = "vector"
    reference = lambda x: np.sort(x)[len(x) // 2]
    torch = lambda torch, x: torch.kthvalue(x, len(x) // 2 + 1)[0]
    xp = lambda xp, x: xp.partition(x, len(x) // 2)[len(x) // 2]


class TopKOfMany(_Sorting):
    name = "top_k"
    implementation = "vector"
    cases = [wide((100_000,), k=k) for k in (5, 10_000)]
    reference = lambda x, k: np.sort(x)[: -k - 1 : -1]
    torch = lambda torch, x, k: torch.topk(x, k)[0]


class UniqueWithCounts(_Sorting):
    name = "unique"
    implementation = "inverse_and_counts"
    cases = [wide((20_000,), dtype="int64")]
    inputs = lambda shape: {"x": integers(shape, 0, shape[0])}
    reference = lambda x: (values := np.array(sorted(set(x))), at := np.searchsorted(values, x), np.bincount(at))
    torch = xp = lambda api, x: api.unique(x, return_inverse=True, return_counts=True)
    variants = _Sorting.variants.but(dtypes=["float64", "int32"])


class UniqueFloats(_Sorting):
    name = "unique"
    implementation = "floats"
    cases = [wide((20_000,))]
    reference = lambda x: np.array(sorted(set(x)))
    torch = xp = "unique"
    variants = _Sorting.variants.but(dtypes=["float64"])


class UniqueRows(_Sorting):
    name = "unique"
    implementation = "rows"
    cases = [wide((5000, 3), dtype="int64")]
    inputs = lambda shape: {"x": integers(shape, 0, 10)}
    reference = lambda x: np.array(sorted(set(map(tuple, x))))
    torch = lambda torch, x: torch.unique(x, dim=0)
    numpy = lambda numpy, x: numpy.unique(x, axis=0)
    variants = NO_VARIANTS


class IsinFew(_Sorting):
    """Operands of very unequal size."""

    name = "isin"
    implementation = "unequal"
    cases = [wide((size,), dtype="int64", among=among) for size, among in ((100_000, 3), (3, 100_000))]
    inputs = lambda shape, among: {"x": integers(shape, 0, 50), "y": integers((among,), 0, 50)}
    reference = lambda x, y: (x[:, None] == y).any(1)
    torch = xp = "isin"
    variants = NO_VARIANTS.but(dtypes=["float64", "uint8"], values=["wide_range"])


class TakeRows(Operator):
    name = "take"
    implementation = "rows"
    cases = [wide((65536, 1)), wide((4096, 64))]
    inputs = lambda shape: {"x": normal(shape), "rows": indexes(shape[:1], shape[0])}
    reference = lambda x, rows: x[rows]
    torch = lambda torch, x, rows: torch.index_select(x, 0, rows)
    xp = lambda xp, x, rows: xp.take(x, rows, 0)
    variants = COPYING


class EinsumOptimized(Operator):
    name = "einsum"
    implementation = "optimize"
    cases = [wide((64, 64))]
    inputs = lambda shape: {name: normal(shape) for name in "xyz"}
    reference = lambda x, y, z: x @ y @ z
    torch = lambda torch, x, y, z: torch.einsum("ij,jk,kl->il", x, y, z)
    xp = lambda xp, x, y, z: xp.einsum("ij,jk,kl->il", x, y, z, optimize=True)
    variants = NO_VARIANTS.but(shapes=[(3, 3)], dtypes=["float64"])


class GeluByTanh(Operator):
    name = "gelu"
    implementation = "tanh"
    cases = [WIDE_MODEL]
    reference = lambda x: x * sigmoid(2 * (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))
    torch = lambda torch, x: torch.nn.functional.gelu(x, approximate="tanh")


class SoftmaxOverChannels(Operator):
    name = "softmax"
    implementation = "channels"
    cases = [wide(IMAGES)]
    reference = lambda x: np.exp(log_softmax(x))
    torch = lambda torch, x: torch.softmax(x, 1)
    chainer = "softmax"


class SmoothedCrossEntropy(Operator):
    name = "softmax_cross_entropy"
    implementation = "smoothed"
    cases = [WIDE_MODEL]
    inputs = lambda shape: {"x": normal(shape), "labels": indexes(shape[:1], shape[1])}
    reference = lambda x, labels: -0.9 * (logs := log_softmax(x))[np.arange(len(x)), labels].mean() - 0.1 * logs.mean()
    torch = lambda torch, x, labels: torch.nn.functional.cross_entropy(x, labels, label_smoothing=0.1)
    # The sum overflows float16.
    variants = GENERAL.without("float16")


def _masked_attention(q: np.ndarray, k: np.ndarray, v: np.ndarray, bias: np.ndarray) -> np.ndarray:
    weights = np.exp(q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5 + bias)
    return weights / weights.sum(-1, keepdims=True) @ v


class MaskedAttention(Operator):
    """With one query, it is a step of decoding."""

    name = "attention"
    implementation = "masked"
    cases = [wide((2, 8, 128, 64), queries=queries) for queries in (128, 1)]
    inputs = lambda shape, queries: {
        "q": normal((*shape[:2], queries, shape[3])),
        "k": normal(shape),
        "v": normal(shape),
        "bias": normal((queries, shape[2])).constant(),
    }
    reference = _masked_attention
    torch = "nn.functional.scaled_dot_product_attention"
    variants = GENERAL.but(shapes=(), layouts=())
