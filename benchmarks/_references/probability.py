"""References for activations, attention and losses."""

import math

import numpy as np


def sigmoid(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x))


def log_softmax(x: np.ndarray) -> np.ndarray:
    """Log-softmax along axis 1. Inputs are too small to overflow float64, so the maximum is not subtracted."""
    return x - np.log(np.exp(x).sum(axis=1, keepdims=True))


def erf(x: np.ndarray) -> np.ndarray:
    return np.vectorize(math.erf)(x)


def attend(q: np.ndarray, k: np.ndarray, v: np.ndarray, causal: bool = False) -> np.ndarray:
    """Scaled dot-product attention."""
    weights = np.exp(q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1]))
    weights = np.tril(weights) if causal else weights
    return weights / weights.sum(axis=-1, keepdims=True) @ v


def cross_entropy(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return -log_softmax(x)[np.arange(len(x)), labels].mean()
