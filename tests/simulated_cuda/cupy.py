"""A stand-in for CuPy: NumPy behind an asynchronous queue, with raw kernels compiled for the CPU.

Each call returns at once and leaves the device busy for KERNEL_SECONDS, so only a clock that waits sees it.
"""

import ctypes
import os
import subprocess
import tempfile
import time
from types import SimpleNamespace

import numpy

KERNEL_SECONDS = float(os.environ.get("SIMULATED_KERNEL_SECONDS", "0"))
state = SimpleNamespace(busy_until=0.0, launches=0, waits=0, host_copies=0, context_pid=None)


def _use_context():
    if state.context_pid not in (None, os.getpid()):
        raise RuntimeError("CUDA was initialised before a fork")
    state.context_pid = os.getpid()


def _launch():
    _use_context()
    state.launches += 1
    state.busy_until = max(state.busy_until, time.perf_counter()) + KERNEL_SECONDS


def _wait():
    _use_context()
    state.waits += 1
    while time.perf_counter() < state.busy_until:
        pass


_hooks = []


class MemoryHook:
    def __enter__(self):
        _hooks.append(self)

    def __exit__(self, *exception):
        _hooks.remove(self)


class _Queued:
    def __init__(self, function):
        self._function = function

    def __call__(self, *args, **kwargs):
        _launch()
        result = self._function(*args, **kwargs)
        for hook in _hooks:
            hook.malloc_postprocess(mem_size=getattr(result, "nbytes", 0))
        return result

    def __getattr__(self, name):
        return getattr(self._function, name)


def __getattr__(name):
    value = getattr(numpy, name)
    return _Queued(value) if callable(value) and not isinstance(value, type) else value


def asnumpy(array, order="C"):
    _wait()
    state.host_copies += 1
    return numpy.array(array, order="K")


class CUDARuntimeError(Exception):
    pass


def _device_count():
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        raise CUDARuntimeError("cudaErrorNoDevice")
    _use_context()
    return 1


cuda = SimpleNamespace(
    MemoryHook=MemoryHook,
    Device=lambda number: SimpleNamespace(synchronize=_wait),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDeviceCount=_device_count,
        memGetInfo=lambda: (int(os.environ.get("SIMULATED_FREE_BYTES", 2**33)), 2**33),
    ),
)

_PRELUDE = """
#define __global__
struct Axis { int x; };
extern "C" { Axis blockIdx, blockDim, threadIdx; }
static void atomicAdd(float* at, float value) { *at += value; }
"""


class RawKernel:
    def __init__(self, source, name):
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "kernel.so")
            compile_it = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
            subprocess.run(compile_it, input=_PRELUDE + source, text=True, check=True)
            self._library = ctypes.CDLL(path)
        self._function = self._library[name]

    def __call__(self, grid, block, arguments):
        _launch()
        values = [
            ctypes.c_void_p(a.ctypes.data) if a.ndim else numpy.ctypeslib.as_ctypes_type(a.dtype)(a) for a in arguments
        ]
        block_index, size, thread = (
            ctypes.c_int.in_dll(self._library, name) for name in ("blockIdx", "blockDim", "threadIdx")
        )
        size.value = block[0]
        for block_index.value in range(grid[0]):
            for thread.value in range(block[0]):
                self._function(*values)
