"""Launches a tiny kernel, and if that fails, finds out why and what would mend it.

The frameworks word one failure in many ways. So the cause comes from error codes, from version numbers, and from the
driver, which is asked directly.
"""

import ctypes
import glob
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Any

import numpy as np

from .base import Framework


class FaultKind(str, Enum):
    # There is no GPU, or CUDA_VISIBLE_DEVICES hides them all.
    NO_GPU = "no_gpu"
    # There is one, but what is installed was not made for CUDA. That may be meant.
    CPU_ONLY = "cpu_only"
    # Kernels run, but Chainer's cases that need cuDNN can't.
    NO_CUDNN = "no_cudnn"
    # There is one, and the driver, the wheel, the toolkit or another process keeps it from working.
    UNUSABLE = "unusable"
    # Nothing is known to be wrong with the machine, so the revision may be at fault.
    UNEXPLAINED = "unexplained"


@dataclass(frozen=True)
class GpuFault:
    cause: str
    remedy: str
    kind: FaultKind = FaultKind.UNUSABLE


class _Code(IntEnum):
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


# Attributes of a device, and the compute modes that allow fewer than two processes, as cuda.h numbers them.
_COMPUTE_MODE, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 20, 75, 76
_PROHIBITED, _EXCLUSIVE_PROCESS = 2, 3
# For each major version of CUDA.
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
_OLDEST_CAPABILITY = {11: (3, 5), 12: (5, 0), 13: (7, 5)}
_START_REMEDIES: dict[int, str] = {
    _Code.STUB_LIBRARY: "Take the toolkit's `stubs` folder off LD_LIBRARY_PATH.",
    _Code.SYSTEM_NOT_READY: "Start nvidia-fabricmanager, in the driver's version.",
    _Code.DRIVER_MISMATCH: "libcuda and the kernel's module differ in version. Reboot, or install the driver again.",
    _Code.NOT_FORWARD_COMPATIBLE: "Take the `cuda-compat` libraries off the library path: this GPU can't use them.",
}
_CHAINER_REMEDY = "Use `--config configs/chainer-cuda.json`, which installs CuPy 13 and cuDNN 8."
_INPUT, _SQUARES = [1, 2, 3, 4], [1, 4, 9, 16]

_Version = tuple[int, int]


def gpu_fault(framework: str) -> GpuFault | None:
    """What keeps this framework from running a kernel, or None if it has just run one. For Chainer, CuPy is tried.

    This starts CUDA, so don't call it in a process that will fork.
    """
    if framework not in ("torch", "cupy", "chainer"):
        raise ValueError(f"{framework} runs no kernels on a GPU")
    package = "torch" if framework == "torch" else "cupy"
    module = None
    try:
        module = importlib.import_module(package)
        squares = _square_in_torch(module) if package == "torch" else _square_in_cupy(module)
    except Exception as error:
        return _explain(framework, package, module, error)
    if squares == _SQUARES:
        return None
    return _unexplained(f"a kernel of {package} gave {squares} as the squares of {_INPUT}")


def first_fault(adapter: type[Framework]) -> GpuFault | None:
    """The gravest thing that would keep some `cuda` case from being compared."""
    if fault := gpu_fault(adapter.name) or sharing_fault():
        return fault
    module = adapter.load()
    return cudnn_fault(module) if adapter.name == "chainer" else None


def driver_fault() -> GpuFault | None:
    """What keeps CUDA from starting on this machine, whatever the framework."""
    return _start_fault(_Driver.load())


def sharing_fault() -> GpuFault | None:
    """A compute mode that lets one process run kernels, but not the two of a comparison."""
    driver = _Driver.load()
    return _mode_fault(driver) if driver and not driver.start() else None


