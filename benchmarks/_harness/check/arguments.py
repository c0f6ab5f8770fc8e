"""Arrays on the device that a pass receives, with the values that they should hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._frameworks import Framework
from ..._gpu.large_arrays import Blocks
from .tolerances import Arrays, WrongAnswer, as_sequence


class Arguments:
    """Each is an array or a list of arrays. They are refilled in place, so that they keep their ids and addresses.

    In a large case `arrays` are those of its tile, and `orders` says how an argument repeats their blocks.
    """

    def __init__(self, framework: Framework, placed: Mapping[str, Any], arrays: Arrays, orders: Arrays) -> None:
        self.placed = placed
        self._framework = framework
        self._pieces = {name: tuple(as_sequence(value)) for name, value in placed.items()}
        self._forms = {name: [framework.form(piece) for piece in pieces] for name, pieces in self._pieces.items()}
        self._arrays = arrays
        self._orders = orders

    def pieces(self, name: str) -> tuple[Any, ...]:
        return self._pieces[name]

    def fill(self, arrays: Arrays, overwritten: tuple[str, ...] = (), orders: Arrays | None = None) -> None:
        """`overwritten` names those to fill even if they were last filled with the same arrays in the same order."""
        orders = orders or self._orders
        moved = [name for name in self._pieces if orders.get(name) is not self._orders.get(name)]
        names = [*overwritten, *moved] if arrays is self._arrays else self._pieces
        self._arrays, self._orders = arrays, orders
        for name in names:
            self._write(name)

    def require_unchanged(self, direction: str, may_overwrite: tuple[str, ...] = ()) -> None:
        for name, pieces in self._pieces.items():
            if list(map(id, as_sequence(self.placed[name]))) != list(map(id, pieces)):
                raise WrongAnswer(f"the {direction} pass changed the list {name}")
            if [self._framework.form(piece) for piece in pieces] != self._forms[name]:
                raise WrongAnswer(f"the {direction} pass changed the shape, type or strides of its argument {name}")
            if name in may_overwrite:
                continue
            if not self._is_intact(name):
                advice = ". If it is meant to, declare `in_place`" if direction == "forward" else ""
                raise WrongAnswer(f"the {direction} pass wrote into its argument {name}{advice}")

    def spans(self) -> list[range]:
        return [self._framework.span(piece) for pieces in self._pieces.values() for piece in pieces]

    def _write(self, name: str) -> None:
        if blocks := self._blocks(name):
            self._framework.overwrite(self.placed[name], blocks.built(self._framework))
            return
        for piece, values in zip(self._pieces[name], self._expected(name), strict=True):
            self._framework.overwrite(piece, self._framework.for_overwriting(values))

    def _is_intact(self, name: str) -> bool:
        if blocks := self._blocks(name):
            return blocks.first_difference(self._framework, self.placed[name]) is None
        return all(map(_are_equal, map(self._framework.to_host, self._pieces[name]), self._expected(name)))

    def _blocks(self, name: str) -> Blocks | None:
        return Blocks.of(self._arrays[name], self._orders[name]) if name in self._orders else None

    def _expected(self, name: str) -> list[np.ndarray]:
        forms = self._forms[name]
        stacked = self._arrays[name].reshape((len(forms), *forms[0][0]))
        return [stacked[number, ...] for number in range(len(forms))]


def _are_equal(one: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(one, other) or (one.dtype.kind in "fc" and np.array_equal(one, other, equal_nan=True))
