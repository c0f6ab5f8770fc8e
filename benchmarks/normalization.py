"""Normalisation layers, in training mode."""

import numpy as np

from ._harness import FULL, SMOKE, Case, Operator, normal, uniform

_EPS = 2e-5  # Chainer's default, which cuDNN also accepts.


def _standardized(x: np.ndarray, axes: int | tuple[int, ...]) -> np.ndarray:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + _EPS)


class BatchNormalization(Operator):
    cases = [Case((64, 256), tier=SMOKE), Case((256, 1000)), Case((1000, 1000), tier=FULL)]
    libraries = ["cudnn"]
    inputs = lambda shape: {
        "x": normal(shape),
        "gamma": uniform(shape[1:2], 0.5, 1.5),
        "beta": normal(shape[1:2]),
    }
    reference = lambda x, gamma, beta: (
        _standardized(x, (0, *range(2, x.ndim))).swapaxes(1, -1) * gamma + beta
    ).swapaxes(1, -1)
    torch = lambda torch, x, gamma, beta: torch.nn.functional.batch_norm(
        x, None, None, gamma, beta, training=True, eps=_EPS
    )
    chainer = lambda F, x, gamma, beta: F.batch_normalization(x, gamma, beta, eps=_EPS)
