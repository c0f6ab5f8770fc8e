"""Decides whether `cuda` cases can run in this process, and if not, whose fault that is."""

from functools import cache

from .._contract.gpu_fault import FaultKind
from .._unmeasurable import MachineFault, Unsupported
from .probe import gpu_fault


def require_working_gpu(framework: str) -> None:
    """Launch a kernel before the first case does, so that a wrong driver, wheel or toolkit is not blamed on it."""
    if (fault := _first_fault(framework)) is None:
        return
    if fault.kind == FaultKind.UNEXPLAINED:
        raise RuntimeError(fault.cause)
    if fault.kind == FaultKind.UNUSABLE:
        raise MachineFault(f"{fault.cause}. {fault.remedy}")
    raise Unsupported(fault.cause if fault.kind == FaultKind.NO_GPU else f"no CUDA device: {fault.cause}")


_first_fault = cache(gpu_fault)
