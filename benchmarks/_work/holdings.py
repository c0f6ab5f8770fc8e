"""The objects that a user's code can reach, at any depth and of any type, as the garbage collector sees them."""

from __future__ import annotations

import builtins
import gc
import sys
from collections import deque
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from .arrays import is_tensor
from .pages import populate

_MOST_OBJECTS = 100_000
_MOST_MAPPED_BYTES = 256 << 20


class _Held(NamedTuple):
    holder: Any
    parts: list[Any]
    # False inside a library's object, which may have small caches of its own.
    is_own: bool


class Holdings:
    def __init__(self, modules: list[ModuleType]) -> None:
        self._own_modules = {module.__name__ for module in modules}
        self._held: dict[int, _Held] = {}
        pending: deque[tuple[Any, bool]] = deque((vars(module), True) for module in modules)
        while pending and len(self._held) < _MOST_OBJECTS:
            one, is_own = pending.popleft()
            if id(one) not in self._held:
                is_own &= type(one).__module__ in {*self._own_modules, "builtins", "collections", "functools", "types"}
                held = self._held[id(one)] = _Held(one, self._parts(one), is_own)
                pending.extend((part, is_own) for part in held.parts[:_MOST_OBJECTS])

    def has_any(self, class_names: set[str]) -> bool:
        return any(type(held.holder).__name__ in class_names for held in self._held.values())

    def changes(self) -> tuple[bool, bool]:
        """Whether one of the code's own objects has gained a part by now, and whether any object has lost one."""
        has_gained = has_lost = False
        while self._held:
            held = self._held.popitem()[1]
            before, now = set(map(id, held.parts)), set(map(id, self._parts(held.holder)))
            has_gained |= held.is_own and bool(now - before)
            has_lost |= bool(before - now)
        return has_gained, has_lost

    def map_pages(self) -> None:
        """Make the system provide the memory of each array, as a first write would."""
        ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
        for array in (held.holder for held in self._held.values()):
            if type(array) is ndarray and array.flags.owndata:
                _map_pages(array.ctypes.data, array.nbytes)
            elif type(array).__name__ == "Tensor" and is_tensor(array) and _is_plain_memory(array):
                _map_pages(array.data_ptr(), array.numel() * array.element_size())

    def _parts(self, one: Any) -> list[Any]:
        kind = type(one)
        is_foreign = issubclass(kind, (type, FunctionType)) and one.__module__ not in self._own_modules
        if is_foreign or issubclass(kind, (ModuleType, CodeType, FrameType)) or one is vars(builtins):
            return []
        # Python keeps notes of its own under such names, as on the warnings that it has given.
        parts = gc.get_referents({k: v for k, v in one.copy().items() if not _is_special(k)} if kind is dict else one)
        return [part for part in parts if type(part) not in (type(None), bool, int, float)]


def _is_special(key: object) -> bool:
    return isinstance(key, str) and key.startswith("__")


def _is_plain_memory(tensor: Any) -> bool:
    return bool(tensor.device.type == "cpu" and str(tensor.layout) == "torch.strided" and not tensor.is_nested)


def _map_pages(address: int, size: int) -> None:
    if size <= _MOST_MAPPED_BYTES:
        populate([(address, size)])
