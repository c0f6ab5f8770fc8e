"""How much one call has to do, in bytes and in arithmetic. Reports divide these by its time."""

import math
from typing import Any

import numpy as np

from ..._contract.messages import GpuEffort
from ..._gpu.peaks import peak_bytes_a_second, peak_flops
from ..binding import bind
from ..check.tolerances import as_sequence
from ..declare.products import Product
from .prepared import PreparedCase


def bytes_moved(case: PreparedCase, direction: str) -> int:
    """The bytes that one call takes and returns. It runs the pass once."""
    return sum(_bytes_of_step(step, direction) for step in case.steps)


def flops(case: PreparedCase, direction: str) -> int | None:
    """The floating-point operations of one call, or None if the declaration has no `flops`. It runs a forward pass."""
    # A declaration may use the name for something of its own.
    if not callable(case.workload.operator.flops):
        return None
    return sum(_flops_of_step(step, direction) for step in case.steps)


def _bytes_of_step(case: PreparedCase, direction: str) -> int:
    workload = case.workload
    returned = case.call(direction)()
    arrays = [piece for name in workload.arguments.placed for piece in workload.arguments.pieces(name)]
    if direction == "forward":
        arrays += workload.outputs_in(returned)
    else:
        arrays += [*workload.graph.arguments.placed.values(), *as_sequence(returned)]
    return sum(bytes_of(case.framework.storage(array)) for array in arrays)


def bytes_of(array: Any) -> int:
    if not hasattr(array, "shape"):
        return np.asarray(array).nbytes
    return math.prod(array.shape) * int(getattr(array, "itemsize", 0) or array.element_size())


def _flops_of_step(case: PreparedCase, direction: str) -> int:
    workload = case.workload
    output = workload.outputs_in(case.call("forward")())[0]
    shapes = {name: spec.shape for name, spec in bind(workload.operator.inputs, workload.values)().items()}
    known = {**workload.values, "output": tuple(getattr(output, "shape", ())), **shapes}
    products = as_sequence(bind(workload.operator.flops, known)())
    if not all(isinstance(product, Product) for product in products):
        raise TypeError(f"`flops` of {workload.operator.__name__} must return a Product or a list of them")
    multiply_adds = sum(
        product.multiply_adds * (1 if direction == "forward" else product.gradients(workload.differentiated))
        for product in products
    )
    return int(multiply_adds * (8 if "complex" in workload.case.dtype else 2))


def effort_and_peaks(case: PreparedCase, direction: str) -> GpuEffort:
    """What the host needs to turn the case's `gpu_time` into rates."""
    gpu, described = case.framework.gpu, case.workload.case
    assert gpu is not None
    dtype = "bfloat16" if described.variation.mode == "autocast" else described.dtype
    # No library multiplies integers at a rate that could serve as a peak.
    count = flops(case, direction) if "float" in dtype or "complex" in dtype else None
    return GpuEffort(
        bytes=bytes_moved(case, direction),
        flops=count,
        peak_bytes=peak_bytes_a_second(gpu),
        peak_flops=count and peak_flops(gpu, dtype),
        includes_gaps=case.gpu_clock.includes_gaps,
        is_profiled=case.gpu_clock.is_profiled,
    )
