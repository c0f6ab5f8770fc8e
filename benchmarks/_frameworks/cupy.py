"""The adapter for CuPy, and the CuPy helpers that Chainer's adapter shares."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import numpy as np

from .base import Framework
from .cupy_gpu import CuPyGpu
from .gpu_guard import require_working_gpu

# CuPy reads this at each compilation. From 14.1, it reads CUPY_CACHE_DIR only as it is imported.
_IGNORE_DISK_CACHE = "CUPY_CACHE_IN_MEMORY"


class CuPy(Framework):
    name = "cupy"
    devices = ("cuda",)
    has_numpy_api = True
    gpu: CuPyGpu

    def __init__(self, device: str, library_off: str | None) -> None:
        require_working_gpu(self.name)
        super().__init__(device, library_off)
        self.use_gpu(gpu_of(self.module))

    def peak_bytes(self, call: Callable[[], Any]) -> int:
        return self.gpu.pool_peak(call)

    def without_disk_caches(self) -> AbstractContextManager[None]:
        return empty_kernel_cache()

    def from_host(self, array: np.ndarray) -> Any:
        return self.module.array(array)

    def to_host(self, output: Any) -> np.ndarray:
        return self.module.asnumpy(output, order="A")


gpu_of = cache(CuPyGpu)


@contextmanager
def empty_kernel_cache() -> Iterator[None]:
    """Make CuPy compile its kernels, and not load them from its cache on disk."""
    before = os.environ.get(_IGNORE_DISK_CACHE, "0")
    os.environ[_IGNORE_DISK_CACHE] = "1"
    try:
        yield
    finally:
        os.environ[_IGNORE_DISK_CACHE] = before
