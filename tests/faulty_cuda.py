"""Stand-ins for NVIDIA's driver and for a CuPy that fails, with the numbers and exceptions of the real ones."""

import subprocess

# It reads its answers from variables, so that one copy serves every test.
_DRIVER = r"""
#include <stdlib.h>
static int setting(const char* name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }
extern "C" {
int cuInit(unsigned flags) { return setting("FAKE_INIT", 0); }
int cuDriverGetVersion(int* version) { *version = setting("FAKE_CUDA", 12040); return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = 7; return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
    if (device != 7) return 101;
    int capability = setting("FAKE_CAPABILITY", 90);
    *value = attribute == 75 ? capability / 10 : attribute == 76 ? capability % 10
        : attribute == 20 ? setting("FAKE_MODE", 0) : -1;
    return 0;
}
int cuDevicePrimaryCtxRetain(void** context, int device) { *context = 0; return setting("FAKE_CONTEXT", 0); }
int cuDevicePrimaryCtxRelease(int device) { return 0; }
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
    runtime=SimpleNamespace(getDeviceCount=lambda: 1),
    driver=SimpleNamespace(get_build_version=lambda: int(os.environ.get("FAKE_BUILT_FOR", 12090))),
    nvrtc=SimpleNamespace(getVersion=lambda: (12, 9)),
    get_cuda_path=lambda: os.environ.get("CUDA_PATH"),
)
"""


def compile_driver(folder):
    path = folder / "libcuda.so.1"
    subprocess.run(["c++", "-shared", "-fPIC", "-x", "c++", "-", "-o", path], input=_DRIVER, text=True, check=True)
    return path
