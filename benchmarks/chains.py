"""Chains of operators that a compiler fuses into one kernel."""

import math
from typing import Any

import numpy as np

from ._harness import Operator, Product, mask, normal, uniform
from ._harness.variant_rules import GENERAL
from ._references.layers import EPS, by_channel, standardized
from ._references.probability import log_softmax, sigmoid
from ._references.windows import convolve
from ._sizes import WIDE_MODEL, wide


class _Chain(Operator):
    cases = [WIDE_MODEL]
    inputs = lambda shape: {"x": normal(shape), "y": normal(shape)}
    aliases = []
    variants = GENERAL.but(shapes=[(1, 1024)], dtypes=["bfloat16"], layouts=["transposed"]).also("compile")
    large_case = True


class BiasGelu(_Chain):
    inputs = lambda shape: {"x": normal(shape), "b": normal(shape[1:])}
    reference = lambda x, b: (z := x + b) * sigmoid(2 * (2 / np.pi) ** 0.5 * (z + 0.044715 * z**3))
    torch = lambda torch, x, b: torch.nn.functional.gelu(x + b, approximate="tanh")


class Swiglu(_Chain):
    reference = lambda x, y: x * sigmoid(x) * y
    torch = lambda torch, x, y: torch.nn.functional.silu(x) * y
    xp = lambda xp, x, y: x / (1 + xp.exp(-x)) * y


class ResidualLayerNormalization(_Chain):
    reference = lambda x, y: standardized(x + y, 1)
    torch = lambda torch, x, y: torch.nn.functional.layer_norm(x + y, x.shape[1:], eps=EPS)


class MaskedSoftmax(_Chain):
    inputs = lambda shape: {"x": normal(shape), "hidden": mask(shape, 0.5)}
    reference = lambda x, hidden: np.exp(log_softmax(np.where(hidden, -np.inf, x / 8)))
    torch = lambda torch, x, hidden: (x / 8).masked_fill(hidden, -1e4).softmax(1)


def _rotated(join: Any, x: Any, cos: Any, sin: Any) -> Any:
    half = x.shape[1] // 2
    return x * cos + join([-x[:, half:], x[:, :half]], 1) * sin


class RotaryEmbedding(_Chain):
    inputs = lambda shape: {"x": normal(shape), **{name: uniform(shape, -1, 1).constant() for name in ("cos", "sin")}}
    reference = lambda x, cos, sin: _rotated(np.concatenate, x, cos, sin)
    torch = lambda torch, x, cos, sin: _rotated(torch.cat, x, cos, sin)


class ConvolutionScaleSilu(_Chain):
    cases = [wide((2, 32, 14, 14))]
    inputs = lambda shape: {
        "x": normal(shape),
        "W": normal((32, 32, 3, 3), 0.05),
        "gamma": uniform((32,), 0.5, 1.5),
        "beta": normal((32,)),
    }
    reference = lambda x, W, gamma, beta: (z := by_channel(convolve(x, W), gamma, beta)) * sigmoid(z)
    torch = lambda torch, x, W, gamma, beta: torch.nn.functional.silu(
        torch.nn.functional.conv2d(x, W) * gamma[:, None, None] + beta[:, None, None]
    )
    variants = _Chain.variants.but(shapes=(), layouts=["channels_last"]).also("autocast")
    flops = lambda W, output: Product(math.prod(output) * math.prod(W[1:]))