def cudnn_fault(chainer: Any) -> GpuFault | None:
    """Why Chainer can't use cuDNN. Its other `cuda` cases run without it."""
    if chainer.cuda.cudnn_enabled:
        return None
    if not chainer.cuda.available:
        return GpuFault(f"Chainer {chainer.__version__} can't use the CuPy that is installed", _CHAINER_REMEDY)
    if os.environ.get("CHAINER_CUDNN") == "0":
        return GpuFault("CHAINER_CUDNN=0 turns cuDNN off", "Unset it.", FaultKind.NO_CUDNN)
    version = chainer.cuda.cupy.__version__
    cause = f"CuPy {version} has no cuDNN" if _version(version) >= (14, 0) else f"CuPy {version} can't load cuDNN"
    return GpuFault(f"{cause}, so the cases that need it are skipped", _CHAINER_REMEDY, FaultKind.NO_CUDNN)


def _square_in_torch(torch: Any) -> list[float]:
    values = torch.tensor(_INPUT, dtype=torch.float32, device="cuda")
    return list((values * values).cpu().tolist())


def _square_in_cupy(cupy: Any) -> list[float]:
    cupy.cuda.runtime.getDeviceCount()
    # A float16 kernel needs the toolkit's headers as well as NVRTC.
    values = cupy.array(np.array(_INPUT, np.float16))
    return list(cupy.asnumpy(cupy.multiply(values, values)).tolist())


