"""How much one call has to do, in bytes and in arithmetic. Reports divide these by its time."""

import math
from typing import Any

import numpy as np

from .binding import bind
from .checks import as_sequence
from .prepared import PreparedCase
from .products import Product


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
    return sum(_bytes_of(case.framework.storage(array)) for array in arrays)


def _bytes_of(array: Any) -> int:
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
