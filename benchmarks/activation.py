"""Activation functions."""

from typing import Any

import numpy as np

from ._harness import FULL, SMOKE, Case, Operator
from ._references.probability import log_softmax, sigmoid


class _Founding(Operator):
    cases = [Case((64, 256), tier=SMOKE), Case((256, 1000)), Case((1000, 1000), tier=FULL)]
    libraries = ["cudnn"]


def _shifted(x: Any) -> Any:
    return x - x.max(axis=1, keepdims=True)


class Relu(_Founding):
    reference = lambda x: x * (x > 0)
    torch = lambda torch, x: torch.relu(x)
    chainer = lambda F, x: F.relu(x)
    xp = lambda xp, x: xp.maximum(x, 0)


class Sigmoid(_Founding):
    reference = lambda x: sigmoid(x)
    torch = lambda torch, x: torch.sigmoid(x)
    chainer = lambda F, x: F.sigmoid(x)
    xp = lambda xp, x: 1 / (1 + xp.exp(-x))


class Tanh(_Founding):
    reference = lambda x: 2 * sigmoid(2 * x) - 1
    torch = lambda torch, x: torch.tanh(x)
    chainer = lambda F, x: F.tanh(x)
    xp = lambda xp, x: xp.tanh(x)


class Softmax(_Founding):
    reference = lambda x: np.exp(log_softmax(x))
    torch = lambda torch, x: torch.softmax(x, 1)
    chainer = lambda F, x: F.softmax(x)
    xp = lambda xp, x: (e := xp.exp(_shifted(x))) / e.sum(axis=1, keepdims=True)


class LogSoftmax(_Founding):
    reference = lambda x: log_softmax(x)
    torch = lambda torch, x: torch.log_softmax(x, 1)
    chainer = lambda F, x: F.log_softmax(x)
    xp = lambda xp, x: (s := _shifted(x)) - xp.log(xp.exp(s).sum(axis=1, keepdims=True))
