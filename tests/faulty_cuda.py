"""Stand-ins for NVIDIA's driver and for a CuPy that fails, with the numbers and exceptions of the real ones."""

import ctypes
import subprocess

import pynvml

from opwatch.system import nvml

CUDA, NVML = "libcuda.so.1", "libnvidia-ml.so.1"
# Both libraries in one. It reads its answers from variables, so that one copy serves every test.
_DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static const char* BUS_ID = "0000:07:00.0";
static int starts = 0;
static const char* text(const char* name, const char* usual) { return getenv(name) ? getenv(name) : usual; }
static int setting(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }
// NVML's handle of a GPU is its index plus one. FAKE_NAME_1, for example, wins over FAKE_NAME for the second GPU.
static const char* of(long handle, const char* name, const char* usual) {
    char own[64];
    snprintf(own, sizeof own, "%s_%ld", name, handle - 1);
    return text(own, text(name, usual));
}
extern "C" {
int cuInit(unsigned flags) { return setting("FAKE_INIT", 0); }
int cuDeviceGet(int* device, int ordinal) { *device = 7; return 0; }
int cuDeviceGetPCIBusId(char* id, int size, int device) { return device == 7 ? (strcpy(id, BUS_ID), 0) : 101; }
int cuDevicePrimaryCtxRetain(void** context, int device) { *context = 0; return setting("FAKE_CONTEXT", 0); }
int cuDevicePrimaryCtxRelease(int device) { return 0; }

int open_starts() { return starts; }
int nvmlInitWithFlags(unsigned flags) {
    int error = setting("FAKE_NVML_INIT_ONCE", setting("FAKE_NVML_INIT", 0));
    unsetenv("FAKE_NVML_INIT_ONCE");
    starts += !error;
    return error;
}
int nvmlShutdown() { return starts ? (starts--, 0) : 1; }
int nvmlSystemGetDriverVersion(char* version, unsigned size) { strcpy(version, "550.54.15"); return !starts; }
int nvmlSystemGetCudaDriverVersion_v2(int* version) { *version = setting("FAKE_CUDA", 12040); return !starts; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = setting("FAKE_COUNT", 1); return !starts; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* handle) {
    *handle = index + 1;
    return atoi(of(*handle, "FAKE_HANDLE", "0"));
}
// CUDA's first device is NVML's last.
int nvmlDeviceGetHandleByPciBusId_v2(const char* id, long* handle) {
    *handle = setting("FAKE_COUNT", 1);
    return strcmp(id, BUS_ID) ? 6 : !starts;
}
int nvmlDeviceGetName(long handle, char* name, unsigned size) {
    strcpy(name, of(handle, "FAKE_NAME", "NVIDIA Test"));
    return !starts;
}
int nvmlDeviceGetCudaComputeCapability(long handle, int* major, int* minor) {
    int capability = atoi(of(handle, "FAKE_CAPABILITY", "90"));
    *major = capability / 10, *minor = capability % 10;
    return capability ? 0 : 3;
}
int nvmlDeviceGetComputeMode(long handle, int* mode) { *mode = atoi(of(handle, "FAKE_MODE", "0")); return 0; }
int nvmlDeviceGetComputeRunningProcesses_v3(long handle, unsigned* count, unsigned* first_pid) {
    int pid = atoi(of(handle, "FAKE_PID", "0"));
    *count = pid != 0;
    return !pid ? 0 : first_pid ? (*first_pid = pid, 0) : 7;
}
int nvmlDeviceGetProcessUtilization(long handle, void* uses, unsigned* count, long since) { return 3; }
// The MIG slices of a GPU have the numbers from 10, so FAKE_NAME_10 names the first. A place without a name is empty.
int nvmlDeviceGetMaxMigDeviceCount(long handle, unsigned* count) {
    *count = atoi(of(handle, "FAKE_SLICES", "0"));
    return 0;
}
int nvmlDeviceGetMigDeviceHandleByIndex(long handle, unsigned index, long* slice) {
    *slice = 11 + index;
    return of(*slice, "FAKE_NAME", 0) ? 0 : 6;
}
int nvmlDeviceGetUUID(long handle, char* uuid, unsigned size) {
    snprintf(uuid, size, "%s-%ld-abcd", handle > 10 ? "MIG" : "GPU", handle - 1);
    return 0;
}
}
"""

CUPY = """
import os
from types import SimpleNamespace

import numpy

__version__ = "13.6.0"
array = asnumpy = numpy.array


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__("words that may change")
        self.status = status


def multiply(a, b):
    if os.environ.get("FAKE_CRASH"):
        os.kill(os.getpid(), 9)
    if status := int(os.environ.get("FAKE_STATUS", 0)):
        raise CUDARuntimeError(status)
    return a * b


cuda = SimpleNamespace(
    runtime=SimpleNamespace(getDeviceCount=lambda: 1, is_hip=False),
    driver=SimpleNamespace(get_build_version=lambda: int(os.environ.get("FAKE_BUILT_FOR", 12090))),
    nvrtc=SimpleNamespace(getVersion=lambda: (12, 9)),
    get_cuda_path=lambda: os.environ.get("CUDA_PATH"),
)
"""


def compile_driver(folder, names=(CUDA, NVML)):
    """Returns the variables under which a new process has this driver."""
    folder.mkdir(exist_ok=True)
    first, *others = (folder / name for name in names)
    subprocess.run(["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", first], input=_DRIVER, text=True, check=True)
    for other in others:
        other.symlink_to(first)
    return {"LD_LIBRARY_PATH": str(folder)}


def with_listed_gpu(folder):
    """The variables under which this machine seems to be other hardware. No kernel runs on that GPU."""
    return compile_driver(folder, [NVML])


def load_driver_from(folder, monkeypatch):
    """For one test, this process and its children find the driver's libraries in that folder."""
    load = ctypes.CDLL
    redirected = lambda name, *rest, **options: load(
        str(folder / name) if name in (CUDA, NVML) else name, *rest, **options
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    monkeypatch.setattr(ctypes, "CDLL", redirected)
    monkeypatch.setattr(pynvml, "CDLL", redirected)
    monkeypatch.setattr(pynvml, "nvmlLib", None)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    nvml.listing.cache_clear()
