"""Attributes of a class that are computed together, when the first of them is read."""

from collections.abc import Callable, Sequence
from typing import Any


def postpone(owner: type, names: Sequence[str], complete: Callable[[Any], None]) -> None:
    """`complete` finds the class as it is now, and may set any of the names."""
    declared = {name: vars(owner)[name] for name in names if name in vars(owner)}

    def resume() -> None:
        for name in names:
            delattr(owner, name)
        for name, value in declared.items():
            setattr(owner, name, value)
        try:
            complete(owner)
        except Exception:
            # The next reader must meet the same error, and not a base class's value.
            postpone(owner, names, complete)
            raise

    for name in names:
        setattr(owner, name, _Postponed(name, resume))


class _Postponed:
    def __init__(self, name: str, resume: Callable[[], None]) -> None:
        self._name, self._resume = name, resume

    def __get__(self, instance: object, owner: type) -> Any:
        self._resume()
        return getattr(owner if instance is None else instance, self._name)
