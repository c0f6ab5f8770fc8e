"""A stand-in for CuPy: NumPy behind an asynchronous queue, with raw kernels compiled for the CPU.

A call computes its result on the host, and then leaves the device busy, so only a clock that waits sees that time.
It is KERNEL_SECONDS, and the time to write the result, which is halved unless the cache has just been flushed.
"""

import ctypes
import os
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy

KERNEL_SECONDS = float(os.environ.get("SIMULATED_KERNEL_SECONDS", "0"))
BYTES_A_SECOND = float(os.environ.get("SIMULATED_BYTES_A_SECOND", "1e12"))
TOTAL_BYTES = int(os.environ.get("SIMULATED_TOTAL_BYTES", 2**33))
# The numbers of CUDA's device attributes that are true.
ATTRIBUTES = [int(number) for number in os.environ.get("SIMULATED_ATTRIBUTES", "").split()]
# A build for ROCm, on a machine without NVIDIA's driver.
IS_ROCM = bool(os.environ.get("SIMULATED_ROCM"))
EVENT_SECONDS = 2e-6
CYCLES_A_SECOND = 1.5e9
# If set, the file names the process that used the device last. Another then pays this much for the switch.
OWNER_FILE, SWITCH_SECONDS = os.environ.get("SIMULATED_OWNER_FILE"), 0.02
state = SimpleNamespace(busy_until=0.0, launches=0, waits=0, host_copies=0, context_pid=None, is_warm=False, pooled=0)
# Each gets the name, the start and the end of everything that the device runs.
listeners = []


def _use_context():
    if state.context_pid not in (None, os.getpid()):
        raise RuntimeError("CUDA was initialised before a fork")
    state.context_pid = os.getpid()


def _queue(seconds, name=None):
    _use_context()
    start = max(state.busy_until, time.perf_counter())
    if OWNER_FILE and Path(OWNER_FILE).read_text() != str(os.getpid()):
        Path(OWNER_FILE).write_text(str(os.getpid()))
        seconds += SWITCH_SECONDS
    state.busy_until = start + seconds
    for listener in listeners if name else ():
        listener(name, start, state.busy_until)


def _launch(name, written=0):
    state.launches += 1
    _queue(KERNEL_SECONDS + written / BYTES_A_SECOND / (2 if state.is_warm else 1), name)
    state.is_warm = True


def _wait():
    _use_context()
    state.waits += 1
    while time.perf_counter() < state.busy_until:
        pass


class Event:
    def record(self):
        _queue(EVENT_SECONDS)
        self.time = state.busy_until

    @property
    def done(self):
        return time.perf_counter() >= self.time


def _elapsed_milliseconds(start, end):
    if not end.done:
        raise CUDARuntimeError("cudaErrorNotReady")
    return 1e3 * (end.time - start.time)


class MemoryPointer:
    def __init__(self, size):
        self.size = size

    def memset_async(self, value, size):
        _queue(1e-5, "Memset")
        state.is_warm = False

    def copy_from_device_async(self, source, size):
        _queue(2 * size / BYTES_A_SECOND, "Memcpy")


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
        _use_context()
        result = self._function(*args, **kwargs)
        _launch(f"cupy_{getattr(self._function, '__name__', 'kernel')}", getattr(result, "nbytes", 0))
        state.pooled = max(state.pooled, getattr(result, "nbytes", 0))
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
    Event=Event,
    get_elapsed_time=_elapsed_milliseconds,
    alloc=MemoryPointer,
    is_available=lambda: os.environ.get("CUDA_VISIBLE_DEVICES") != "",
    get_allocator=lambda: MemoryPointer,
    Device=lambda number=0: SimpleNamespace(
        id=number,
        synchronize=_wait,
        attributes={"MultiProcessorCount": 2},
        pci_bus_id=os.environ.get("SIMULATED_PCI_BUS_ID", "0000:01:00.0"),
    ),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDeviceCount=_device_count,
        deviceGetAttribute=lambda attribute, device: int(attribute in ATTRIBUTES),
        is_hip=IS_ROCM,
        memGetInfo=lambda: (int(os.environ.get("SIMULATED_FREE_BYTES", 2**33)), TOTAL_BYTES),
    ),
)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=_use_context, total_bytes=lambda: state.pooled, malloc=MemoryPointer)


_PRELUDE = """
#define __global__
struct Axis { int x; };
extern "C" { Axis blockIdx, blockDim, threadIdx; }
static void atomicAdd(float* at, float value) { *at += value; }
"""


def RawKernel(source, name):
    if "clock64()" in source:
        return lambda grid, block, arguments: _queue(int(arguments[0]) / CYCLES_A_SECOND, name)
    return _CompiledKernel(source, name)


class _CompiledKernel:
    def __init__(self, source, name):
        self._name = name
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "kernel.so")
            compile_it = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", path]
            subprocess.run(compile_it, input=_PRELUDE + source, text=True, check=True)
            self._library = ctypes.CDLL(path)
        self._function = self._library[name]

    def __call__(self, grid, block, arguments):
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
        _launch(self._name)
