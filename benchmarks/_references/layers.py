import numpy as np

EPS = 2e-5  # Chainer's default for batch normalisation, which cuDNN also accepts.


def standardized(x: np.ndarray, axes: int | tuple[int, ...]) -> np.ndarray:
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPS)


def by_channel(x: np.ndarray, gamma: np.ndarray, beta: np.ndarray) -> np.ndarray:
    return (x.swapaxes(1, -1) * gamma + beta).swapaxes(1, -1)


def batch_normalized(x: np.ndarray, gamma: np.ndarray, beta: np.ndarray) -> np.ndarray:
    return by_channel(standardized(x, (0, *range(2, x.ndim))), gamma, beta)


def linear_weights(side: int, sources: np.ndarray) -> np.ndarray:
    """The matrix that samples an axis at these places, between its two nearest pixels."""
    return np.maximum(0, 1 - np.abs(sources[..., None] - np.arange(side)))
