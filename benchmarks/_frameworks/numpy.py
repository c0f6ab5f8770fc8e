"""The adapter for NumPy."""

from .base import Framework


class NumPy(Framework):
    name = "numpy"
    devices = ("cpu",)
    has_numpy_api = True
    is_used_by_harness = True
