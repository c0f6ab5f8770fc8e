import math

import numpy as np


def sigmoid(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x))


def log_softmax(x: np.ndarray) -> np.ndarray:
    """Along axis 1. Our inputs are small enough for float64 to need no shift."""
    return x - np.log(np.exp(x).sum(axis=1, keepdims=True))


def erf(x: np.ndarray) -> np.ndarray:
    return np.vectorize(math.erf)(x)


def attend(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool = False) -> np.ndarray:
    weights = np.exp(q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1]))
    weights = np.tril(weights) if causal else weights
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def cross_entropy(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return -log_softmax(x)[np.arange(len(x)), labels].mean()
