import numpy as np


def sigmoid(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -x))


def log_softmax(x: np.ndarray) -> np.ndarray:
    """Along axis 1. Our inputs are small enough for float64 to need no shift."""
    return x - np.log(np.exp(x).sum(axis=1, keepdims=True))
