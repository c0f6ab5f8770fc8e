"""Layers as objects: Chainer's links and PyTorch's modules, whose own code runs around the function's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._harness import Operator, Product, indexes, normal, staged, uniform
from ._harness.variant_rules import NO_VARIANTS
from ._references.layers import batch_normalized
from ._references.probability import attend, sigmoid
from ._references.windows import convolve
from ._sizes import wide


def _link(kind: str, sizes: tuple[Any, ...], arguments: tuple[Any, ...], **weights: Any) -> Callable[[], Any]:
    """A Chainer link that computes with these weights. Two underscores in a name lead to a child's weight."""
    import chainer

    link = getattr(chainer.links, kind)(*sizes)
    if not isinstance(arguments[0], np.ndarray) and not isinstance(getattr(arguments[0], "data", None), np.ndarray):
        link.to_gpu()
    for path, weight in weights.items():
        child, _, name = path.rpartition("__")
        vars(getattr(link, child) if child else link)[name] = weight
    return lambda: link(*arguments)


def _module(module: Any, arguments: tuple[Any, ...], **weights: Any) -> Callable[[], Any]:
    module.to(arguments[0].device)
    for name, weight in weights.items():
        delattr(module, name)
        setattr(module, name, weight)
    return lambda: module(*arguments)


class _Layer(Operator):
    """The declared case is small, so that the layer's own code weighs."""

    cases = [wide((4, 32))]
    since = {"chainer": 2}
    variants = NO_VARIANTS.but(shapes=[(128, 256)], modes=["inference"])


class LinearLayer(_Layer):
    name = "linear"
    implementation = "layer"
    inputs = lambda shape: {"x": normal(shape), "W": normal(shape[1:] * 2), "b": normal(shape[1:])}
    reference = lambda x, W, b: x @ W.T + b
    torch = staged(lambda torch, x, W, b: _module(torch.nn.Linear(*W.shape), (x,), weight=W, bias=b))
    chainer = staged(lambda F, x, W, b: _link("Linear", W.shape, (x,), W=W, b=b))
    flops = lambda x, W: Product(x[0] * math.prod(W))


class ConvolutionLayer(_Layer):
    name = "convolution_2d"
    implementation = "layer"
    cases = [wide((1, 4, 8, 8))]
    inputs = lambda shape: {"x": normal(shape), "W": normal((4, 4, 3, 3))}
    reference = lambda x, W: convolve(x, W)
    torch = staged(lambda torch, x, W: _module(torch.nn.Conv2d(4, 4, 3, bias=False), (x,), weight=W))
    chainer = staged(lambda F, x, W: _link("Convolution2D", (4, 4, 3, 1, 0, True), (x,), W=W))
    variants = _Layer.variants.but(shapes=())
    flops = lambda W, output: Product(math.prod(output) * math.prod(W[1:]))


class BatchNormalizationLayer(_Layer):
    """It also updates its running statistics."""

    name = "batch_normalization"
    implementation = "layer"
    inputs = lambda shape: {"x": normal(shape), "gamma": uniform(shape[1:], 0.5, 1.5), "beta": normal(shape[1:])}
    reference = batch_normalized
    torch = staged(
        lambda torch, x, gamma, beta: _module(torch.nn.BatchNorm1d(len(beta), 2e-5), (x,), weight=gamma, bias=beta)
    )
    chainer = staged(lambda F, x, gamma, beta: _link("BatchNormalization", beta.shape, (x,), gamma=gamma, beta=beta))
    variants = _Layer.variants.but(modes=())


class EmbeddingLayer(_Layer):
    name = "embedding"
    implementation = "layer"
    inputs = lambda shape: {"ids": indexes(shape[:1], shape[0]), "W": normal(shape)}
    reference = lambda ids, W: W[ids]
    torch = staged(lambda torch, ids, W: _module(torch.nn.Embedding(*W.shape), (ids,), weight=W))
    chainer = staged(lambda F, ids, W: _link("EmbedID", W.shape, (ids,), W=W))


class Scale(_Layer):
    inputs = lambda shape: {"x": normal(shape), "W": normal(shape[1:])}
    reference = lambda x, W: x * W
    chainer = staged(lambda F, x, W: _link("Scale", (1, W.shape), (x,), W=W))


