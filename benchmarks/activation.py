"""Activation functions."""

from typing import Any

import numpy as np

from ._harness import FULL, SMOKE, Case, Operator, normal, uniform
from ._harness.variant_rules import GENERAL, IMAGE, POINTWISE, ROW_WISE
from ._references.probability import erf, log_softmax, sigmoid
from ._sizes import HALF, IMAGES, MATRIX, MODEL, TINY


class _AllTiers(Operator):
    """An activation with a case in every tier, run with cuDNN on and off."""

    cases = [Case((64, 256), tier=SMOKE), Case((256, 1000)), Case((1000, 1000), tier=FULL)]
    libraries = ["cudnn"]
    variants = ROW_WISE
    large_case = True


def _shifted(x: Any) -> Any:
    """Subtract each row's maximum, as a stable softmax does."""
    return x - x.max(axis=1, keepdims=True)


class Relu(_AllTiers):
    cases = [*_AllTiers.cases, TINY]
    aliases = []
    reference = lambda x: x * (x > 0)
    torch = lambda torch, x: torch.relu(x)
    chainer = lambda F, x: F.relu(x)
    xp = lambda xp, x: xp.maximum(x, 0)
    variants = (
        POINTWISE.but(values=["zeros", "subnormal"], spellings=["in_place"])
        .without("numpy in_place", "cupy in_place")
        .also("compile")
    )
    lacks_cudnn = {"torch": True}


class Sigmoid(_AllTiers):
    reference = lambda x: sigmoid(x)
    torch = lambda torch, x: torch.sigmoid(x)
    chainer = lambda F, x: F.sigmoid(x)
    xp = lambda xp, x: 1 / (1 + xp.exp(-x))
    variants = POINTWISE.but(values=["zeros"], spellings=())
    lacks_cudnn = {"torch": True}


class Tanh(_AllTiers):
    reference = lambda x: 2 * sigmoid(2 * x) - 1
    torch = lambda torch, x: torch.tanh(x)
    chainer = lambda F, x: F.tanh(x)
    xp = lambda xp, x: xp.tanh(x)
    variants = POINTWISE.but(values=["zeros", "subnormal", "narrow_range", "wide_range"])
    lacks_cudnn = {"torch": True}


class Softmax(_AllTiers):
    cases = [*_AllTiers.cases, HALF, Case((8192, 10))]
    reference = lambda x: np.exp(log_softmax(x))
    torch = lambda torch, x: torch.softmax(x, 1)
    chainer = lambda F, x: F.softmax(x)
    xp = lambda xp, x: (e := xp.exp(_shifted(x))) / e.sum(axis=1, keepdims=True)
    variants = ROW_WISE.also("compile")
    lacks_cudnn = {"torch": True}


class LogSoftmax(_AllTiers):
    reference = lambda x: log_softmax(x)
    torch = lambda torch, x: torch.log_softmax(x, 1)
    chainer = lambda F, x: F.log_softmax(x)
    xp = lambda xp, x: (s := _shifted(x)) - xp.log(xp.exp(s).sum(axis=1, keepdims=True))
    lacks_cudnn = {"torch": True}


class _Activation(Operator):
    cases = [MODEL]
    variants = POINTWISE.but(values=["zeros"], spellings=())
    large_case = True


def _elu(x: np.ndarray, alpha: float) -> np.ndarray:
    return np.where(x > 0, x, alpha * np.expm1(x))


class LeakyRelu(_Activation):
    aliases = []
    reference = lambda x: np.where(x > 0, x, 0.2 * x)
    torch = lambda torch, x: torch.nn.functional.leaky_relu(x, 0.2)
    chainer = lambda F, x: F.leaky_relu(x, 0.2)
    xp = lambda xp, x: xp.maximum(x, 0.2 * x)


class ClippedRelu(_Activation):
    inputs = lambda shape: {"x": normal(shape, 4)}
    reference = lambda x: np.clip(x, 0, 6)
    torch = "nn.functional.relu6"
    chainer = lambda F, x: F.clipped_relu(x, 6.0)


class Prelu(_Activation):
    cases = [Case(IMAGES)]
    inputs = lambda shape: {"x": normal(shape), "slope": uniform(shape[1:2], 0.1, 0.3)}
    reference = lambda x, slope: np.where(x > 0, x, x * slope[:, None, None])
    torch = "nn.functional.prelu"
    chainer = "prelu"
    variants = IMAGE


class Crelu(_Activation):
    reference = lambda x: np.maximum(np.hstack([x, -x]), 0)
    chainer = "crelu"
    variants = GENERAL


class Elu(_Activation):
    reference = lambda x: _elu(x, 1)
    torch = "nn.functional.elu"
    chainer = "elu"


class Selu(_Activation):
    reference = lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772)
    torch = chainer = "selu"


class Gelu(_Activation):
    cases = [Case((64, 1024))]
    reference = lambda x: x * (1 + erf(x / 2**0.5)) / 2
    torch = "nn.functional.gelu"
    variants = _Activation.variants.also("compile")


class Swish(_Activation):
    inputs = lambda shape: {"x": normal(shape), "beta": uniform(shape[1:], 1, 1).constant()}
    reference = lambda x: x * sigmoid(x)
    torch = lambda torch, x: torch.nn.functional.silu(x)
    chainer = "swish"
    variants = GENERAL


class Mish(_Activation):
    reference = lambda x: x * np.tanh(np.logaddexp(0, x))
    torch = "nn.functional.mish"


class Softplus(_Activation):
    aliases = []
    reference = lambda x: np.log(1 + np.exp(x))
    torch = "nn.functional.softplus"
    chainer = "softplus"
    xp = lambda xp, x: xp.logaddexp(x, 0)


class Softsign(_Activation):
    reference = lambda x: x / (1 + abs(x))
    torch = "nn.functional.softsign"


class LogSigmoid(_Activation):
    reference = lambda x: np.log(sigmoid(x))
    torch = "nn.functional.logsigmoid"


class HardSigmoid(_Activation):
    """Chainer only: PyTorch's `hardsigmoid` has a different slope."""

    reference = lambda x: np.clip(0.2 * x + 0.5, 0, 1)
    chainer = "hard_sigmoid"


class HardSwish(_Activation):
    reference = lambda x: x * np.clip(x / 6 + 0.5, 0, 1)
    torch = "nn.functional.hardswish"


class Glu(_Activation):
    reference = lambda x: x[:, : x.shape[1] // 2] * sigmoid(x[:, x.shape[1] // 2 :])
    torch = "nn.functional.glu"
    variants = GENERAL


class Maxout(_Activation):
    reference = lambda x: x.reshape(len(x), -1, 16).max(axis=2)
    chainer = lambda F, x: F.maxout(x, 16)
    variants = GENERAL.without("bfloat16 backward", "float16 backward")


class Dropout(_Activation):
    cases = [Case(MATRIX, rate=0.5)]
    checked_with = {"rate": 0.0}
    reference = lambda x: x
    torch = lambda torch, x, rate: torch.nn.functional.dropout(x, rate)
    chainer = lambda F, x, rate: F.dropout(x, rate)
    variants = _Activation.variants.but(values=())
