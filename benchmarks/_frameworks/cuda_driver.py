"""NVIDIA's driver, asked directly through libcuda."""

import ctypes
import glob
import os
import sys
from enum import IntEnum
from typing import Any

# Attributes of a device, and the compute modes that allow fewer than two processes, as cuda.h numbers them.
_COMPUTE_MODE, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 20, 75, 76
PROHIBITED, EXCLUSIVE_PROCESS = 2, 3

Version = tuple[int, int]


class ErrorCode(IntEnum):
    """CUDA's runtime and its driver give these the same numbers."""

    OUT_OF_MEMORY = 2
    NOT_INITIALISED = 3
    STUB_LIBRARY = 34
    OLD_DRIVER = 35
    CALL_NEEDS_NEWER_DRIVER = 36
    DEVICE_UNAVAILABLE = 46
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    NO_KERNEL_IMAGE = 209
    MEMORY_DAMAGED = 214
    PTX_TOO_NEW = 222
    SYSTEM_NOT_READY = 802
    DRIVER_MISMATCH = 803
    NOT_FORWARD_COMPATIBLE = 804


class Driver:
    """The few calls of libcuda that tell what is wrong. They ask about the first visible device."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self._device = ctypes.c_int()

    @classmethod
    def load(cls) -> "Driver | None":
        try:
            return cls(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
        except OSError:
            return None

    def start(self) -> int:
        """An error code, or 0."""
        return int(self._library.cuInit(0) or self._library.cuDeviceGet(ctypes.pointer(self._device), 0))

    def try_context(self) -> int:
        """An error code, or 0. Older releases of PyTorch give none with their errors."""
        code = int(self._library.cuDevicePrimaryCtxRetain(ctypes.pointer(ctypes.c_void_p()), self._device))
        if not code:
            self._library.cuDevicePrimaryCtxRelease(self._device)
        return code

    @property
    def cuda(self) -> Version:
        """The newest CUDA that it supports."""
        return decode_version(self._ask("cuDriverGetVersion"))

    @property
    def capability(self) -> Version:
        return self._attribute(_CAPABILITY_MAJOR), self._attribute(_CAPABILITY_MINOR)

    @property
    def compute_mode(self) -> int:
        return self._attribute(_COMPUTE_MODE)

    def _attribute(self, number: int) -> int:
        return self._ask("cuDeviceGetAttribute", number, self._device)

    def _ask(self, function: str, *arguments: Any) -> int:
        answer = ctypes.c_int()
        getattr(self._library, function)(ctypes.pointer(answer), *arguments)
        return answer.value


def has_device_files() -> bool:
    # The second is the GPU of Windows' subsystem for Linux.
    return bool(glob.glob("/dev/nvidia[0-9]*")) or os.path.exists("/dev/dxg")


def decode_version(number: int) -> Version:
    return number // 1000, number % 1000 // 10