class Bias(Scale):
    reference = lambda x, W: x + W
    chainer = staged(lambda F, x, W: _link("Bias", (1, W.shape), (x,), b=W))


class Highway(_Layer):
    inputs = lambda shape: {"x": normal(shape), **{name: normal(shape[1:] * 2, shape[1] ** -0.5) for name in "WT"}}
    reference = lambda x, W, T: x + sigmoid(x @ T.T) * (np.maximum(x @ W.T, 0) - x)
    chainer = staged(lambda F, x, W, T: _link("Highway", (len(W), True), (x,), plain__W=W, transform__W=T))


def _cell_inputs(shape: tuple[int, ...], gates: int) -> dict[str, Any]:
    weights = normal((gates * shape[1], shape[1]), shape[1] ** -0.5)
    return {"x": normal(shape), "h": normal(shape), "c": normal(shape), "W": weights, "U": weights}


def _lstm_cell(x: np.ndarray, h: np.ndarray, c: np.ndarray, W: np.ndarray, U: np.ndarray) -> tuple[Any, Any]:
    enter, forget, update, show = np.split(x @ W.T + h @ U.T, 4, axis=1)
    cell = sigmoid(forget) * c + sigmoid(enter) * np.tanh(update)
    return sigmoid(show) * np.tanh(cell), cell


class LstmCell(_Layer):
    inputs = lambda shape: _cell_inputs(shape, 4)
    reference = _lstm_cell
    torch = staged(
        lambda torch, x, h, c, W, U: _module(
            torch.nn.LSTMCell(*x.shape[1:] * 2, False), (x, (h, c)), weight_ih=W, weight_hh=U
        )
    )
    flops = lambda x, W, U: [Product(x[0] * math.prod(W)), Product(x[0] * math.prod(U), "h", "U")]


def _gru_cell(x: np.ndarray, h: np.ndarray, W: np.ndarray, U: np.ndarray) -> np.ndarray:
    ours, theirs = np.split(x @ W.T, 3, axis=1), np.split(h @ U.T, 3, axis=1)
    reset, keep = sigmoid(ours[0] + theirs[0]), sigmoid(ours[1] + theirs[1])
    return keep * h + (1 - keep) * np.tanh(ours[2] + reset * theirs[2])


class GruCell(_Layer):
    inputs = lambda shape: _cell_inputs(shape, 3)
    reference = _gru_cell
    torch = staged(
        lambda torch, x, h, W, U: _module(torch.nn.GRUCell(*x.shape[1:] * 2, False), (x, h), weight_ih=W, weight_hh=U)
    )
    flops = lambda x, W, U: [Product(x[0] * math.prod(W)), Product(x[0] * math.prod(U), "h", "U")]


def _self_attention(x: np.ndarray, W: np.ndarray, out: np.ndarray) -> np.ndarray:
    q, k, v = (part.reshape(*x.shape[:2], 4, -1).swapaxes(1, 2) for part in np.split(x @ W.T, 3, axis=2))
    return attend(q, k, v).swapaxes(1, 2).reshape(x.shape) @ out.T


def _torch_self_attention(torch: Any, x: Any, W: Any, out: Any) -> Callable[[], Any]:
    layer = torch.nn.MultiheadAttention(len(out), 4, batch_first=True).to(x).eval()
    _module(layer.out_proj, (x,), weight=out)
    attend_to_itself = _module(layer, (x, x, x, None, False), in_proj_weight=W)
    return lambda: attend_to_itself()[0]


class MultiheadAttention(_Layer):
    """In inference mode, PyTorch runs the whole layer as one kernel."""

    cases = [wide((2, 64, 128))]
    inputs = lambda shape: {
        "x": normal(shape),
        "W": normal((3 * shape[2], shape[2]), shape[2] ** -0.5),
        "out": normal(shape[2:] * 2, shape[2] ** -0.5),
    }
    reference = _self_attention
    torch = staged(_torch_self_attention)
    variants = NO_VARIANTS.but(
        shapes=[(1, 4, 128), (1, 512, 128)], dtypes=["bfloat16"], modes=["inference", "autocast"]
    )
    flops = lambda x: [
        Product(math.prod(x) * 3 * x[2]),
        Product(math.prod(x) * 2 * x[1], "x W", "x W"),
        Product(math.prod(x) * x[2], "x W", "out"),
    ]
