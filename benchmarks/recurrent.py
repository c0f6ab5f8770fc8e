"""Recurrent layers, whose `shape` is (steps, batch, width), and attention.

Known difference from training: cuDNN's backward pass overwrites the reserve buffer that its forward pass filled.
Backward passes reuse one graph here, so PyTorch copies that buffer in each of them. `cudnn_off` has no such copy.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._frameworks.torch import with_weights
from ._harness import FULL, SMOKE, Case, Input, Operator, Product, normal, staged
from ._harness.variant_rules import GENERAL
from ._references.probability import attend, sigmoid

_RECURRENT = GENERAL.but(shapes=[(1, 16, 128), (32, 1, 128), (5, 7, 33)], plans=True)


def stack_inputs(shape: tuple[int, ...], layers: int, gates: int) -> dict[str, Input]:
    """Inputs for stacked recurrent layers. Each has input and state weights, which Chainer takes gate by gate."""
    _, batch, width = shape
    return {
        "x": normal(shape).pieces(chainer=shape),
        "h": normal((layers, batch, width)),
        "c": normal((layers, batch, width)),
        "W": normal((layers, 2, gates * width, width), width**-0.5).pieces(
            torch=(-1, gates * width, width), chainer=(-1, width, width)
        ),
        "b": normal((layers, 2, gates * width), 0.1).pieces(torch=(-1, gates * width), chainer=(-1, width)),
    }


def stack_products(x: tuple[int, ...], W: tuple[int, ...]) -> Product:
    """Each sample meets every weight once at each step."""
    return Product(x[0] * x[1] * math.prod(W), "x h", "W")


def lstm(x: np.ndarray, h: np.ndarray, c: np.ndarray, W: np.ndarray, b: np.ndarray) -> np.ndarray:
    for state, cell, (W_in, W_state), bias in zip(h, c, W, b.sum(axis=1), strict=True):
        outputs = []
        for step in x:
            enter, forget, update, show = np.split(step @ W_in.T + state @ W_state.T + bias, 4, axis=1)
            cell = sigmoid(forget) * cell + sigmoid(enter) * np.tanh(update)
            state = sigmoid(show) * np.tanh(cell)
            outputs.append(state)
        x = np.stack(outputs)
    return x


def torch_stack(kind: Any, x: Any, state: Any, W: list[Any], b: list[Any], dropout: float) -> Callable[[], Any]:
    """Build a recurrent module of class `kind` with these weights, and return a function that runs it."""
    width, layers = x.shape[2], len(W) // 2
    names = [f"{source}_l{layer}" for layer in range(layers) for source in ("ih", "hh")]
    weights = {f"weight_{name}": weight for name, weight in zip(names, W, strict=True)}
    weights |= {f"bias_{name}": bias for name, bias in zip(names, b, strict=True)}
    module = with_weights(kind(width, width, layers, dropout=dropout), weights)
    return lambda: module(x, state)[0]


def by_layer(pieces: list[Any], layers: int) -> list[list[Any]]:
    """Split a flat list of weights into one list for each layer."""
    count = len(pieces) // layers
    return [pieces[start : start + count] for start in range(0, len(pieces), count)]


class NStepLstm(Operator):
    cases = [
        Case((3, 4, 32), tier=SMOKE, layers=2, dropout=0.1),
        Case((5, 16, 128), layers=2, dropout=0.1),
        Case((10, 32, 256), tier=FULL, layers=3, dropout=0.1),
    ]
    libraries = ["cudnn", "onednn"]
    plans = True
    checked_with = {"dropout": 0.0}
    inputs = lambda shape, layers: stack_inputs(shape, layers, gates=4)
    aliases = ["LSTM", "lstm"]
    reference = lstm
    torch = staged(lambda torch, x, h, c, W, b, dropout: torch_stack(torch.nn.LSTM, x, (h, c), W, b, dropout))
    chainer = lambda F, x, h, c, W, b, layers, dropout: F.stack(
        F.n_step_lstm(layers, dropout, h, c, by_layer(W, layers), by_layer(b, layers), x)[2]
    )
    # Over two layers of steps, bfloat16's errors add up to more than the tolerance.
    variants = _RECURRENT.without("bfloat16")
    flops = stack_products


def _gru_step(state: np.ndarray, from_input: np.ndarray, from_state: np.ndarray) -> np.ndarray:
    width = state.shape[1]
    reset, keep = np.split(sigmoid(from_input + from_state)[:, : 2 * width], 2, axis=1)
    return keep * state + (1 - keep) * np.tanh(from_input[:, -width:] + reset * from_state[:, -width:])


def _recur(
    advance: Callable[..., np.ndarray], x: np.ndarray, h: np.ndarray, W: np.ndarray, b: np.ndarray
) -> np.ndarray:
    for state, (W_in, W_state), (b_in, b_state) in zip(h, W, b, strict=True):
        x = np.stack([state := advance(state, step @ W_in.T + b_in, state @ W_state.T + b_state) for step in x])
    return x


class _WithoutCell(Operator):
    """A recurrent layer with a hidden state but no cell state."""

    cases = [Case((5, 16, 128), layers=1)]
    libraries = ["cudnn"]
    variants = _RECURRENT
    flops = stack_products


class NStepGru(_WithoutCell):
    inputs = lambda shape, layers: stack_inputs(shape, layers, gates=3)
    aliases = ["GRU", "gru"]
    reference = lambda x, h, W, b: _recur(_gru_step, x, h, W, b)
    torch = staged(lambda torch, x, h, W, b: torch_stack(torch.nn.GRU, x, h, W, b, 0.0))
    chainer = lambda F, x, h, W, b, layers: F.stack(
        F.n_step_gru(layers, 0.0, h, by_layer(W, layers), by_layer(b, layers), x)[1]
    )


class NStepRnn(_WithoutCell):
    inputs = lambda shape, layers: stack_inputs(shape, layers, gates=1)
    aliases = ["RNN", "rnn"]
    reference = lambda x, h, W, b: _recur(lambda state, one, other: np.tanh(one + other), x, h, W, b)
    torch = staged(lambda torch, x, h, W, b: torch_stack(torch.nn.RNN, x, h, W, b, 0.0))
    chainer = lambda F, x, h, W, b, layers: F.stack(
        F.n_step_rnn(layers, 0.0, h, by_layer(W, layers), by_layer(b, layers), x)[1]
    )


def _lstm_gates(c: np.ndarray, x: np.ndarray) -> np.ndarray:
    cell = np.tanh(x[:, 0::4]) * sigmoid(x[:, 1::4]) + sigmoid(x[:, 2::4]) * c
    return sigmoid(x[:, 3::4]) * np.tanh(cell)


class LstmGates(Operator):
    cases = [Case((64, 512))]
    inputs = lambda shape: {"c": normal(shape), "x": normal((shape[0], 4 * shape[1]))}
    reference = _lstm_gates
    chainer = lambda F, c, x: F.lstm(c, x)[1]
    large_case = True


def chainer_attention(F: Any, q: Any, k: Any, v: Any) -> Any:
    return F.matmul(F.softmax(F.matmul(q, k, transb=True) * q.shape[-1] ** -0.5, axis=q.ndim - 1), v)


def _xp_attention(xp: Any, q: Any, k: Any, v: Any) -> Any:
    scores = q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
    weights = xp.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def _attention_products(q: tuple[int, ...], causal: bool = False) -> list[Product]:
    """The scores, and their weighted sum. With a causal mask, only the pairs that it leaves count."""
    batch, heads, tokens, width = q
    each = batch * heads * width * (tokens * (tokens + 1) // 2 if causal else tokens**2)
    return [Product(each, "q", "k"), Product(each, "q k", "v")]


class Attention(Operator):
    """`shape` is (batch, heads, tokens, width). PyTorch runs a fused kernel, and the others separate operators."""

    cases = [Case((2, 8, 64, 64)), Case((2, 8, 64, 64), causal=True, only=["torch"])]
    inputs = lambda shape: {name: normal(shape) for name in "qkv"}
    plans = True
    since = {"chainer": 3}
    reference = attend
    torch = lambda torch, q, k, v, causal=False: torch.nn.functional.scaled_dot_product_attention(
        q, k, v, is_causal=causal
    )
    chainer = chainer_attention
    xp = _xp_attention
    variants = GENERAL.but(shapes=[(1, 8, 1, 64), (1, 1, 512, 64), (2, 3, 67, 40)], changing_axis=2).also(
        "autocast", "compile"
    )
    flops = _attention_products
    large_case = Case((8, 1, 256, 64))
