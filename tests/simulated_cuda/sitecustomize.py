"""With this folder on PYTHONPATH, PyTorch and Chainer get the simulated device as they are imported."""

import ctypes
import importlib
import os
import sys
from importlib.machinery import PathFinder
from types import SimpleNamespace


def _with_driver(name, *others, load=ctypes.CDLL, **options):
    if name != "libcuda.so.1":
        return load(name, *others, **options)
    import cupy

    if cupy.IS_ROCM:
        raise OSError(f"{name}: cannot open shared object file")

    def get_attribute(value, attribute, device):
        value.contents.value = cupy.cuda.runtime.deviceGetAttribute(attribute, device)

    return SimpleNamespace(
        cuDeviceGetAttribute=get_attribute,
        cuInit=lambda flags: 0,
        cuDeviceGet=lambda device, number: 0,
        cuDeviceGetPCIBusId=lambda text, size, device: setattr(text, "value", b"0000:01:00.0"),
    )


class _ChainerCuda:
    """What our adapter sees as `chainer.cuda`. Chainer itself sees NumPy's arrays, and so runs its code for the CPU."""

    def __init__(self, real):
        import cupy

        self._real, self.cupy, self.to_gpu, self.to_cpu = real, cupy, cupy.array, cupy.asnumpy
        self.available, self.cudnn_enabled = True, bool(os.environ.get("SIMULATED_CUDNN"))

    def __getattr__(self, name):
        return getattr(self._real, name)


def _simulate(module):
    if module.__name__ == "chainer":
        module.cuda = _ChainerCuda(module.cuda)
    else:
        importlib.import_module("simulated_torch").install(module)
        ctypes.CDLL = _with_driver


class _Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        spec = PathFinder.find_spec(name, path) if name in ("torch", "chainer") else None
        if spec:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (run(module), _simulate(module))
        return spec


sys.meta_path.insert(0, _Finder)
