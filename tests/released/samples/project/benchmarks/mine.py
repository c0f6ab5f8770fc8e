"""Operators of a user's own."""

import numpy as np

from ._harness import SMOKE, Case, Operator, normal, staged, uniform
from ._references.probability import sigmoid
from ._sizes import MATRIX, TINY
from .activation import Tanh

SCALE = 0.5


def _gated(F, x, gate):
    return F.tanh(x) * F.sigmoid(gate) * SCALE


class GatedTanh(Operator):
    cases = [Case((64, 256), tier=SMOKE), Case(MATRIX), TINY]
    inputs = lambda shape: {"x": normal(shape), "gate": uniform(shape, -2.0, 2.0)}
    reference = lambda x, gate: np.tanh(x) * sigmoid(gate) * SCALE
    chainer = lambda F, x, gate: _gated(F, x, gate)


class NarrowTanh(Tanh):
    cases = [Case((512, 8), tier=SMOKE)]


class Leaky(Operator):
    cases = [Case((64, 256), tier=SMOKE, slope=0.25)]
    reference = lambda x, slope: np.where(x > 0, x, slope * x)
    chainer = staged(lambda F, x, slope: lambda: F.leaky_relu(x, slope))
