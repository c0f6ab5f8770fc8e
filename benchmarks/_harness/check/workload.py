"""The inputs of one case on a device, with the functions that run its passes."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..._frameworks import Framework
from ..._gpu.large_arrays import Blocks, Growth, in_layout_of
from ..binding import bind, bind_implementation, named_inputs, staged
from ..declare.capacity import bytes_needed, require_memory
from ..declare.cases import Case
from ..declare.declaration import Declaration
from ..declare.inputs import INDEX, OTHER, TIMED, Input, draw_all
from ..declare.normals import standard_normals
from ..declare.values import rounded_to_bfloat16
from ..variants.generator import rules_of
from ..variants.spellings import IN_PLACE, bind_spelling
from . import reference_process
from .arguments import Arguments
from .reference import evaluate_reference
from .tiling import Tiling
from .tolerances import Arrays, as_sequence, tolerance_of, widened

GRADIENT = "gy"
# For a large case, in multiples of its inputs and outputs: two results at once, their gradients, and temporary arrays.
_DEVICE_MEMORY_FACTOR = 8


class Workload:
    """Generates a case's inputs and binds the implementation to them. `overrides` replaces case parameters.

    The inputs of a large case never exist on the host. Its `arrays` are those of `tile`, a small workload on the same
    device, and `tiling` says how they are repeated there.
    """

    def __init__(
        self, operator: type[Declaration], case: Case, framework: Framework, overrides: Mapping[str, Any]
    ) -> None:
        self.operator = operator
        self.case = case
        self.framework = framework
        self.values = {**case.values, **overrides}
        self._specs: dict[str, Input] = bind(operator.inputs, self.values)()
        implementation = self._implementation = operator.implementation_here()
        used = named_inputs(implementation, self._specs)
        self.tile: Workload | None = None
        self.tiling: Tiling | None = None
        if case.variation.tile:
            self.tile = Workload(operator, case.variation.tile, framework, overrides)
            self.tiling = Tiling(operator, case, self._specs, self.tile.arrays_of(OTHER), self.tile.reference_outputs)
        self._require_memory(used)
        self.arrays: Arrays = self.tile.arrays if self.tile else draw_all(self._specs, case, TIMED)
        self.is_staged = isinstance(implementation, staged)
        self.overwritten = tuple(used[:1] if case.variation.spelling in IN_PLACE else operator.in_place)
        if unknown := set(self.overwritten) - set(used):
            raise ValueError(f"`in_place` has {', '.join(sorted(unknown))}, but the inputs are {', '.join(used)}")
        self.differentiated = [name for name in used if self._has_gradient(name)]
        placed = {name: self._place(name) for name in used}
        self.arguments = Arguments(framework, placed, self.arrays, self._orders(TIMED))
        self.forward = self._bind_forward()

    @cached_property
    def tolerance(self) -> float:
        if self.tile:
            return self.tile.tolerance
        longest_axis = max((size for spec in self._specs.values() for size in spec.shape), default=1)
        return tolerance_of(self.case, longest_axis if rules_of(self.operator).sums else 1)

    @cached_property
    def graph(self) -> "Graph":
        """The graph of the timed data. It is built only once."""
        return Graph(self, TIMED)

    @property
    def backward(self) -> Callable[[], list[Any]]:
        return self.graph.backward

    @property
    def leaves(self) -> list[tuple[str, Any]]:
        """The arrays that get a gradient, in the order in which a backward pass returns them, each with its name."""
        return [(name, leaf) for name in self.differentiated for leaf in self.arguments.pieces(name)]

    def arrays_of(self, data: str) -> Arrays:
        return self.arrays if data == TIMED else self._other_arrays

    def forward_on(self, data: str) -> Callable[[], Any]:
        """Put that data into the inputs, and return the forward pass."""
        self.arguments.fill(self.arrays_of(data), self.overwritten, self._orders(data))
        # What a staged implementation has prepared may depend on the values.
        return self._bind_forward() if self.is_staged and data != TIMED else self.forward

    def forward_on_near_copy(self) -> Callable[[], Any]:
        """Like `forward_on`, for the timed data with one element replaced, or in a large case one block."""
        if self.tiling:
            self.arguments.fill(self.arrays, orders=dict.fromkeys(self.tiling.inputs, self.tiling.near_order()))
        else:
            self.arguments.fill(self._near_copy(), self.overwritten)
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

    def on_shared_arguments(self, shared: dict[str, Any]) -> "Workload":
        """The same passes on the arrays in `shared`, which gets those that it lacks."""
        twin = copy.copy(self)
        vars(twin).pop("graph", None)
        placed = {name: shared.setdefault(name, own) for name, own in self.arguments.placed.items()}
        twin.arguments = Arguments(self.framework, placed, self.arrays, {})
        twin.forward = twin._bind_forward()
        return twin

    def outputs_in(self, returned: Any) -> list[Any]:
        """An in-place function such as `x.sort()` returns nothing, and its output is what it overwrote."""
        if returned is None and self.overwritten:
            return [piece for name in self.overwritten for piece in self.arguments.pieces(name)]
        return list(as_sequence(returned))

    def outputs(self) -> list[np.ndarray]:
        return [self.framework.to_host(output) for output in self.outputs_in(self.forward_on(TIMED)())]

    def reference_outputs(self, data: str) -> list[np.ndarray]:
        arrays = widened(self.arrays_of(data))
        if self.framework.is_used_by_harness and reference_process.is_available():
            return reference_process.evaluate(self.operator, self.case, arrays)
        return evaluate_reference(self.operator.reference, self.values, arrays)

    @cached_property
    def _other_arrays(self) -> Arrays:
        return self.tile.arrays_of(OTHER) if self.tile else draw_all(self._specs, self.case, OTHER)

    def _orders(self, data: str) -> Arrays:
        return dict.fromkeys(self.tiling.inputs, self.tiling.orders[data]) if self.tiling else {}

    def _near_copy(self) -> Arrays:
        arrays = dict(self.arrays)
        if name := next((name for name in self.arguments.placed if arrays[name].dtype.kind == "f"), None):
            # An odd place within the array, where a sample of its values is unlikely to look.
            place = arrays[name].size * 3 // 7 | 1
            arrays[name] = arrays[name].copy()
            arrays[name].flat[place : place + 1] = self._other_arrays[name].flat[place : place + 1]
        return arrays

    def _bind_forward(self) -> Callable[[], Any]:
        framework, placed = self.framework, self.arguments.placed
        if self.case.variation.spelling:
            return bind_spelling(self._implementation, self.case.variation.spelling, framework, self.values, placed)
        call = bind_implementation(self._implementation, framework.api, self.values, placed)
        return call if self.case.variation.mode == "train" else framework.in_mode(self.case.variation.mode, call)

    def _has_gradient(self, name: str) -> bool:
        is_float = self.arrays[name].dtype.kind == "f"
        writes_into_array = bool(self.overwritten) or self.case.variation.spelling == "out"
        return is_float and self._specs[name].has_gradient and self.operator.differentiable and not writes_into_array

    def _place(self, name: str) -> Any:
        spec, array = self._specs[name], self.arrays[name]
        if spec.dtype == INDEX:
            array = array.astype(self.framework.index_dtype)
        if (order := self._orders(TIMED).get(name)) is not None:
            large = Blocks.of(array, order).built(self.framework)
            return self.framework.as_leaf(large) if name in self.differentiated else large
        layout = self.case.layout if name in self.case.variation.laid_out else "contiguous"
        is_bfloat16 = (spec.dtype or self.case.dtype) == "bfloat16"
        how = (layout, name in self.differentiated, is_bfloat16)
        piece_shape = spec.piece_shape(self.framework.name)
        if piece_shape is None:
            return self.framework.place(array, *how)
        return [self.framework.place(np.asarray(piece), *how) for piece in array.reshape(piece_shape)]

    def _require_memory(self, used: list[str]) -> None:
        if self.tiling:
            arrays = sum(self._specs[name].nbytes(self.case.dtype) for name in used)
            arrays += self.tiling.output_elements() * np.dtype(self.case.dtype).itemsize
            needed = _DEVICE_MEMORY_FACTOR * arrays + bind(self.operator.workspace, self.values)() // 3
            require_memory(0, needed, self.framework.gpu, "OPWATCH_LARGE_MB makes the large cases smaller")
            return
        needed = bytes_needed(self.operator, self.case.dtype, self.values, self._specs)
        # The reference stays on the host.
        require_memory(needed, needed // 3, self.framework.gpu)


class Graph:
    """One forward pass, with a random gradient for its first output. With all ones, a softmax's would give zero.

    In a large case that gradient is the one of `tile`, the tile's graph, with its blocks in the order of the inputs'.
    """

    def __init__(self, workload: Workload, data: str) -> None:
        framework, tile, tiling = workload.framework, workload.tile, workload.tiling
        self.data = data
        self.tile: Graph | None = (tile.graph if data == TIMED else Graph(tile, data)) if tile else None
        self._workload = workload
        self._forward = workload.forward_on(data)
        self._output = as_sequence(self._forward())[0]
        self._gradients: dict[str, Arrays] = {}
        gradient, orders = self.output_gradient(data), {}
        if tiling and tiling.growths[0] == Growth.ROWS:
            orders[GRADIENT] = tiling.orders[data]
            self._placed = in_layout_of(framework, self._output, Blocks.of(gradient, orders[GRADIENT]).built(framework))
        else:
            self._placed = framework.place_like(self._output, gradient)
        self.arguments = Arguments(framework, {GRADIENT: self._placed}, self._gradients[data], orders)
        self._handwritten = workload.operator.backward_implementation_for(type(framework))
        self.backward = self._bind()

    def output_gradient(self, data: str) -> np.ndarray:
        if data not in self._gradients:
            self._gradients[data] = {GRADIENT: self.tile.output_gradient(data) if self.tile else self._draw(data)}
        return self._gradients[data][GRADIENT]

    def backward_on(self, data: str) -> Callable[[], list[Any]]:
        """Put that data into the output gradient, and return the backward pass."""
        self.output_gradient(data)
        self.arguments.fill(self._gradients[data])
        return self._bind() if isinstance(self._handwritten, staged) and data != self.data else self.backward

    def gradients_for(self, output_gradient: Blocks) -> Sequence[Any]:
        """Run the backward pass of a large case once, with another output gradient."""
        self._workload.framework.overwrite(self._placed, output_gradient.built(self._workload.framework))
        try:
            return as_sequence(self._bind()())
        finally:
            self.arguments.fill(self._gradients[self.data], (GRADIENT,))

    @cached_property
    def _dtype(self) -> np.dtype[Any]:
        return self._workload.framework.to_host(self._output).dtype

    def _draw(self, data: str) -> np.ndarray:
        shape = tuple(self._output.shape)
        values = standard_normals(f"{data}output gradient", math.prod(shape))
        if self._workload.framework.is_bfloat16(self._output):
            values = rounded_to_bfloat16(values)
        return values.astype(self._dtype).reshape(shape)

    def _bind(self) -> Callable[[], list[Any]]:
        workload, framework = self._workload, self._workload.framework
        if self._handwritten is not None:
            inputs = {**workload.arguments.placed, GRADIENT: self._placed}
            return bind_implementation(self._handwritten, framework.api, workload.values, inputs)
        leaves = [leaf for _, leaf in workload.leaves]
        forward, gradient = self._forward, self._placed
        if framework.name in workload.operator.spends_graph:
            return lambda: framework.backward(forward(), copy.copy(gradient), leaves)()
        return framework.backward(self._output, gradient, leaves)
