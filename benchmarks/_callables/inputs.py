"""A user's own arguments. They are never copied for a call, since a copy might have another layout."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from .._frameworks import Framework
from .._harness.check.tolerances import WrongAnswer
from .arrays import arrays_in, is_floating, values_on_host


class Change(Enum):
    """Halving is exact, and keeps signs."""

    FIRST_HALVED = auto()
    UNEVENLY_HALVED = auto()
    CLEARED = auto()

    def applied_to(self, values: np.ndarray) -> np.ndarray:
        if self == Change.CLEARED:
            return np.zeros_like(values)
        changed = np.array(values, order="C")
        changed.reshape(-1)[:: 2 if self == Change.UNEVENLY_HALVED else 1] /= 2
        return changed


class Inputs:
    """Remembers what they hold, and can put that back."""

    def __init__(self, made: Any) -> None:
        self.arguments = tuple(made) if isinstance(made, tuple | list) else (made,)
        self._arrays = [
            _SavedArray(position, array, framework)
            for position, argument in enumerate(self.arguments, 1)
            for array, framework in arrays_in(argument)
        ]
        self._collections = [
            (position, one, copy.copy(one))
            for position, one in enumerate(self.arguments, 1)
            if isinstance(one, list | dict)
        ]

    def require_unchanged(self) -> None:
        if position := self.put_back():
            raise WrongAnswer(f"it changes its input (argument {position})")

    def put_back(self) -> int | None:
        """Returns the position of the first argument that had changed, counted from 1."""
        changed = [saved.position for saved in self._arrays if saved.put_back()]
        for position, collection, before in self._collections:
            if _identities(collection) != _identities(before):
                collection.clear()
                collection.update(before) if isinstance(collection, dict) else collection.extend(before)
                changed.append(position)
        return min(changed, default=None)

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Whatever happens, the user's arrays have their values afterwards."""
        try:
            yield
        finally:
            self.put_back()

    @contextmanager
    def changed(self, change: Change) -> Iterator[bool]:
        """Other values in the same arrays. Yields whether any could be changed."""
        arrays = self._arrays[:1] if change == Change.FIRST_HALVED else self._arrays
        arrays = [one for one in arrays if one.is_writable and (change == Change.CLEARED or one.has_fractions)]
        with self.kept():
            for saved in arrays:
                saved.write(change.applied_to(saved.values))
            yield bool(arrays)


class _SavedArray:
    def __init__(self, position: int, array: Any, framework: Framework) -> None:
        self.position, self.values = position, np.array(values_on_host(array, framework))
        self._array, self._framework = array, framework
        self._form = framework.form(array)
        # A view keeps its shape and strides when the array's are changed in place. A plain one leaves a mask alone.
        stored = framework.storage(array)
        plain = np.asarray(stored) if isinstance(stored, np.ndarray) else stored
        self._view = plain.data if framework.name == "torch" else plain.view()
        self.is_writable = getattr(getattr(self._view, "flags", None), "writeable", True) and 0 not in self._form[2]

    @cached_property
    def has_fractions(self) -> bool:
        """Whole numbers may stand for places, as in a box, and so are never halved."""
        some = self.values.flat[:: max(1, self.values.size // 64)].real
        return is_floating(self._array) and bool((some != np.rint(some)).any())

    def write(self, values: np.ndarray) -> None:
        self._framework.overwrite(self._view, self._framework.for_overwriting(np.asarray(values)))

    def put_back(self) -> bool:
        """Returns whether it had changed."""
        is_reshaped = self._framework.form(self._array) != self._form
        if is_reshaped and self._framework.name == "torch":
            self._array.data = self._view
        elif is_reshaped:
            self._framework.storage(self._array).shape = self._form[0]
        now, before = values_on_host(self._view, self._framework), self.values
        if np.array_equal(now, before) or (is_floating(now) and np.array_equal(now, before, equal_nan=True)):
            return is_reshaped
        self.write(before)
        return True


def _identities(collection: list[Any] | dict[Any, Any]) -> list[int]:
    return list(map(id, [*collection, *collection.values()] if isinstance(collection, dict) else collection))
