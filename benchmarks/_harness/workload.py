"""The inputs of one case on a device, with the functions that run its passes."""

import copy
import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._frameworks import Framework
from . import checks, precision, reference_process
from .arguments import Arguments
from .binding import bind, bind_implementation, named_inputs, staged
from .capacity import bytes_needed, require_device_memory, require_host_memory
from .cases import Case
from .declaration import Declaration
from .inputs import INDEX, Input, draw_all
from .normals import standard_normals
from .reference import evaluate_reference
from .spellings import IN_PLACE, bind_spelling
from .values import rounded_to_bfloat16

# The data that is timed, and the data that only the check uses. Each is a prefix of the seeds.
TIMED, OTHER = "", "other "
GRADIENT = "gy"


class Workload:
    """Generates a case's inputs and binds the implementation to them. `overrides` replaces case parameters."""

    def __init__(
        self, operator: type[Declaration], case: Case, framework: Framework, overrides: Mapping[str, Any]
    ) -> None:
        self.operator = operator
        self.case = case
        self.framework = framework
        self.values = {**case.values, **overrides}
        self._specs: dict[str, Input] = bind(operator.inputs, self.values)()
        self._require_memory()
        self.arrays = draw_all(self._specs, case, TIMED)
        implementation = self._implementation = operator.implementation_here()
        self.is_staged = isinstance(implementation, staged)
        used = named_inputs(implementation, self._specs)
        self.overwritten = tuple(used[:1] if case.spelling in IN_PLACE else operator.in_place)
        if unknown := set(self.overwritten) - set(used):
            raise ValueError(f"`in_place` has {', '.join(sorted(unknown))}, but the inputs are {', '.join(used)}")
        self.differentiated = [name for name in used if self._has_gradient(name)]
        self.arguments = Arguments(framework, {name: self._place(name) for name in used}, self.arrays)
        self.forward = self._bind_forward()

    @property
    def tolerance(self) -> float:
        if not self.case.is_wide and self.case.dtype != "bfloat16":
            return checks.TOLERANCES.get(self.case.dtype, checks.TOLERANCES["float32"])
        longest_axis = max((size for spec in self._specs.values() for size in spec.shape), default=1)
        return precision.tolerance(self.case, longest_axis if self.operator.variant_rules().sums else 1)

    @cached_property
    def graph(self) -> "Graph":
        """The graph of the timed data. It is built only once."""
        return Graph(self, self.forward_on(TIMED))

    @property
    def backward(self) -> Callable[[], list[Any]]:
        return self.graph.backward

    def arrays_of(self, data: str) -> dict[str, np.ndarray]:
        return self.arrays if data == TIMED else self._other_arrays

    def forward_on(self, data: str) -> Callable[[], Any]:
        """Put that data into the inputs, and return the forward pass."""
        self.arguments.fill(self.arrays_of(data), self.overwritten)
        # What a staged implementation has prepared may depend on the values.
        return self._bind_forward() if self.is_staged and data != TIMED else self.forward

    def forward_on_near_copy(self) -> Callable[[], Any]:
        """Like `forward_on`, for the timed data with one element of its first floating-point input replaced."""
        arrays = dict(self.arrays)
        if name := next((name for name in self.arguments.placed if arrays[name].dtype.kind == "f"), None):
            # An odd place within the array, where a sample of its values is unlikely to look.
            place = arrays[name].size * 3 // 7 | 1
            arrays[name] = arrays[name].copy()
            arrays[name].flat[place : place + 1] = self._other_arrays[name].flat[place : place + 1]
        self.arguments.fill(arrays, self.overwritten)
        return self._bind_forward() if self.is_staged else self.forward

    def restorer(self) -> Callable[[], None]:
        """A function that undoes an in-place operator's writes. It copies within the device, and allocates nothing."""
        self.forward_on(TIMED)
        framework = self.framework
        pieces = [piece for name in self.overwritten for piece in self.arguments.pieces(name)]
        originals = [framework.from_host(framework.to_host(piece)) for piece in pieces]

        def restore() -> None:
            for piece, original in zip(pieces, originals, strict=True):
                framework.overwrite(piece, original)

        return restore

    def outputs_in(self, returned: Any) -> list[Any]:
        """An in-place function such as `x.sort()` returns nothing, and its output is what it overwrote."""
        if returned is None and self.overwritten:
            return [piece for name in self.overwritten for piece in self.arguments.pieces(name)]
        return list(checks.as_sequence(returned))

    def outputs(self) -> list[np.ndarray]:
        return [self.framework.to_host(output) for output in self.outputs_in(self.forward_on(TIMED)())]

    def gradients(self) -> dict[str, np.ndarray]:
        return dict(zip(self.differentiated, self.gradients_in(self.backward()), strict=True))

    def gradients_in(self, returned: Any) -> list[np.ndarray]:
        """Copy what a backward pass returned to the host, as one array for each differentiated input."""
        pending = list(checks.as_sequence(returned))
        gradients = []
        for name in self.differentiated:
            leaves = self.arguments.pieces(name)
            pieces, pending = pending[: len(leaves)], pending[len(leaves) :]
            if len(pieces) < len(leaves) or any(piece is None for piece in pieces):
                raise checks.WrongAnswer(f"the backward pass gave no gradient for {name}")
            on_host = [self.framework.to_host(piece) for piece in pieces]
            for piece in on_host:
                checks.check_gradient_form(name, piece, tuple(leaves[0].shape), self.arrays[name].dtype)
            gradients.append(np.stack(on_host).reshape(self.arrays[name].shape))
        return gradients

    def reference_outputs(self, data: str) -> list[np.ndarray]:
        arrays = precision.widened(self.arrays_of(data))
        if self.framework.is_used_by_harness and reference_process.is_available():
            return reference_process.evaluate(self.operator, self.case, arrays)
        return evaluate_reference(self.operator.reference, self.values, arrays)

    @cached_property
    def _other_arrays(self) -> dict[str, np.ndarray]:
        return draw_all(self._specs, self.case, OTHER)

    def _bind_forward(self) -> Callable[[], Any]:
        framework, placed = self.framework, self.arguments.placed
        if self.case.spelling:
            return bind_spelling(self._implementation, self.case.spelling, framework, self.values, placed)
        call = bind_implementation(self._implementation, framework.api, self.values, placed)
        return call if self.case.mode == "train" else framework.in_mode(self.case.mode, call)

    def _has_gradient(self, name: str) -> bool:
        is_float = self.arrays[name].dtype.kind == "f"
        writes_into_array = bool(self.overwritten) or self.case.spelling == "out"
        return is_float and self._specs[name].has_gradient and self.operator.differentiable and not writes_into_array

    def _as_placed(self, name: str) -> np.ndarray:
        array = self.arrays[name]
        return array.astype(self.framework.index_dtype) if self._specs[name].dtype == INDEX else array

    def _place(self, name: str) -> Any:
        spec, array = self._specs[name], self._as_placed(name)
        layout = self.case.layout if name in self.case.laid_out else "contiguous"
        is_bfloat16 = (spec.dtype or self.case.dtype) == "bfloat16"
        how = (layout, name in self.differentiated, is_bfloat16)
        piece_shape = spec.piece_shape(self.framework.name)
        if piece_shape is None:
            return self.framework.place(array, *how)
        return [self.framework.place(np.asarray(piece), *how) for piece in array.reshape(piece_shape)]

    def _require_memory(self) -> None:
        needed = bytes_needed(self.operator, self.case.dtype, self.values, self._specs)
        require_host_memory(needed)
        # The reference stays on the host.
        require_device_memory(needed // 3, self.framework.gpu)


class Graph:
    """One forward pass, with a random gradient for its first output. With all ones, a softmax's would give zero."""

    def __init__(self, workload: Workload, forward: Callable[[], Any], data: str = TIMED) -> None:
        self._workload = workload
        self._forward = forward
        self._data = data
        self._output = checks.as_sequence(forward())[0]
        self._dtype = workload.framework.to_host(self._output).dtype
        self._gradients: dict[str, dict[str, np.ndarray]] = {}
        self._placed = workload.framework.place_like(self._output, self.output_gradient(data))
        self.arguments = Arguments(workload.framework, {GRADIENT: self._placed}, self._gradients[data])
        self._handwritten = workload.operator.backward_implementation_for(type(workload.framework))
        self.backward = self._bind()

    def output_gradient(self, data: str) -> np.ndarray:
        if data not in self._gradients:
            shape = tuple(self._output.shape)
            values = standard_normals(f"{data}output gradient", math.prod(shape))
            if self._workload.framework.is_bfloat16(self._output):
                values = rounded_to_bfloat16(values)
            self._gradients[data] = {GRADIENT: values.astype(self._dtype).reshape(shape)}
        return self._gradients[data][GRADIENT]

    def backward_on(self, data: str) -> Callable[[], list[Any]]:
        """Put that data into the output gradient, and return the backward pass."""
        self.output_gradient(data)
        self.arguments.fill(self._gradients[data])
        return self._bind() if isinstance(self._handwritten, staged) and data != self._data else self.backward

    def _bind(self) -> Callable[[], list[Any]]:
        workload, framework = self._workload, self._workload.framework
        if self._handwritten is not None:
            inputs = {**workload.arguments.placed, GRADIENT: self._placed}
            return bind_implementation(self._handwritten, framework.api, workload.values, inputs)
        leaves = [leaf for name in workload.differentiated for leaf in workload.arguments.pieces(name)]
        forward, gradient = self._forward, self._placed
        if framework.name in workload.operator.spends_graph:
            return lambda: framework.backward(forward(), copy.copy(gradient), leaves)()
        return framework.backward(self._output, gradient, leaves)
