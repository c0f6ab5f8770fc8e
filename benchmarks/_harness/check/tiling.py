"""Finds out how a large case follows from its tile, the small case whose rows it repeats."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from ..._frameworks import Unsupported
from ..._gpu.large_arrays import BLOCKS, Blocks, Growth, growth_of, shuffled_order
from ..declare.cases import Case
from ..declare.declaration import Declaration
from ..declare.inputs import OTHER, TIMED, Input
from ..declare.normals import generator
from ..variants.large import repeated
from .reference import evaluate_reference
from .tolerances import Arrays, widened


class Tiling:
    """`specs` describe the large inputs. `arrays` are the tile's other data, and `references` gives its outputs."""

    def __init__(
        self,
        operator: type[Declaration],
        case: Case,
        specs: Mapping[str, Input],
        arrays: Arrays,
        references: Callable[[str], list[np.ndarray]],
    ) -> None:
        assert case.variation.tile is not None
        self._operator, self._tile = operator, case.variation.tile
        self.references = cache(references)
        self.repeats = case.shape[0] // self._tile.shape[0]
        self.orders = {data: _order(data, self.repeats) for data in (TIMED, OTHER)}
        # The inputs that grow with the batch. The others, such as weights, stay as they are.
        self.inputs = self._growing_inputs(specs, arrays)
        # One for each output.
        self.growths = self._growths(arrays)

    def near_order(self) -> np.ndarray:
        """The order of the timed data, with one block replaced."""
        order = self.orders[TIMED].copy()
        place = len(order) * 3 // 7
        order[place] = (order[place] + 1) % BLOCKS
        return order

    def output_elements(self) -> int:
        """Of the large outputs that grow with the batch."""
        outputs = zip(self.references(OTHER), self.growths, strict=True)
        return self.repeats * sum(output.size for output, growth in outputs if growth == Growth.ROWS)

    def _growing_inputs(self, specs: Mapping[str, Input], arrays: Arrays) -> list[str]:
        names = [name for name, spec in specs.items() if tuple(spec.shape) != arrays[name].shape]
        for name in names:
            spec, (rows, *others) = specs[name], arrays[name].shape
            if tuple(spec.shape) != (self.repeats * rows, *others) or rows % BLOCKS or spec.piece_shapes:
                raise self._not_repeatable(f"its input {name} is not one array that grows along its first axis")
        if not names:
            raise self._not_repeatable("no input grows with its shape")
        return names

    def _growths(self, arrays: Arrays) -> list[Growth]:
        """Ask the reference what becomes of each output when the tile is repeated twice."""
        order = _order(OTHER, 2)
        twice = {**arrays, **{name: Blocks.of(arrays[name], order).on_host() for name in self.inputs}}
        values = {**repeated(self._tile, 2).values, **self._operator.checked_with}
        doubled = evaluate_reference(self._operator.reference, values, widened(twice))
        growths = [growth_of(*pair, order) for pair in zip(self.references(OTHER), doubled, strict=True)]
        if None in growths:
            raise self._not_repeatable("its reference does not work row by row, nor sum or average the rows")
        return list(filter(None, growths))

    def _not_repeatable(self, reason: str) -> Unsupported:
        return Unsupported(f"{self._operator.__name__} can't have a large case: {reason}. Declare `large_case = False`")


def _order(data: str, repeats: int) -> np.ndarray:
    return shuffled_order(generator(f"{data}order of blocks"), repeats)
