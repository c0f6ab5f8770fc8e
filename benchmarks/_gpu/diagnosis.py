"""Why a kernel could not run, and what would mend it.

The frameworks word one failure in many ways. So the cause comes from error codes, from version numbers, and from the
driver itself.
"""

import os
import re
from collections.abc import Sequence
from typing import Any

from .._contract.gpu_fault import FaultKind, GpuFault
from .cupy_toolkit import lacking_part
from .driver import (
    EXCLUSIVE_PROCESS,
    PROHIBITED,
    Cuda,
    DeviceFacts,
    ErrorCode,
    Version,
    decode_version,
    device_facts,
    has_device_files,
    start_cuda,
)

# For each major version of CUDA.
_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
_OLDEST_CAPABILITY = {11: (3, 5), 12: (5, 0), 13: (7, 5)}
_START_REMEDIES: dict[int, str] = {
    ErrorCode.STUB_LIBRARY: "Take the toolkit's `stubs` folder off LD_LIBRARY_PATH.",
    ErrorCode.SYSTEM_NOT_READY: "Start nvidia-fabricmanager, in the driver's version.",
    ErrorCode.DRIVER_MISMATCH: "libcuda and the kernel's module differ in version. Reboot, or reinstall the driver.",
    ErrorCode.NOT_FORWARD_COMPATIBLE: "Take the `cuda-compat` libraries off the library path: this GPU can't use them.",
}
CHAINER_REMEDY = "Use `--config configs/chainer-cuda.json`, which installs CuPy 13 and cuDNN 8."


def diagnose(framework: str, package: str, module: Any, error: Exception) -> GpuFault:
    """`module` is None if the import failed."""
    driver = start_cuda()
    if fault := start_fault(driver):
        return fault
    assert driver is not None
    if fault := _cpu_only_fault(framework, package, module, error):
        return fault
    code, cuda = _code_of(error), _cuda_of(package, module)
    facts = device_facts(driver.pci_bus_id())
    return (
        _old_driver_fault(package, cuda, facts.newest_cuda, code)
        or _context_fault(facts, code, driver.context_error())
        or _architecture_fault(package, module, cuda, facts.capability, code)
        or (_toolkit_fault(module, cuda) if package == "cupy" else None)
        or unexplained(f"{package} can't run a kernel: {type(error).__name__}: {_gist(error)}")
    )


def start_fault(driver: Cuda | None) -> GpuFault | None:
    code = driver.start_error if driver else None
    if code == 0:
        return None
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and (code == ErrorCode.NO_DEVICE or not visible):
        return GpuFault(
            f"no CUDA device: CUDA_VISIBLE_DEVICES is '{visible}'", "Unset it, or name a GPU.", FaultKind.NO_GPU
        )
    if code == ErrorCode.NO_DEVICE or not has_device_files():
        return GpuFault("no CUDA device", "Use a machine with an NVIDIA GPU and its driver.", FaultKind.NO_GPU)
    if code is None:
        return GpuFault(
            "there is a GPU, but the driver's library libcuda.so.1 can't be loaded",
            "Install NVIDIA's driver. In a container, put `compute` in NVIDIA_DRIVER_CAPABILITIES.",
        )
    if code == ErrorCode.NOT_INITIALISED:
        return unexplained("CUDA can't start (error 3), as happens when an import has started it before a fork")
    remedy = _START_REMEDIES.get(code, "See what nvidia-smi and dmesg report. A reboot often mends this.")
    return GpuFault(f"the CUDA driver can't start (error {code})", remedy)


def rocm_fault(package: str, module: Any) -> GpuFault | None:
    """Such a build calls AMD's devices `cuda`, and runs kernels. But we could neither name nor watch the device."""
    is_rocm = getattr(module.version, "hip", None) if package == "torch" else getattr(module.cuda.runtime, "is_hip", 0)
    cause = f"{package} {module.__version__} was built for ROCm, and opwatch supports only NVIDIA's GPUs"
    return GpuFault(cause, "Use `--device cpu`, or a CUDA build.", FaultKind.CPU_ONLY) if is_rocm else None


def _cpu_only_fault(framework: str, package: str, module: Any, error: Exception) -> GpuFault | None:
    if framework == "chainer" and isinstance(error, ModuleNotFoundError) and error.name == package:
        return GpuFault("Chainer has no CuPy here", CHAINER_REMEDY, FaultKind.CPU_ONLY)
    if package == "torch" and module is not None and not module.version.cuda:
        remedy = "Install a CUDA build. For releases, set `opwatch.index_url` to an index that has them."
        return GpuFault(f"PyTorch {module.__version__} was built without CUDA", remedy, FaultKind.CPU_ONLY)
    return None


