from typing import Any

import numpy as np

from .base import Framework, Unsupported


class CuPy(Framework):
    name = "cupy"
    devices = ("cuda",)

    def __init__(self, device: str, library_off: str | None) -> None:
        super().__init__(device, library_off)
        self._gpu = first_gpu(self.module)

    def synchronize(self) -> None:
        self._gpu.synchronize()

    def free_device_bytes(self) -> int:
        return int(self.module.cuda.runtime.memGetInfo()[0])

    def from_host(self, array: np.ndarray) -> Any:
        return self.module.array(array)

    def to_host(self, output: Any) -> np.ndarray:
        return self.module.asnumpy(output, order="A")


def first_gpu(cupy: Any) -> Any:
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise Unsupported(f"no CUDA device: {error}") from error
    return cupy.cuda.Device(0)
