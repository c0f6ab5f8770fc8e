"""Embedding, gathering and scattering."""

from typing import Any

import numpy as np

from ._harness import Case, Operator, drawn, indexes, mask, normal, shape_rules
from ._harness.variant_rules import COPYING, GENERAL
from ._sizes import MATRIX, MODEL


class Embedding(Operator):
    cases = [Case((2048, 128), tokens=(32, 32))]
    inputs = lambda shape, tokens: {"ids": indexes(tokens, shape[0]), "W": normal(shape)}
    reference = lambda ids, W: W.take(ids, axis=0)
    torch = "nn.functional.embedding"
    chainer = "embed_id"
    xp = lambda xp, ids, W: W[ids]
    variants = COPYING.also("compile")


class EmbeddingBag(Operator):
    cases = [Case((2048, 128), tokens=(128, 32))]
    inputs = Embedding.inputs
    reference = lambda ids, W: W[ids].mean(axis=1)
    torch = "nn.functional.embedding_bag"


class Take(Operator):
    """Selects columns, which, unlike the rows that an embedding selects, are not contiguous."""

    cases = [Case((64, 1024))]
    inputs = lambda shape: {"x": normal(shape), "columns": indexes(shape[1:], shape[1])}
    since = {"chainer": 2}
    reference = lambda x, columns: x.T[columns].T
    torch = lambda torch, x, columns: torch.index_select(x, 1, columns)
    chainer = lambda F, x, columns: F.get_item(x, (slice(None), columns))
    xp = lambda xp, x, columns: xp.take(x, columns, 1)
    variants = COPYING.but(shapes=shape_rules.rows)
    large_case = True


class Gather(Operator):
    cases = [MODEL]
    inputs = lambda shape: {"x": normal(shape), "columns": indexes(shape, shape[1])}
    reference = lambda x, columns: x[np.arange(len(x))[:, None], columns]
    torch = lambda torch, x, columns: torch.gather(x, 1, columns)
    xp = lambda xp, x, columns: xp.take_along_axis(x, columns, 1)
    variants = COPYING.but(shapes=shape_rules.rows)
    large_case = True


class SelectItem(Operator):
    cases = [MODEL]
    inputs = lambda shape: {"x": normal(shape), "columns": indexes(shape[:1], shape[1])}
    reference = lambda x, columns: x[np.arange(len(x)), columns]
    chainer = "select_item"
    large_case = True


class _Masked(Operator):
    cases = [Case(MATRIX, share=0.5)]
    inputs = lambda shape, share: {"x": normal(shape), "chosen": mask(shape, share)}
    variants = COPYING


class MaskedSelect(_Masked):
    cases = [Case((64, 1024), share=share) for share in (0.5, 0.01)]
    since = {"chainer": 2}
    reference = lambda x, chosen: x.ravel()[np.flatnonzero(chosen)]
    torch = "masked_select"
    chainer = "get_item"
    xp = lambda xp, x, chosen: x[chosen]


class MaskedFill(_Masked):
    reference = lambda x, chosen: np.where(chosen, -9.0, x)
    torch = lambda torch, x, chosen: x.masked_fill(chosen, -9.0)
    variants = GENERAL
    large_case = True


class Nonzero(_Masked):
    differentiable = False
    cases = [Case((262144,), share=share) for share in (0.5, 0.01)]
    inputs = lambda shape, share: {"x": mask(shape, share)}
    reference = lambda x: np.arange(len(x))[x]
    torch = lambda torch, x: torch.nonzero(x, as_tuple=True)
    xp = "nonzero"
    variants = GENERAL.but(shapes=shape_rules.lengths)


def _add_at(xp: Any, x: Any, places: Any, values: Any) -> Any:
    y = x.copy()
    xp.add.at(y, places, values)
    return y


class AddAt(Operator):
    """A scatter-add in which most indexes repeat."""

    cases = [Case((1000,), count=100_000)]
    inputs = lambda shape, count: {
        "x": normal(shape),
        "places": indexes((count,), shape[0]),
        "values": normal((count,)),
    }
    reference = lambda x, places, values: x + np.bincount(places, values, len(x))
    torch = lambda torch, x, places, values: torch.scatter_add(x, 0, places, values)
    chainer = "scatter_add"
    xp = _add_at
    variants = GENERAL.but(shapes=[(10,), (1_000_000,)], dtypes=["float64"])


def _put(xp: Any, x: Any, places: Any, values: Any) -> Any:
    y = x.copy()
    xp.put(y, places, values)
    return y


class Scatter(Operator):
    cases = [Case((262144,), count=65536)]
    inputs = lambda shape, count: {
        "x": normal(shape),
        "places": drawn((count,), lambda rng: rng.permutation(shape[0])[:count], "index"),
        "values": normal((count,)),
    }
    aliases = ["put"]
    reference = lambda x, places, values: x + np.bincount(places, values - x[places], len(x))
    torch = lambda torch, x, places, values: torch.scatter(x, 0, places, values)
    xp = _put
    variants = GENERAL.but(shapes=[(65536,), (4_000_000,)])


class OneHot(Operator):
    cases = [Case((256,), classes=1000)]
    inputs = lambda shape, classes: {"x": indexes(shape, classes)}
    differentiable = False
    output_dtypes = ["int64"]
    reference = lambda x, classes: x[:, None] == np.arange(classes)
    torch = lambda torch, x, classes: torch.nn.functional.one_hot(x, classes)


class Diagonal(Operator):
    cases = [Case((512, 512))]
    reference = lambda x: x.ravel()[:: len(x) + 1]
    torch = chainer = xp = "diagonal"
    variants = COPYING.but(shapes=[(4, 4)])
