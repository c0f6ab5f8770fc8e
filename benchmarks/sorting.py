"""Sorting, searching and sets. Their kernels branch on the values, so the order of the data is a parameter."""

import numpy as np

from ._harness import Case, Input, Operator, distinct, drawn, shape_rules, uniform
from ._harness.variant_rules import FLOATS, GENERAL, SORTING

_COUNT = (100_000,)
_ROWS = Case((64, 1001))
# The range of the values decides between a table, a hash and a sort.
_SETS = SORTING.but(
    shapes=shape_rules.lengths,
    dtypes=["uint8", "int16", "int32"],
    values=[*SORTING.values, "narrow_range", "wide_range"],
)


def _keys(shape: tuple[int, ...], order: str) -> Input:
    def make(rng: np.random.Generator) -> np.ndarray:
        if order == "few_distinct":
            return rng.integers(0, 16, shape)
        return np.arange(shape[0]) if order == "sorted" else rng.permutation(shape[0])

    return drawn(shape, make)


def _orders(*orders: str, shape: tuple[int, ...] = _COUNT) -> list[Case]:
    return [Case(shape, dtype="int64", order=order) for order in orders]


class _OfKeys(Operator):
    inputs = lambda shape, order=None: {"x": _keys(shape, order) if order else distinct(shape, leading_axes=1)}
    variants = SORTING


class Sort(_OfKeys):
    cases = [_ROWS, *_orders("random", "sorted", "few_distinct")]
    reference = lambda x: np.take_along_axis(x, np.argsort(x, kind="stable"), -1)
    torch = lambda torch, x: torch.sort(x)[0]
    xp = "sort"
    variants = SORTING.but(shapes=shape_rules.rows, values=[*SORTING.values, "nan"])
    large_case = True


class Argsort(_OfKeys):
    """Keys are unique, because an unstable sort may return equal keys in any order."""

    cases = [_ROWS, *_orders("random", "sorted")]
    differentiable = False
    reference = lambda x: np.argsort(x, kind="stable")
    torch = xp = "argsort"
    variants = SORTING.but(
        shapes=shape_rules.rows, dtypes=["float16", "float64", "int16", "int32", "int64"], values=["sorted", "reversed"]
    )
    large_case = True


class KthValue(_OfKeys):
    cases = [_ROWS]
    reference = lambda x: np.sort(x)[:, 100]
    torch = lambda torch, x: torch.kthvalue(x, 101)[0]
    xp = lambda xp, x: xp.partition(x, 100)[:, 100]
    large_case = True


class TopK(_OfKeys):
    cases = [_ROWS]
    aliases = ["topk"]
    reference = lambda x: np.sort(x)[:, :-11:-1]
    torch = lambda torch, x: torch.topk(x, 10)[0]
    large_case = True


class Median(_OfKeys):
    """Rows have an odd length, because the frameworks define the median of an even count differently."""

    cases = [_ROWS]
    reference = lambda x: np.sort(x)[:, x.shape[1] // 2]
    torch = lambda torch, x: torch.median(x, 1)[0]
    xp = lambda xp, x: xp.median(x, 1)
    variants = SORTING.but(dtypes=FLOATS)
    large_case = True


class Quantile(_OfKeys):
    cases = [Case((64, 1002))]
    # NumPy 1 and CuPy interpolate in float64.
    output_dtypes = {name: ["float32", "float64"] for name in ("numpy", "cupy")}
    reference = lambda x: np.sort(x)[:, 250:252] @ [0.75, 0.25]
    torch = xp = lambda api, x: api.quantile(x, 0.25, 1)
    variants = SORTING.but(dtypes=["float64"])
    large_case = True


class Lexsort(Operator):
    cases = [Case((2, 20_000), dtype="int64")]
    inputs = lambda shape: {"x": drawn(shape, lambda rng: [rng.permutation(shape[1]), rng.integers(0, 16, shape[1])])}
    reference = lambda x: np.argsort(x[1] * x.shape[1] + x[0])
    xp = "lexsort"
    variants = GENERAL.but(shapes=[(2, 10), (2, 200_000)], dtypes=["int32"])


class Searchsorted(Operator):
    cases = _orders("random", "sorted", shape=(20_000,))
    inputs = lambda shape, order: {"edges": drawn(shape, lambda: 2 * np.arange(shape[0])), "x": _keys(shape, order)}
    reference = lambda x: (x + 1) // 2
    torch = xp = "searchsorted"
    variants = SORTING.but(shapes=shape_rules.lengths, dtypes=["int32"], values=["reversed", "few_distinct"])


class Interp(Operator):
    cases = [Case((20_000,))]
    inputs = lambda shape: {
        "x": uniform(shape, 0, 999),
        "knots": drawn((1000,), lambda: np.arange(1000)),
        "values": uniform((1000,), 0, 1),
    }
    reference = lambda x, values: values[x.astype(int)] + x % 1 * np.diff(values)[x.astype(int)]
    output_dtypes = ["float64"]
    xp = "interp"
    variants = SORTING.but(shapes=shape_rules.lengths, dtypes=["float64"])


class Unique(_OfKeys):
    cases = _orders("random", "few_distinct", shape=(20_000,))
    reference = lambda x: np.array(sorted(set(x.tolist())))
    torch = xp = "unique"
    variants = _SETS


class _OfTwoSets(Operator):
    cases = [Case((20_000,), dtype="int64")]
    inputs = lambda shape: {name: drawn(shape, lambda rng: rng.integers(0, 2 * shape[0], shape)) for name in "xy"}
    variants = _SETS


class Isin(_OfTwoSets):
    reference = lambda x, y: np.bincount(y, minlength=x.max() + 1)[x] > 0
    torch = xp = "isin"


class Intersection(_OfTwoSets):
    reference = lambda x, y: np.array(sorted(set(x.tolist()) & set(y.tolist())))
    xp = "intersect1d"


class Union(_OfTwoSets):
    reference = lambda x, y: np.array(sorted({*x.tolist(), *y.tolist()}))
    xp = "union1d"


class SetDifference(_OfTwoSets):
    reference = lambda x, y: np.array(sorted(set(x.tolist()) - set(y.tolist())))
    xp = "setdiff1d"