def _old_driver_fault(
    package: str, cuda: Version | None, supported: Version | None, code: int | None
) -> GpuFault | None:
    # Within a major version, an older driver will do, unless it has to compile PTX.
    needs_next_major = cuda is not None and supported is not None and cuda[0] > supported[0]
    if not needs_next_major and code not in (
        ErrorCode.OLD_DRIVER,
        ErrorCode.CALL_NEEDS_NEWER_DRIVER,
        ErrorCode.PTX_TOO_NEW,
    ):
        return None
    wanted = f"CUDA {_text(cuda)}" if cuda else "a newer CUDA"
    if supported is None:
        return GpuFault(f"{package} is built for {wanted}, which the driver is too old for", "Update the driver.")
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


def _context_fault(facts: DeviceFacts, code: int | None, refusal: int) -> GpuFault | None:
    codes = {code, refusal}
    if ErrorCode.OUT_OF_MEMORY in codes:
        return GpuFault("the GPU's memory is full", "Wait for its other users, or set CUDA_VISIBLE_DEVICES to another.")
    if ErrorCode.MEMORY_DAMAGED in codes:
        return GpuFault("the GPU's memory has an error that ECC can't correct", "Use another GPU, and report this one.")
    if ErrorCode.DEVICE_UNAVAILABLE in codes:
        busy = GpuFault("the GPU is busy or unavailable", "Wait, or set CUDA_VISIBLE_DEVICES to another.")
        return mode_fault(facts) or busy
    return mode_fault(facts) if refusal == ErrorCode.INVALID_DEVICE or facts.compute_mode == PROHIBITED else None


def mode_fault(facts: DeviceFacts) -> GpuFault | None:
    remedy = "Ask its administrator for `nvidia-smi --compute-mode=DEFAULT`, or set CUDA_VISIBLE_DEVICES to another."
    causes: dict[int | None, str] = {
        PROHIBITED: "the GPU's compute mode is prohibited, so no process may use it",
        EXCLUSIVE_PROCESS: "the GPU's compute mode is exclusive-process, but a comparison needs two processes on it",
    }
    cause = causes.get(facts.compute_mode)
    return GpuFault(cause, remedy) if cause else None


def _architecture_fault(
    package: str, module: Any, cuda: Version | None, capability: Version | None, code: int | None
) -> GpuFault | None:
    cause = f"this build of {package} has no kernels for the GPU's compute capability"
    cause += f", {_text(capability)}" if capability else ""
    if cuda and capability and capability < _OLDEST_CAPABILITY.get(cuda[0], (0, 0)):
        return GpuFault(cause, f"CUDA {cuda[0]} has dropped this GPU, so {_other_build(package, cuda[0] - 1)}.")
    built_for = module.cuda.get_arch_list() if package == "torch" and module is not None else []
    if code != ErrorCode.NO_KERNEL_IMAGE and (not built_for or not capability or _runs_on(built_for, capability)):
        return None
    variable = "TORCH_CUDA_ARCH_LIST" if package == "torch" else "CUPY_NVCC_GENERATE_CODE"
    return GpuFault(
        cause + (f" (it has {', '.join(built_for)})" if built_for else ""),
        f"Use a release or a CUDA version that was made for this GPU. In a source build, add it to {variable}.",
    )


def _runs_on(architectures: Sequence[str], capability: Version) -> bool:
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


def _toolkit_fault(cupy: Any, cuda: Version | None) -> GpuFault | None:
    if (lacking := lacking_part(cupy)) is None:
        return None
    major = cuda[0] if cuda else 12
    return GpuFault(
        f"CuPy can't find the CUDA toolkit's {lacking}",
        f"Run `pip install 'cuda-toolkit[cudart,nvrtc,cublas,cufft,curand,cusolver,cusparse]=={major}.*'` there, with "
        "its `lib` folders on LD_LIBRARY_PATH before CuPy 14. Or install the toolkit, and set CUDA_PATH.",
    )


def _code_of(error: BaseException | None) -> int | None:
    """CUDA's code for the error, or for the one that caused it. NVRTC's errors have numbers of their own."""
    while error is not None:
        name = type(error).__name__
        if name == "OutOfMemoryError":
            return ErrorCode.OUT_OF_MEMORY
        code = getattr(error, "status" if name in ("CUDARuntimeError", "CUDADriverError") else "error_code", None)
        if isinstance(code, int):
            return code
        error = error.__cause__
    return None


def _cuda_of(package: str, module: Any) -> Version | None:
    """The version of CUDA that the package was built for."""
    if module is None:
        return None
    if package == "torch":
        return parse_version(module.version.cuda)
    try:
        return decode_version(module.cuda.driver.get_build_version() or module.cuda.runtime.runtimeGetVersion())
    except (AttributeError, RuntimeError):
        return None


def unexplained(cause: str) -> GpuFault:
    remedy = "Try another revision. If that fails too, see what nvidia-smi and dmesg report."
    return GpuFault(cause, remedy, FaultKind.UNEXPLAINED)


def _gist(error: BaseException) -> str:
    """CuPy wraps a failed import in a page of advice, and PyTorch follows an error with some."""
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error).strip().partition("\n")[0]


def parse_version(text: str) -> Version:
    major, minor, *_ = [*map(int, re.findall(r"\d+", text)), 0, 0]
    return major, minor


def _text(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
