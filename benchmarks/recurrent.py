"""Recurrent layers. `shape` is (steps, batch, width)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._frameworks.torch import with_weights
from ._harness import FULL, SMOKE, Case, Input, Operator, normal, staged
from ._references.probability import sigmoid


def _stack_inputs(shape: tuple[int, ...], layers: int, gates: int) -> dict[str, Input]:
    """Each layer has weights for its input and for its state. Chainer wants every gate's apart."""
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


def _lstm(x: np.ndarray, h: np.ndarray, c: np.ndarray, W: np.ndarray, b: np.ndarray) -> np.ndarray:
    for state, cell, (W_in, W_state), bias in zip(h, c, W, b.sum(axis=1), strict=True):
        outputs = []
        for step in x:
            enter, forget, update, show = np.split(step @ W_in.T + state @ W_state.T + bias, 4, axis=1)
            cell = sigmoid(forget) * cell + sigmoid(enter) * np.tanh(update)
            state = sigmoid(show) * np.tanh(cell)
            outputs.append(state)
        x = np.stack(outputs)
    return x


def _torch_stack(kind: Any, x: Any, state: Any, W: list[Any], b: list[Any], dropout: float) -> Callable[[], Any]:
    width, layers = x.shape[2], len(W) // 2
    names = [f"{source}_l{layer}" for layer in range(layers) for source in ("ih", "hh")]
    weights = {f"weight_{name}": weight for name, weight in zip(names, W, strict=True)}
    weights |= {f"bias_{name}": bias for name, bias in zip(names, b, strict=True)}
    module = with_weights(kind(width, width, layers, dropout=dropout), weights)
    return lambda: module(x, state)[0]


def _by_layer(pieces: list[Any], layers: int) -> list[list[Any]]:
    count = len(pieces) // layers
    return [pieces[start : start + count] for start in range(0, len(pieces), count)]


class NStepLstm(Operator):
    cases = [
        Case((3, 4, 32), tier=SMOKE, layers=2, dropout=0.1),
        Case((5, 16, 128), layers=2, dropout=0.1),
        Case((10, 32, 256), tier=FULL, layers=3, dropout=0.1),
    ]
    libraries = ["cudnn", "onednn"]
    checked_with = {"dropout": 0.0}
    inputs = lambda shape, layers: _stack_inputs(shape, layers, gates=4)
    reference = _lstm
    torch = staged(lambda torch, x, h, c, W, b, dropout: _torch_stack(torch.nn.LSTM, x, (h, c), W, b, dropout))
    chainer = lambda F, x, h, c, W, b, layers, dropout: F.stack(
        F.n_step_lstm(layers, dropout, h, c, _by_layer(W, layers), _by_layer(b, layers), x)[2]
    )
