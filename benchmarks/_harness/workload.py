"""The inputs of one case on a device, with the functions that run and check its passes."""

import copy
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._frameworks import Framework
from . import checks, reference_process
from .binding import bind, bind_implementation, named_inputs
from .capacity import free_host_bytes, require_memory
from .cases import Case
from .declaration import Declaration
from .inputs import INDEX, Input, draw_all, generator
from .reference import evaluate_reference


class Workload:
    """Generates a case's inputs and binds the implementation to them. `overrides` replaces case parameters."""

    def __init__(
        self, operator: type[Declaration], case: Case, framework: Framework, overrides: Mapping[str, Any]
    ) -> None:
        self._operator = operator
        self._case = case
        self._framework = framework
        self._values = {**case.values, **overrides}
        self._specs: dict[str, Input] = bind(operator.inputs, self._values)()
        self._require_memory()
        self.arrays = draw_all(self._specs, case.dtype)
        implementation = operator.implementation_for(type(framework))
        assert implementation is not None
        used = named_inputs(implementation, self._specs)
        self._differentiated = [name for name in used if self._has_gradient(name)]
        self._placed = {name: self._place(name) for name in used}
        self.forward = bind_implementation(implementation, framework.api, self._values, self._placed)

    @cached_property
    def backward(self) -> Callable[[], list[Any]]:
        """A function that runs the backward pass and returns new gradients. The graph is built only once."""
        output, output_gradient = self._graph
        placed_gradient = self._framework.place_like(output, output_gradient)
        handwritten = self._operator.backward_implementation_for(type(self._framework))
        if handwritten is not None:
            return bind_implementation(
                handwritten, self._framework.api, self._values, {**self._placed, "gy": placed_gradient}
            )
        leaves = [leaf for name in self._differentiated for leaf in checks.as_sequence(self._placed[name])]
        if self._framework.name in self._operator.spends_graph:
            return lambda: self._framework.backward(self.forward(), copy.copy(placed_gradient), leaves)()
        return self._framework.backward(output, placed_gradient, leaves)

    def outputs(self) -> list[np.ndarray]:
        return [self._framework.to_host(output) for output in checks.as_sequence(self.forward())]

    def gradients(self) -> dict[str, np.ndarray]:
        pending = list(checks.as_sequence(self.backward()))
        gradients = {}
        for name in self._differentiated:
            count = len(checks.as_sequence(self._placed[name]))
            pieces, pending = pending[:count], pending[count:]
            if any(piece is None for piece in pieces):
                raise checks.WrongAnswer(f"the backward pass gave no gradient for {name}")
            stacked = np.stack([self._framework.to_host(piece) for piece in pieces])
            gradients[name] = stacked.reshape(self.arrays[name].shape)
        return gradients

    def check_forward(self) -> None:
        # Check the values of the second call, because timed calls are not first calls.
        first = checks.as_sequence(self.forward())[0]
        if self._operator.keeps_layout and not self._framework.has_layout(first, self._case.layout):
            raise checks.WrongAnswer(f"the output of a {self._case.layout} input is not {self._case.layout}")
        del first
        outputs = self.outputs()
        arrays = checks.in_float64(self.arrays)
        if self._framework.is_used_by_harness and reference_process.is_available():
            expected = reference_process.evaluate(self._operator, self._case, arrays)
        else:
            expected = evaluate_reference(self._operator.reference, self._values, arrays)
        checks.check_outputs(outputs, expected, self._tolerance)

    def check_backward(self) -> None:
        self.backward()  # Check the second call, which exposes gradients that accumulate.
        reference = self._operator.gradient_reference or self._operator.reference
        checks.check_gradients(
            self.gradients(),
            self._graph[1],
            lambda arrays: evaluate_reference(reference, self._values, arrays)[0],
            checks.in_float64(self.arrays),
            self._tolerance,
        )

    @cached_property
    def _graph(self) -> tuple[Any, np.ndarray]:
        """The first output and a random gradient for it. With all ones, a softmax's input gradient would be zero."""
        output = checks.as_sequence(self.forward())[0]
        gradient = generator("output gradient").standard_normal(tuple(output.shape), np.float32)
        return output, np.asarray(gradient, self._framework.to_host(output).dtype)

    @property
    def _tolerance(self) -> float:
        return checks.TOLERANCES.get(self._case.dtype, checks.TOLERANCES["float32"])

    def _has_gradient(self, name: str) -> bool:
        is_float = self.arrays[name].dtype.kind == "f"
        return is_float and self._specs[name].has_gradient and self._operator.differentiable

    def _place(self, name: str) -> Any:
        spec, array = self._specs[name], self.arrays[name]
        if spec.dtype == INDEX:
            array = array.astype(self._framework.index_dtype)
        layout = self._case.layout if name == "x" else "contiguous"
        has_gradient = name in self._differentiated
        piece_shape = spec.piece_shape(self._framework.name)
        if piece_shape is None:
            return self._framework.place(array, layout, has_gradient)
        return [self._framework.place(piece, layout, has_gradient) for piece in array.reshape(piece_shape)]

    def _require_memory(self) -> None:
        input_bytes = sum(spec.nbytes(self._case.dtype) for spec in self._specs.values())
        needed = input_bytes * self._operator.memory_factor + bind(self._operator.workspace, self._values)()
        require_memory(needed, free_host_bytes(), "host")
        # Most of the estimate is for the float64 reference, which stays on the host.
        require_memory(needed // 3, self._framework.free_device_bytes(), "device")
