"""The inputs of a large case. They are built on the device from the blocks of its tile, and never exist on the host.

Every block occurs equally often, so the tile's answer gives the large one: its rows in the same order, a multiple of
its sum, or the same mean.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from .._frameworks import Framework, Unsupported
from .._frameworks.blocks import Blocks, in_layout_of
from . import checks, precision
from .arguments import Arguments
from .binding import bind
from .capacity import require_device_memory
from .cases import Case
from .declaration import Declaration
from .large_cases import BLOCKS, repeated
from .normals import generator
from .reference import evaluate_reference
from .workload import GRADIENT, OTHER, TIMED, Graph, Workload

# Device memory, in multiples of the inputs and outputs: two results at once, their gradients, and temporary arrays.
_DEVICE_MEMORY_FACTOR = 8


class Growth(Enum):
    """How a result follows from the tile's."""

    ROWS = auto()
    SUM = auto()
    MEAN = auto()


def shuffled_order(data: str, repeats: int) -> np.ndarray:
    """Each block `repeats` times, with no period, so that a kernel which reads from the wrong place gets other values.

    Some blocks gather near the start and others near the end. A mean over only a part then differs from the whole's.
    """
    rng = generator(f"{data}order of blocks")
    skews = rng.permutation(np.geomspace(1 / 3, 3, BLOCKS))
    return np.argsort((rng.random((BLOCKS, repeats)) ** skews[:, None]).ravel()) // repeats


def blocks_of(array: np.ndarray, order: np.ndarray) -> Blocks:
    return Blocks(np.ascontiguousarray(array).reshape(BLOCKS, -1, *array.shape[1:]), order)


class RepeatedArguments(Arguments):
    """`arrays` are the tile's. Those named in `repeated` are on the device in the blocks' `order`."""

    def __init__(
        self,
        framework: Framework,
        placed: Mapping[str, Any],
        arrays: Mapping[str, np.ndarray],
        repeated: Collection[str],
        order: np.ndarray,
    ) -> None:
        super().__init__(framework, placed, arrays)
        self._repeated = repeated
        self._order = order

    def fill_in_order(self, arrays: Mapping[str, np.ndarray], order: np.ndarray) -> None:
        moved = () if order is self._order else tuple(self._repeated)
        self._order = order
        self.fill(arrays, moved)

    def _write(self, name: str) -> None:
        if name in self._repeated:
            self._framework.overwrite(self.placed[name], self._blocks(name).built(self._framework))
        else:
            super()._write(name)

    def _is_intact(self, name: str) -> bool:
        if name in self._repeated:
            return self._blocks(name).first_difference(self._framework, self.placed[name]) is None
        return super()._is_intact(name)

    def _blocks(self, name: str) -> Blocks:
        return blocks_of(self._arrays[name], self._order)


