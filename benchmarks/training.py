"""Small models, from input to loss. Forward plus backward is a training step without the optimiser's update."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._harness import Case, Operator, Product, indexes, normal, staged, uniform
from ._harness.variant_rules import GENERAL
from ._references.layers import EPS, batch_normalized, standardized
from ._references.probability import attend, cross_entropy
from ._references.windows import convolve
from .recurrent import by_layer, chainer_attention, lstm, stack_inputs, stack_products, torch_stack

_HEADS = 4
# Rounding moves values across the kink of a ReLU, and a small model has too few others to hide that in its gradients.
_MODEL = GENERAL.also("autocast", "compile").without("bfloat16 backward", "float16 backward", "autocast backward")


def _block(convolution: Any, normalization: Any, relu: Any, x: Any, W: Any, gamma: Any, beta: Any) -> Any:
    inner = relu(normalization(convolution(x, W[0]), gamma[0], beta[0]))
    return relu(normalization(convolution(inner, W[1]), gamma[1], beta[1]) + x)


def _reference_block(x: np.ndarray, W: np.ndarray, gamma: np.ndarray, beta: np.ndarray, y: np.ndarray) -> np.ndarray:
    out = _block(lambda a, w: convolve(a, w, pad=1), batch_normalized, lambda a: a * (a > 0), x, W, gamma, beta)
    return ((out - y) ** 2).mean()


def _torch_block(torch: Any, x: Any, W: Any, gamma: Any, beta: Any, y: Any) -> Any:
    F = torch.nn.functional
    normalize = lambda a, g, b: F.batch_norm(a, None, None, g, b, training=True, eps=EPS)
    return F.mse_loss(_block(lambda a, w: F.conv2d(a, w, padding=1), normalize, F.relu, x, W, gamma, beta), y)


def _chainer_block(F: Any, x: Any, W: Any, gamma: Any, beta: Any, y: Any) -> Any:
    out = _block(lambda a, w: F.convolution_2d(a, w, pad=1), F.batch_normalization, F.relu, x, W, gamma, beta)
    return F.mean_squared_error(out, y)


class ResidualBlock(Operator):
    cases = [Case((2, 32, 14, 14)), Case((2, 32, 14, 14), layout="channels_last")]
    inputs = lambda shape: {
        "x": normal(shape),
        "W": normal(filters := (2, shape[1], shape[1], 3, 3), 0.05).pieces(every=filters),
        "gamma": uniform((2, shape[1]), 0.5, 1.5).pieces(every=(2, -1)),
        "beta": normal((2, shape[1])).pieces(every=(2, -1)),
        "y": normal(shape).constant(),
    }
    libraries = ["cudnn", "onednn"]
    reference = _reference_block
    torch = _torch_block
    chainer = _chainer_block
    variants = _MODEL.but(shapes=[(1, 32, 14, 14), (8, 32, 14, 14)])
    flops = lambda x, W: Product(x[0] * math.prod(x[2:]) * math.prod(W))


def _layer(attention: Any, normalization: Any, relu: Any, swap: Any, x: Any, W: Any, batch: int) -> Any:
    """A transformer layer. `x` is (batch * tokens, width), and `W` holds six square matrices."""
    q, k, v = (swap((x @ w).reshape(batch, -1, _HEADS, x.shape[1] // _HEADS), 1, 2) for w in W[:3])
    x = normalization(x + swap(attention(q, k, v), 1, 2).reshape(x.shape) @ W[3])
    return normalization(x + relu(x @ W[4]) @ W[5])


def _reference_layer(x: Any, W: Any, gamma: Any, beta: Any, labels: Any, batch: int) -> Any:
    normalize = lambda a: standardized(a, 1) * gamma + beta
    return cross_entropy(_layer(attend, normalize, lambda a: a * (a > 0), np.swapaxes, x, W, batch), labels)


def _torch_layer(torch: Any, x: Any, W: Any, gamma: Any, beta: Any, labels: Any, batch: int) -> Any:
    F = torch.nn.functional
    normalize = lambda a: F.layer_norm(a, gamma.shape, gamma, beta, EPS)
    return F.cross_entropy(
        _layer(F.scaled_dot_product_attention, normalize, F.relu, torch.swapaxes, x, W, batch), labels
    )


def _chainer_layer(F: Any, x: Any, W: Any, gamma: Any, beta: Any, labels: Any, batch: int) -> Any:
    layer_normalization = F.layer_normalization
    normalize = lambda a: layer_normalization(a, gamma, beta, EPS)
    out = _layer(lambda *qkv: chainer_attention(F, *qkv), normalize, F.relu, F.swapaxes, x, W, batch)
    return F.softmax_cross_entropy(out, labels)


class TransformerLayer(Operator):
    cases = [Case((128, 128), batch=2)]
    inputs = lambda shape: {
        "x": normal(shape),
        "W": normal(matrices := (6, shape[1], shape[1]), shape[1] ** -0.5).pieces(every=matrices),
        "gamma": uniform(shape[1:], 0.5, 1.5),
        "beta": normal(shape[1:], 0.1),
        "labels": indexes(shape[:1], shape[1]),
    }
    aliases = []
    reference = _reference_layer
    torch = _torch_layer
    chainer = _chainer_layer
    variants = _MODEL.but(shapes=[(2, 128), (512, 128)])
    flops = lambda x, W, batch: [Product(x[0] * math.prod(W)), Product(2 * math.prod(x) * x[0] // batch, "x W", "x W")]


def _torch_tagger(torch: Any, x: Any, h: Any, c: Any, W: Any, b: Any, out: Any, labels: Any) -> Callable[[], Any]:
    recur = torch_stack(torch.nn.LSTM, x, (h, c), W, b, 0.0)
    return lambda: torch.nn.functional.cross_entropy(recur().flatten(0, 1) @ out.T, labels)


def _chainer_tagger(F: Any, x: Any, h: Any, c: Any, W: Any, b: Any, out: Any, labels: Any) -> Any:
    states = F.n_step_lstm(1, 0.0, h, c, by_layer(W, 1), by_layer(b, 1), x)[2]
    return F.softmax_cross_entropy(F.linear(F.concat(states, 0), out), labels)


class LstmTagger(Operator):
    cases = [Case((8, 16, 64), classes=256)]
    inputs = lambda shape, classes: {
        **stack_inputs(shape, 1, gates=4),
        "out": normal((classes, shape[2]), 0.2),
        "labels": indexes((shape[0] * shape[1],), classes),
    }
    libraries = ["cudnn", "onednn"]
    reference = lambda x, h, c, W, b, out, labels: cross_entropy(
        lstm(x, h, c, W, b).reshape(len(labels), -1) @ out.T, labels
    )
    torch = staged(_torch_tagger)
    chainer = _chainer_tagger
    variants = GENERAL.but(dtypes=["float64"], plans=True)
    flops = lambda x, W, out: [stack_products(x, W), Product(x[0] * x[1] * math.prod(out), "x W", "out")]
