"""The adapter for CuPy, and the CuPy helpers that Chainer's adapter shares."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import accumulate
from typing import Any

import numpy as np

from .base import Framework, Unsupported


class CuPy(Framework):
    name = "cupy"
    devices = ("cuda",)
    has_numpy_api = True

    def __init__(self, device: str, library_off: str | None) -> None:
        super().__init__(device, library_off)
        self._gpu = first_gpu(self.module)

    def synchronize(self) -> None:
        self._gpu.synchronize()

    def free_device_bytes(self) -> int:
        return int(self.module.cuda.runtime.memGetInfo()[0])

    def peak_bytes(self, call: Callable[[], Any]) -> int:
        return pool_peak(self.module, call)

    def without_disk_caches(self) -> AbstractContextManager[None]:
        return empty_kernel_cache()

    def from_host(self, array: np.ndarray) -> Any:
        return self.module.array(array)

    def to_host(self, output: Any) -> np.ndarray:
        return self.module.asnumpy(output, order="A")


def first_gpu(cupy: Any) -> Any:
    """Return CUDA device 0, or skip the case if there is none."""
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise Unsupported(f"no CUDA device: {error}") from error
    return cupy.cuda.Device(0)


def pool_peak(cupy: Any, call: Callable[[], Any]) -> int:
    """Peak memory taken from CuPy's memory pool during one call."""
    changes = [0]

    class Hook(cupy.cuda.MemoryHook):
        name = "opwatch"

        def malloc_postprocess(self, **event: int) -> None:
            changes.append(event["mem_size"])

        def free_postprocess(self, **event: int) -> None:
            changes.append(-event["mem_size"])

    with Hook():
        call()
    return max(accumulate(changes))


@contextmanager
def empty_kernel_cache() -> Iterator[None]:
    """Point CuPy's on-disk cache of compiled kernels at an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        before = os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache"))
        os.environ["CUPY_CACHE_DIR"] = folder
        try:
            yield
        finally:
            os.environ["CUPY_CACHE_DIR"] = before