class LargeWorkload(Workload):
    """`arrays` and the reference are those of `tile`, which is an ordinary workload on the same device."""

    arguments: RepeatedArguments

    def __init__(
        self, operator: type[Declaration], case: Case, framework: Framework, overrides: Mapping[str, Any]
    ) -> None:
        assert case.tile is not None
        tile = self.tile = Workload(operator, case.tile, framework, overrides)
        self.operator, self.case, self.framework = operator, case, framework
        self.values = {**case.values, **overrides}
        self.arrays, self.differentiated = tile.arrays, tile.differentiated
        self.is_staged, self.overwritten = tile.is_staged, ()
        self._implementation = operator.implementation_here()
        self._specs = bind(operator.inputs, self.values)()
        self._references: dict[str, list[np.ndarray]] = {}
        self.repeats = case.shape[0] // case.tile.shape[0]
        self.orders = {data: shuffled_order(data, self.repeats) for data in (TIMED, OTHER)}
        self.repeated = self._repeated_inputs()
        self.growths = self._growths()
        self._require_memory()
        placed = {name: self._place(name) for name in tile.arguments.placed}
        on_device = [name for name in placed if name in self.repeated]
        self.arguments = RepeatedArguments(framework, placed, self.arrays, on_device, self.orders[TIMED])
        self.forward = self._bind_forward()

    @property
    def tolerance(self) -> float:
        return self.tile.tolerance

    @cached_property
    def graph(self) -> "LargeGraph":
        return LargeGraph(self, TIMED)

    def arrays_of(self, data: str) -> dict[str, np.ndarray]:
        return self.tile.arrays_of(data)

    def forward_on(self, data: str) -> Callable[[], Any]:
        self.arguments.fill_in_order(self.arrays_of(data), self.orders[data])
        return self._bind_forward() if self.is_staged and data != TIMED else self.forward

    def forward_on_near_copy(self) -> Callable[[], Any]:
        """Like `forward_on`, for the timed data with one block replaced."""
        order = self.orders[TIMED].copy()
        place = len(order) * 3 // 7
        order[place] = (order[place] + 1) % BLOCKS
        self.arguments.fill_in_order(self.arrays, order)
        return self._bind_forward() if self.is_staged else self.forward

    def reference_outputs(self, data: str) -> list[np.ndarray]:
        if data not in self._references:
            self._references[data] = self.tile.reference_outputs(data)
        return self._references[data]

    def _repeated_inputs(self) -> list[str]:
        """The inputs that grow with the batch. The others, such as weights, stay as they are."""
        names = [name for name, spec in self._specs.items() if tuple(spec.shape) != self.arrays[name].shape]
        for name in names:
            spec, (rows, *others) = self._specs[name], self.arrays[name].shape
            if tuple(spec.shape) != (self.repeats * rows, *others) or rows % BLOCKS or spec.piece_shapes:
                raise self._not_repeatable(f"its input {name} is not one array that grows along its first axis")
        if not names:
            raise self._not_repeatable("no input grows with its shape")
        return names

    def _growths(self) -> list[Growth]:
        """Ask the reference what becomes of each output when the tile is repeated twice."""
        order = shuffled_order(OTHER, 2)
        twice = lambda array: array.reshape(BLOCKS, -1)[order].reshape(-1, *array.shape[1:])
        arrays = {name: twice(one) if name in self.repeated else one for name, one in self.arrays_of(OTHER).items()}
        values = {**repeated(self.tile.case, 2).values, **self.operator.checked_with}
        doubled = evaluate_reference(self.operator.reference, values, precision.widened(arrays))
        growths = []
        for small, large in zip(self.reference_outputs(OTHER), doubled, strict=True):
            if small.shape == large.shape:
                guesses = {Growth.MEAN: small, Growth.SUM: 2 * small}
            else:
                guesses = {Growth.ROWS: twice(small)} if small.ndim and len(small) % BLOCKS == 0 else {}
            fitting = [
                growth
                for growth, guess in guesses.items()
                if guess.shape == large.shape and np.allclose(guess, large, rtol=1e-7, atol=1e-9)
            ]
            if not fitting:
                raise self._not_repeatable("its reference does not work row by row, nor sum or average the rows")
            growths.append(fitting[0])
        return growths

    def _not_repeatable(self, reason: str) -> Unsupported:
        return Unsupported(f"{self.operator.__name__} can't have a large case: {reason}. Declare `large_case = False`")

    def _place(self, name: str) -> Any:
        if name not in self.repeated:
            return super()._place(name)
        array = blocks_of(self._as_placed(name), self.orders[TIMED]).built(self.framework)
        return self.framework.as_leaf(array) if name in self.differentiated else array

    def _require_memory(self) -> None:
        inputs = sum(self._specs[name].nbytes(self.case.dtype) for name in self.tile.arguments.placed)
        outputs = zip(self.reference_outputs(OTHER), self.growths, strict=True)
        elements = self.repeats * sum(output.size for output, growth in outputs if growth == Growth.ROWS)
        arrays = inputs + elements * np.dtype(self.case.dtype).itemsize
        needed = _DEVICE_MEMORY_FACTOR * arrays + bind(self.operator.workspace, self.values)() // 3
        advice = "OPWATCH_LARGE_MB makes the large cases smaller"
        require_device_memory(needed, self.framework.gpu, advice)


class LargeGraph(Graph):
    """Its output gradient is that of `tile`, the tile's graph of the same data, in the order of the inputs' blocks."""

    def __init__(self, workload: LargeWorkload, data: str) -> None:
        framework, tile = workload.framework, workload.tile
        self.tile = tile.graph if data == TIMED else Graph(tile, tile.forward_on(data), data)
        self._workload, self._data = workload, data
        self._forward = workload.forward_on(data)
        self._output = checks.as_sequence(self._forward())[0]
        self._gradients = {}
        gradient, order = self.output_gradient(data), workload.orders[data]
        self._order = order
        if has_rows := workload.growths[0] == Growth.ROWS:
            self._placed = in_layout_of(framework, self._output, blocks_of(gradient, order).built(framework))
        else:
            self._placed = framework.place_like(self._output, gradient)
        placed = {GRADIENT: self._placed}
        self.arguments = RepeatedArguments(framework, placed, self._gradients[data], [GRADIENT] * has_rows, order)
        self._handwritten = workload.operator.backward_implementation_for(type(framework))
        self.backward = self._bind()

    def output_gradient(self, data: str) -> np.ndarray:
        return self._gradients.setdefault(data, {GRADIENT: self.tile.output_gradient(data)})[GRADIENT]

    def gradients_of_last_blocks(self) -> Sequence[Any]:
        """Run the backward pass with an output gradient that is zero, but for the last copy of each block."""
        framework, gradient = self._workload.framework, self._gradients[self._data]
        blocks = blocks_of(gradient[GRADIENT], self._order).values
        order = np.full_like(self._order, BLOCKS)
        for block in range(BLOCKS):
            order[np.flatnonzero(self._order == block)[-1]] = block
        with_zeros = Blocks(np.concatenate([blocks, np.zeros_like(blocks[:1])]), order)
        framework.overwrite(self._placed, with_zeros.built(framework))
        try:
            return checks.as_sequence(self._bind()())
        finally:
            self.arguments.fill(gradient, (GRADIENT,))
