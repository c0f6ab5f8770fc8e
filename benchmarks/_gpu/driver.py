"""NVIDIA's driver, as this process sees it.

NVML describes the device. But it never starts CUDA, and it numbers devices in its own order, whatever
CUDA_VISIBLE_DEVICES is. So libcuda itself is asked why CUDA does not start, and which device it uses.
"""

from __future__ import annotations

import ctypes
import glob
import importlib.util
import os
import sys
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Tuple  # noqa: UP035 - a worker may run on Python 3.8

from .._contract import envvars

# The compute modes that allow fewer than two processes, as NVML numbers them.
PROHIBITED, EXCLUSIVE_PROCESS = 2, 3

Version = Tuple[int, int]  # noqa: UP006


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


class Cuda:
    """libcuda, for one of the visible devices."""

    def __init__(self, ordinal: int = 0) -> None:
        """Starts CUDA. Raises OSError if there is no libcuda."""
        self._library = library = ctypes.CDLL("libcuda.so.1")
        self._device = ctypes.c_int()
        # An error code, or 0.
        self.start_error = int(library.cuInit(0) or library.cuDeviceGet(ctypes.pointer(self._device), ordinal))

    def context_error(self) -> int:
        """Why no context can be made, or 0. Older releases of PyTorch give no code with their errors."""
        code = int(self._library.cuDevicePrimaryCtxRetain(ctypes.pointer(ctypes.c_void_p()), self._device))
        if not code:
            self._library.cuDevicePrimaryCtxRelease(self._device)
        return code

    def attribute(self, number: int) -> int:
        """0 if the driver does not know it."""
        value = ctypes.c_int()
        self._library.cuDeviceGetAttribute(ctypes.pointer(value), number, self._device)
        return value.value

    def pci_bus_id(self) -> str:
        text = ctypes.create_string_buffer(32)
        self._library.cuDeviceGetPCIBusId(text, len(text), self._device)
        return text.value.decode()


class DeviceFacts(NamedTuple):
    """A field is None if NVML does not tell it."""

    # The newest CUDA that the driver supports.
    newest_cuda: Version | None = None
    capability: Version | None = None
    compute_mode: int | None = None


def start_cuda() -> Cuda | None:
    """None if there is no libcuda."""
    try:
        return Cuda()
    except OSError:
        return None


def device_facts(pci_bus_id: str) -> DeviceFacts:
    if (nvml := _hosts_pynvml()) is None:
        return DeviceFacts()

    def ask(query: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return query(*arguments)
        except nvml.NVMLError:
            return None

    # If NVML does not start, every question fails too.
    ask(nvml.nvmlInit)
    cuda, device = ask(nvml.nvmlSystemGetCudaDriverVersion_v2), ask(nvml.nvmlDeviceGetHandleByPciBusId, pci_bus_id)
    queries = () if device is None else (nvml.nvmlDeviceGetCudaComputeCapability, nvml.nvmlDeviceGetComputeMode)
    facts = DeviceFacts(decode_version(cuda) if cuda else None, *(ask(query, device) for query in queries))
    ask(nvml.nvmlShutdown)
    return facts


def _hosts_pynvml() -> Any:
    """The environment under test need not have NVML's bindings, so OPWATCH_PYNVML is the path of the host's."""
    if not (path := os.environ.get(envvars.PYNVML)):
        return None
    spec = importlib.util.spec_from_file_location("opwatch_pynvml", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def has_device_files() -> bool:
    # The second is the GPU of Windows' subsystem for Linux.
    return bool(glob.glob("/dev/nvidia[0-9]*")) or os.path.exists("/dev/dxg")


def decode_version(number: int) -> Version:
    return number // 1000, number % 1000 // 10
