"""Sparse matrices. Each is made from a dense one before the clock starts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._harness import Input, Operator, drawn, indexes, normal, staged
from ._harness.variant_rules import NO_VARIANTS
from ._sizes import wide


def _mostly_zeros(shape: tuple[int, ...], density: float) -> Input:
    return drawn(shape, lambda rng: rng.uniform(1, 2, shape) * (rng.random(shape) < density))


def _stored(x: Any, form: str) -> Any:
    return x.to_sparse_csr() if form == "csr" else x.to_sparse()


def _on_sparse(function: Callable[..., Any]) -> staged:
    def prepare(torch: Any, x: Any, y: Any, form: str) -> Callable[[], Any]:
        sparse = _stored(x, form)
        return lambda: function(torch, sparse, y)

    return staged(prepare)


class _Sparse(Operator):
    cases = [wide((512, 512), density=density, form=form) for form in ("coo", "csr") for density in (0.02, 0.3)]
    inputs = lambda shape, density: {"x": _mostly_zeros(shape, density), "y": normal((shape[1], 32))}
    differentiable = False
    variants = NO_VARIANTS.but(shapes=[(16, 16), (2048, 2048)], dtypes=["float64"])


class SparseMatmul(_Sparse):
    reference = lambda x, y: x @ y
    torch = _on_sparse(lambda torch, sparse, y: sparse @ y)


class SparseMatvec(_Sparse):
    inputs = lambda shape, density: {"x": _mostly_zeros(shape, density), "y": normal(shape[1:])}
    reference = SparseMatmul.reference
    torch = _on_sparse(lambda torch, sparse, y: torch.mv(sparse, y))


class ToDense(_Sparse):
    reference = lambda x: x
    torch = _on_sparse(lambda torch, sparse, y: sparse.to_dense())


class ToSparse(_Sparse):
    reference = lambda x: x[x != 0]
    torch = lambda torch, x, form: _stored(x, form).values()


class SparseSum(_Sparse):
    cases = _Sparse.cases[:2]
    reference = lambda x: x.sum(0)[x.any(0)]
    torch = _on_sparse(lambda torch, sparse, y: torch.sparse.sum(sparse, 0).values())


class SparseAdd(_Sparse):
    inputs = lambda shape, density: {"x": _mostly_zeros(shape, density), "y": normal(shape)}
    reference = lambda x, y: x + y
    torch = _on_sparse(lambda torch, sparse, y: y + sparse)


class SparseSoftmax(SparseSum):
    reference = lambda x: ((weights := np.exp(x) * (x != 0)) / weights.sum(1, keepdims=True))[x != 0]
    torch = _on_sparse(lambda torch, sparse, y: torch.sparse.softmax(sparse, 1).values())


class Coalesce(_Sparse):
    cases = [wide((50_000,))]
    inputs = lambda shape: {"places": indexes((1, *shape), shape[0]), "x": normal(shape)}
    reference = lambda places, x: np.bincount(places[0], x)[np.unique(places)]
    torch = lambda torch, places, x: torch.sparse_coo_tensor(places, x, x.shape).coalesce().values()
    variants = _Sparse.variants.but(shapes=[(16,)])
