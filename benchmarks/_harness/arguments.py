"""Arrays on the device that a pass receives, with the values that they should hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._frameworks import Framework
from .checks import WrongAnswer, as_sequence


class Arguments:
    """Each is an array or a list of arrays. They are refilled in place, so that they keep their ids and addresses."""

    def __init__(self, framework: Framework, placed: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        self.placed = placed
        self._framework = framework
        self._pieces = {name: tuple(as_sequence(value)) for name, value in placed.items()}
        self._forms = {name: [framework.form(piece) for piece in pieces] for name, pieces in self._pieces.items()}
        self._arrays = arrays

    def pieces(self, name: str) -> tuple[Any, ...]:
        return self._pieces[name]

    def fill(self, arrays: Mapping[str, np.ndarray], overwritten: tuple[str, ...] = ()) -> None:
        """`overwritten` names those to fill even if they were last filled with the same arrays."""
        names = overwritten if arrays is self._arrays else self._pieces
        self._arrays = arrays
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
        for piece, values in zip(self._pieces[name], self._expected(name), strict=True):
            self._framework.overwrite(piece, self._framework.for_overwriting(values))

    def _is_intact(self, name: str) -> bool:
        return all(map(_are_equal, map(self._framework.to_host, self._pieces[name]), self._expected(name)))

    def _expected(self, name: str) -> list[np.ndarray]:
        forms = self._forms[name]
        stacked = self._arrays[name].reshape((len(forms), *forms[0][0]))
        return [stacked[number, ...] for number in range(len(forms))]


def _are_equal(one: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(one, other) or (one.dtype.kind in "fc" and np.array_equal(one, other, equal_nan=True))
