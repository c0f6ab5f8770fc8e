"""Joining, splitting and copying."""

import numpy as np

from ._harness import Case, Operator, normal, shape_rules
from ._harness.variant_rules import COPYING, FLOATS, GENERAL, REALS
from ._sizes import HALF, IMAGES, MATRIX, MODEL, STRIDED, TINY, TRANSPOSED


class _OfMany(Operator):
    """A function of a list of `shape[0]` arrays: a few large ones, or many small ones."""

    cases = [Case((4, 256, 256), axis=0), Case((4, 256, 256), axis=1), Case((200, 4, 4), axis=0)]
    inputs = lambda shape: {"x": normal(shape).pieces(every=shape)}
    variants = COPYING.but(shapes=shape_rules.operands)


class _OfOne(Operator):
    cases = [MODEL]
    variants = COPYING.but(shapes=shape_rules.rows)


class Concatenate(_OfMany):
    reference = lambda x, axis: np.moveaxis(x, 0, axis).reshape((-1, x.shape[2]) if axis == 0 else (x.shape[1], -1))
    torch = lambda torch, x, axis: torch.cat(x, axis)
    chainer = lambda F, x, axis: F.concat(x, axis)
    xp = lambda xp, x, axis: xp.concatenate(x, axis)


class Stack(_OfMany):
    reference = lambda x, axis: np.moveaxis(x, 0, axis)
    torch = chainer = xp = lambda api, x, axis: api.stack(x, axis)


class PadSequence(_OfMany):
    """Each sequence is one step shorter than the one before."""

    cases = [Case((32, 64, 128))]
    # In Chainer 1, `len` of a variable is its number of elements.
    since = {"chainer": 2}
    reference = lambda x: x * (np.arange(len(x))[:, None] + np.arange(x.shape[1]) < x.shape[1])[..., None]
    torch = lambda torch, x: torch.nn.utils.rnn.pad_sequence([s[: len(s) - n] for n, s in enumerate(x)], True)
    chainer = lambda F, x: F.pad_sequence([s[: len(s) - n] for n, s in enumerate(x)])
    variants = GENERAL.but(shapes=[(2, 64, 128), (60, 64, 1)])


class Split(Operator):
    cases = [Case(MATRIX, parts=4), Case(MATRIX, parts=128)]
    reference = lambda x, parts: list(x.reshape(len(x), parts, -1).swapaxes(0, 1))
    torch = lambda torch, x, parts: torch.chunk(x, parts, 1)
    chainer = lambda F, x, parts: F.split_axis(x, parts, 1)
    xp = lambda xp, x, parts: xp.split(x, parts, 1)
    variants = COPYING


class Tile(Operator):
    cases = [Case((128, 256))]
    reference = lambda x: np.block([[x] * 4] * 2)
    torch = chainer = xp = lambda api, x: api.tile(x, (2, 4))
    variants = COPYING.but(shapes=[(2, 2), (32768, 1), (1, 32768)])


class Repeat(Operator):
    cases = [Case((128, 256))]
    reference = lambda x: np.kron(x, np.ones((1, 4)))
    torch = lambda torch, x: torch.repeat_interleave(x, 4, 1)
    chainer = xp = lambda api, x: api.repeat(x, 4, 1)
    variants = Tile.variants
    large_case = True


class Roll(_OfOne):
    reference = lambda x: np.hstack([x[:, -3:], x[:, :-3]])
    torch = xp = lambda api, x: api.roll(x, 3, 1)
    large_case = True


class Flip(_OfOne):
    """PyTorch returns a copy, and the other frameworks a view."""

    reference = lambda x: x[:, ::-1]
    torch = chainer = xp = "fliplr"


class Copy(Operator):
    """Copies from each layout into contiguous memory."""

    cases = [MODEL, TINY, STRIDED, TRANSPOSED, Case(IMAGES, layout="channels_last", only=("torch", "numpy", "cupy"))]
    aliases = ["clone"]
    copies = True
    reference = lambda x: x
    torch = lambda torch, x: x.clone(memory_format=torch.contiguous_format)
    xp = lambda xp, x: x.copy("C")
    variants = COPYING.but(shapes=shape_rules.rows, layouts=["strided", "transposed", "broadcast"])
    large_case = True


class Cast(Operator):
    cases = [MODEL, HALF]
    aliases = ["astype"]
    output_dtypes = ["float64"]
    reference = lambda x: x
    torch = lambda torch, x: x.double()
    chainer = lambda F, x: F.cast(x, np.float64)
    xp = lambda xp, x: x.astype(np.float64)
    variants = COPYING.but(shapes=shape_rules.rows, dtypes=[*REALS, "bool"])
    large_case = True


class Reshape(Operator):
    """Returns a view for a contiguous input, and a copy for a transposed one."""

    cases = [MODEL, TRANSPOSED]
    reference = lambda x: x.flatten()
    torch = chainer = xp = lambda api, x: api.reshape(x, (-1,))


class Transpose(Operator):
    cases = [Case(IMAGES)]
    aliases = ["permute"]
    reference = lambda x: np.moveaxis(x, 1, -1)
    torch = lambda torch, x: x.permute(0, 2, 3, 1)
    chainer = xp = lambda api, x: api.transpose(x, (0, 2, 3, 1))


class BroadcastTo(Operator):
    cases = [Case((1, 1024), rows=256)]
    reference = lambda x, rows: x.repeat(rows, axis=0)
    torch = chainer = xp = lambda api, x, rows: api.broadcast_to(x, (rows, x.shape[1]))
    variants = GENERAL.but(shapes=())


class Fill(_OfOne):
    differentiable = False
    reference = lambda x: x * 0 + 2.5
    torch = xp = lambda api, x: api.full_like(x, 2.5)
    variants = _OfOne.variants.but(dtypes=FLOATS)
