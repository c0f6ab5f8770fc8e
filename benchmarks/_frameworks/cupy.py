"""The adapter for CuPy, and the CuPy helpers that Chainer's adapter shares."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import numpy as np

from .._gpu.cupy_device import CuPyGpu
from .._gpu.guard import require_working_gpu
from .._unmeasurable import CannotMeasure
from .base import Framework

# CuPy reads this at each compilation, but ignores it for nvcc, and old releases lack it.
_IGNORE_DISK_CACHE = "CUPY_CACHE_IN_MEMORY"
# From 14.1, it reads this only as it is imported.
_CACHE_DIR = "CUPY_CACHE_DIR"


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
    """Make CuPy compile its kernels, and not load them from its cache on disk. Fail if it uses that all the same."""
    before = {name: os.environ.get(name) for name in (_IGNORE_DISK_CACHE, _CACHE_DIR)}
    cache = os.path.abspath(before[_CACHE_DIR] or os.path.expanduser("~/.cupy/kernel_cache")) + os.sep
    opened: list[str] = []

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            opened.append(os.path.abspath(os.fsdecode(arguments[0])))

    # A hook can't be removed, but a first call has its process to itself.
    sys.addaudithook(note)
    with tempfile.TemporaryDirectory(prefix="opwatch-kernels-") as empty:
        os.environ.update({_IGNORE_DISK_CACHE: "1", _CACHE_DIR: empty})
        try:
            yield
        finally:
            for name, value in before.items():
                del os.environ[name]
                if value is not None:
                    os.environ[name] = value
    if used := next((path for path in opened if path.startswith(cache)), None):
        raise CannotMeasure(f"CuPy ignored {_IGNORE_DISK_CACHE} and {_CACHE_DIR}, and opened {used} in a first call")