class _Driver:
    """The few calls of libcuda that tell what is wrong. They ask about the first visible device."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self._device = ctypes.c_int()

    @classmethod
    def load(cls) -> "_Driver | None":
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
    def cuda(self) -> _Version:
        """The newest CUDA that it supports."""
        return _decoded(self._ask("cuDriverGetVersion"))

    @property
    def capability(self) -> _Version:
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


def _explain(framework: str, package: str, module: Any, error: Exception) -> GpuFault:
    """`module` is None if the import failed."""
    driver = _Driver.load()
    if fault := _start_fault(driver):
        return fault
    assert driver is not None
    if fault := _cpu_only_fault(framework, package, module, error):
        return fault
    code, cuda = _code_of(error), _cuda_of(package, module)
    return (
        _old_driver_fault(package, cuda, driver, code)
        or _context_fault(driver, code)
        or _architecture_fault(package, module, cuda, driver, code)
        or (_toolkit_fault(module, cuda) if package == "cupy" else None)
        or _unexplained(f"{package} can't run a kernel: {type(error).__name__}: {_gist(error)}")
    )


def _start_fault(driver: _Driver | None) -> GpuFault | None:
    code = driver.start() if driver else None
    if code == 0:
        return None
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and (code == _Code.NO_DEVICE or not visible):
        return GpuFault(
            f"no CUDA device: CUDA_VISIBLE_DEVICES is '{visible}'", "Unset it, or name a GPU.", FaultKind.NO_GPU
        )
    if code == _Code.NO_DEVICE or not _has_device_files():
        return GpuFault("no CUDA device", "Use a machine with an NVIDIA GPU and its driver.", FaultKind.NO_GPU)
    if code is None:
        return GpuFault(
            "there is a GPU, but the driver's library libcuda.so.1 can't be loaded",
            "Install NVIDIA's driver. In a container, put `compute` in NVIDIA_DRIVER_CAPABILITIES.",
        )
    if code == _Code.NOT_INITIALISED:
        return _unexplained("CUDA can't start (error 3), as happens when an import has started it before a fork")
    remedy = _START_REMEDIES.get(code, "See what nvidia-smi and dmesg report. A reboot often mends this.")
    return GpuFault(f"the CUDA driver can't start (error {code})", remedy)


def _has_device_files() -> bool:
    # The second is the GPU of Windows' subsystem for Linux.
    return bool(glob.glob("/dev/nvidia[0-9]*")) or os.path.exists("/dev/dxg")


def _cpu_only_fault(framework: str, package: str, module: Any, error: Exception) -> GpuFault | None:
    if framework == "chainer" and isinstance(error, ModuleNotFoundError) and error.name == package:
        return GpuFault("Chainer has no CuPy here", _CHAINER_REMEDY, FaultKind.CPU_ONLY)
    if package == "torch" and module is not None and not module.version.cuda:
        remedy = "Install a CUDA build. For releases, set `opwatch.index_url` to an index that has them."
        return GpuFault(f"PyTorch {module.__version__} was built without CUDA", remedy, FaultKind.CPU_ONLY)
    return None


def _old_driver_fault(package: str, cuda: _Version | None, driver: _Driver, code: int | None) -> GpuFault | None:
    supported = driver.cuda
    # Within a major version, an older driver will do, unless it has to compile PTX.
    needs_next_major = cuda is not None and cuda[0] > supported[0]
    if not needs_next_major and code not in (_Code.OLD_DRIVER, _Code.CALL_NEEDS_NEWER_DRIVER, _Code.PTX_TOO_NEW):
        return None
    wanted = f"CUDA {_text(cuda)}" if cuda else "a newer CUDA"
    oldest = _OLDEST_DRIVER.get(cuda[0]) if cuda and needs_next_major else None
    update = f"Update the driver to {oldest} or later" if oldest else "Update the driver"
    other = (
        _other_build(package, supported[0]) if needs_next_major else f"use packages for CUDA {_text(supported)} at most"
    )
    return GpuFault(
        f"{package} is built for {wanted}, but the driver supports only CUDA {_text(supported)}",
        f"{update}, or {other}.",
    )


def _other_build(package: str, major: int) -> str:
    if package == "cupy":
        return f"use cupy-cuda{major}x (`opwatch.distribution`, or `matrix.req` for Chainer)"
    return f"use a build for CUDA {major} (`opwatch.index_url`)"


def _context_fault(driver: _Driver, code: int | None) -> GpuFault | None:
    refusal = driver.try_context()
    codes = {code, refusal}
    if _Code.OUT_OF_MEMORY in codes:
        return GpuFault("the GPU's memory is full", "Wait for its other users, or set CUDA_VISIBLE_DEVICES to another.")
    if _Code.MEMORY_DAMAGED in codes:
        return GpuFault("the GPU's memory has an error that ECC can't correct", "Use another GPU, and report this one.")
    if _Code.DEVICE_UNAVAILABLE in codes:
        busy = GpuFault("the GPU is busy or unavailable", "Wait, or set CUDA_VISIBLE_DEVICES to another.")
        return _mode_fault(driver) or busy
    return _mode_fault(driver) if refusal == _Code.INVALID_DEVICE or driver.compute_mode == _PROHIBITED else None


def _mode_fault(driver: _Driver) -> GpuFault | None:
    remedy = "Ask its administrator for `nvidia-smi --compute-mode=DEFAULT`, or set CUDA_VISIBLE_DEVICES to another."
    causes = {
        _PROHIBITED: "the GPU's compute mode is prohibited, so no process may use it",
        _EXCLUSIVE_PROCESS: "the GPU's compute mode is exclusive-process, but a comparison needs two processes on it",
    }
    cause = causes.get(driver.compute_mode)
    return GpuFault(cause, remedy) if cause else None


def _architecture_fault(
    package: str, module: Any, cuda: _Version | None, driver: _Driver, code: int | None
) -> GpuFault | None:
    capability = driver.capability
    cause = f"this build of {package} has no kernels for the GPU's compute capability, {_text(capability)}"
    if cuda and capability < _OLDEST_CAPABILITY.get(cuda[0], (0, 0)):
        return GpuFault(cause, f"CUDA {cuda[0]} has dropped this GPU, so {_other_build(package, cuda[0] - 1)}.")
    built_for = module.cuda.get_arch_list() if package == "torch" and module is not None else []
    if code != _Code.NO_KERNEL_IMAGE and (not built_for or _runs_on(built_for, capability)):
        return None
    variable = "TORCH_CUDA_ARCH_LIST" if package == "torch" else "CUPY_NVCC_GENERATE_CODE"
    return GpuFault(
        cause + (f" (it has {', '.join(built_for)})" if built_for else ""),
        f"Use a release or a CUDA version that was made for this GPU. In a source build, add it to {variable}.",
    )


def _runs_on(architectures: Sequence[str], capability: _Version) -> bool:
    """Machine code runs on later GPUs of its major version, PTX on all later ones, and code such as sm_90a on one."""
    for name in architectures:
        if found := re.fullmatch(r"(sm|compute)_(\d+)(\d)([a-z]?)", name):
            built = int(found[2]), int(found[3])
            is_portable = found[1] == "compute" and not found[4]
            if built == capability or (
                built < capability and found[4] != "a" and (is_portable or built[0] == capability[0])
            ):
                return True
    return False


def _toolkit_fault(cupy: Any, cuda: _Version | None) -> GpuFault | None:
    if cupy is None:
        # Before 13, CuPy loads the libraries as it is imported.
        lacking = "libraries" if _lacks_linked_libraries() else None
    elif not _has_nvrtc(cupy):
        lacking = "compiler, NVRTC"
    else:
        lacking = None if _has_headers(cupy) else "headers"
    if lacking is None:
        return None
    major = cuda[0] if cuda else 12
    return GpuFault(
        f"CuPy can't find the CUDA toolkit's {lacking}",
        f"Run `pip install 'cuda-toolkit[cudart,nvrtc,cublas,cufft,curand,cusolver,cusparse]=={major}.*'` there, with "
        "its `lib` folders on LD_LIBRARY_PATH before CuPy 14. Or install the toolkit, and set CUDA_PATH.",
    )


def _lacks_linked_libraries() -> bool:
    """Whether CuPy's own module for NVRTC is there, but a library that it needs is not."""
    spec = importlib.util.find_spec("cupy_backends")
    folders = (spec.submodule_search_locations or []) if spec else []
    modules = [path for folder in folders for path in glob.glob(f"{glob.escape(folder)}/cuda/libs/nvrtc.*.so")]
    return not all(map(_loads, modules))


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _has_nvrtc(cupy: Any) -> bool:
    try:
        cupy.cuda.nvrtc.getVersion()
    except (RuntimeError, OSError, ImportError):
        return False
    return True


