"""Why kernels can't run on the GPU, as the probe tells `opwatch doctor`."""

from dataclasses import dataclass

from .text_enum import TextEnum


class FaultKind(TextEnum):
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
