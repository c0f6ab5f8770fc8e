"""The adapter for NumPy."""

from typing import Any

import numpy as np

from .alignment import aligned_arrays
from .base import Framework


class NumPy(Framework):
    name = "numpy"
    devices = ("cpu",)
    has_numpy_api = True
    is_used_by_harness = True

    def from_host(self, array: np.ndarray) -> Any:
        # Only the inputs are aligned, because NumPy's own allocator is part of what is measured.
        with aligned_arrays():
            return array.copy()
