"""Launches a tiny kernel, to find out whether a framework can use the GPU."""

import importlib
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from .._contract.gpu_fault import FaultKind, GpuFault
from .diagnosis import CHAINER_REMEDY, diagnose, mode_fault, parse_version, rocm_fault, start_fault, unexplained
from .driver import device_facts, start_cuda

_INPUT, _SQUARES = [1, 2, 3, 4], [1, 4, 9, 16]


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
        if fault := rocm_fault(package, module):
            return fault
        squares = _square_in_torch(module) if package == "torch" else _square_in_cupy(module)
    except Exception as error:
        return diagnose(framework, package, module, error)
    if squares == _SQUARES:
        return None
    return unexplained(f"a kernel of {package} gave {squares} as the squares of {_INPUT}")


def first_fault(framework: str, load: Callable[[], Any]) -> GpuFault | None:
    """The gravest thing that would keep some `cuda` case from being compared. `load` imports the framework."""
    if fault := gpu_fault(framework) or sharing_fault():
        return fault
    module = load()
    return cudnn_fault(module) if framework == "chainer" else None


def driver_fault() -> GpuFault | None:
    """What keeps CUDA from starting on this machine, whatever the framework."""
    return start_fault(start_cuda())


def sharing_fault() -> GpuFault | None:
    """A compute mode that lets one process run kernels, but not the two of a comparison."""
    driver = start_cuda()
    return mode_fault(device_facts(driver.pci_bus_id())) if driver and not driver.start_error else None


def cudnn_fault(chainer: Any) -> GpuFault | None:
    """Why Chainer can't use cuDNN. Its other `cuda` cases run without it."""
    if chainer.cuda.cudnn_enabled:
        return None
    if not chainer.cuda.available:
        return GpuFault(f"Chainer {chainer.__version__} can't use the CuPy that is installed", CHAINER_REMEDY)
    if os.environ.get("CHAINER_CUDNN") == "0":
        return GpuFault("CHAINER_CUDNN=0 turns cuDNN off", "Unset it.", FaultKind.NO_CUDNN)
    version = chainer.cuda.cupy.__version__
    cause = f"CuPy {version} has no cuDNN" if parse_version(version) >= (14, 0) else f"CuPy {version} can't load cuDNN"
    return GpuFault(f"{cause}, so the cases that need it are skipped", CHAINER_REMEDY, FaultKind.NO_CUDNN)


def _square_in_torch(torch: Any) -> list[float]:
    values = torch.tensor(_INPUT, dtype=torch.float32, device="cuda")
    return list((values * values).cpu().tolist())


def _square_in_cupy(cupy: Any) -> list[float]:
    cupy.cuda.runtime.getDeviceCount()
    # A float16 kernel needs the toolkit's headers as well as NVRTC.
    values = cupy.array(np.array(_INPUT, np.float16))
    return list(cupy.asnumpy(cupy.multiply(values, values)).tolist())
