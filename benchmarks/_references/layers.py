"""References for normalisation and interpolation."""

import numpy as np

EPS = 2e-5  # Chainer's default for batch normalisation, which cuDNN also accepts.


def standardized(x: np.ndarray, axes: int | tuple[int, ...]) -> np.ndarray:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPS)


def by_channel(x: np.ndarray, gamma: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Scale and shift each channel, which is axis 1."""
    return (x.swapaxes(1, -1) * gamma + beta).swapaxes(1, -1)


def batch_normalized(x: np.ndarray, gamma: np.ndarray, beta: np.ndarray) -> np.ndarray:
    return by_channel(standardized(x, (0, *range(2, x.ndim))), gamma, beta)


def linear_weights(side: int, sources: np.ndarray) -> np.ndarray:
    """The matrix that linearly interpolates an axis of length `side` at the positions `sources`."""
    return np.maximum(0, 1 - np.abs(sources[..., None] - np.arange(side)))