def _has_headers(cupy: Any) -> bool:
    """In a toolkit, in a conda environment, or in NVIDIA's wheels."""
    toolkits = [glob.escape(root) for root in (cupy.cuda.get_cuda_path(), sys.prefix) if root]
    roots = [*toolkits, *(f"{root}/targets/*" for root in toolkits)]
    roots += [f"{glob.escape(folder)}/nvidia/*" for folder in sys.path if folder]
    return any(glob.glob(f"{root}/include/vector_types.h") for root in roots)


def _code_of(error: BaseException | None) -> int | None:
    """CUDA's code for the error, or for the one that caused it. NVRTC's errors have numbers of their own."""
    while error is not None:
        name = type(error).__name__
        if name == "OutOfMemoryError":
            return _Code.OUT_OF_MEMORY
        code = getattr(error, "status" if name in ("CUDARuntimeError", "CUDADriverError") else "error_code", None)
        if isinstance(code, int):
            return code
        error = error.__cause__
    return None


def _cuda_of(package: str, module: Any) -> _Version | None:
    """The version of CUDA that the package was built for."""
    if module is None:
        return None
    if package == "torch":
        return _version(module.version.cuda)
    try:
        return _decoded(module.cuda.driver.get_build_version() or module.cuda.runtime.runtimeGetVersion())
    except (AttributeError, RuntimeError):
        return None


def _unexplained(cause: str) -> GpuFault:
    remedy = "Try another revision. If that fails too, see what nvidia-smi and dmesg report."
    return GpuFault(cause, remedy, FaultKind.UNEXPLAINED)


def _gist(error: BaseException) -> str:
    """CuPy wraps a failed import in a page of advice, and PyTorch follows an error with some."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).strip().partition("\n")[0]


def _decoded(number: int) -> _Version:
    return number // 1000, number % 1000 // 10


def _version(text: str) -> _Version:
    major, minor, *_ = [*map(int, re.findall(r"\d+", text)), 0, 0]
    return major, minor


def _text(version: _Version) -> str:
    return f"{version[0]}.{version[1]}"
