"""Puts back the data that a call changes. A second `x.sort()` would otherwise time the sorting of sorted values."""

from __future__ import annotations

import io
import sys
from collections import deque
from collections.abc import Callable, Iterator
from operator import is_
from typing import Any

from .arrays import contents, is_array, is_tensor
from .work import WorkFailed

# Deep enough for an array in a list in an object, and not for the weights that an optimiser holds.
_DEPTH = 3
_CONTAINERS = (list, deque, set, dict)
# Once glibc has freed a block of 128 KB to 32 MB, it holds on to more memory, and the code's page faults would no
# longer be timed. So copies of that size are never freed, and arrays are compared in smaller pieces.
_LARGEST_NOTICED_BYTES, _PIECE_BYTES = 32 << 20, 32 << 10
_never_freed: list[Any] = []


def reachable_data(namespace: dict[str, Any], function: Callable[..., Any]) -> dict[str, Any]:
    """The arrays and containers among the globals, the function's defaults and its closure, each under one name."""
    roots = {name: value for name, value in namespace.items() if not name.startswith("__")}
    roots["defaults"] = tuple(getattr(function, "__defaults__", None) or getattr(function, "args", ()))
    roots["closure"] = tuple(cell.cell_contents for cell in getattr(function, "__closure__", None) or ())
    roots["self"] = getattr(function, "__self__", None)
    found: dict[int, tuple[str, Any]] = {}
    for name, root in roots.items():
        for label, value in contents(name, root, _DEPTH):
            if isinstance(value, _CONTAINERS) or (is_array(value) and _can_be_written(value)):
                found.setdefault(id(value), (label, value))
    return dict(found.values())


class OwnData:
    """Made before the first call."""

    def __init__(self, namespace: dict[str, Any], function: Callable[..., Any]) -> None:
        self._namespace = namespace
        self._bindings = {name: one for name, one in namespace.items() if is_array(one) or isinstance(one, list)}
        self._copies = {label: (one, _copy(one)) for label, one in reachable_data(namespace, function).items()}

    def keep_changed(self) -> dict[str, Any]:
        """Forget what the first call has left alone. Returns the rest, as it is now."""
        for _, copy in self._copies.values():
            _hold(copy)
        self._copies = {label: pair for label, pair in self._copies.items() if not _are_equal(label, *pair)}
        self._bindings = {name: one for name, one in self._bindings.items() if self._namespace.get(name) is not one}
        rebound = {name: self._namespace.get(name) for name in self._bindings}
        return {**{label: data for label, (data, _) in self._copies.items()}, **rebound}

    def forget(self) -> None:
        """Let go of the code's data."""
        self._namespace, self._bindings, self._copies = {}, {}, {}

    def restore(self) -> None:
        self._namespace.update(self._bindings)
        for data, copy in self._copies.values():
            if isinstance(data, _CONTAINERS):
                data.clear()
                data.update(copy) if isinstance(data, (set, dict)) else data.extend(copy)
            elif is_tensor(data):
                with sys.modules["torch"].inference_mode(data.is_inference()):
                    data.data.copy_(copy)
            else:
                data[...] = copy


def refuse_spent_iterators(namespace: dict[str, Any], function: Callable[..., Any]) -> None:
    """An iterator can't be put back. This takes an item from each that the function names."""
    for name in getattr(getattr(function, "__code__", None), "co_names", ()):
        value = namespace.get(name)
        is_unreadable = isinstance(value, io.IOBase) and (value.closed or not value.readable())
        if isinstance(value, Iterator) and not is_unreadable and next(value, namespace) is namespace:
            raise WorkFailed(f"it uses up {name}, so later calls would do nothing. Make it inside the timed code")


def _can_be_written(array: Any) -> bool:
    if is_tensor(array):
        is_plain = str(array.layout) == "torch.strided" and not (array.is_meta or array.is_quantized or array.is_nested)
        return is_plain and 0 not in array.stride()
    return bool(getattr(array.flags, "writeable", True))


def _copy(data: Any) -> Any:
    if isinstance(data, _CONTAINERS):
        return dict(data) if isinstance(data, dict) else list(data)
    return data.detach().clone() if is_tensor(data) else data.copy()


def _are_equal(label: str, data: Any, copy: Any) -> bool:
    # A container that has only grown is a log or a cache, which the code means to keep.
    if isinstance(data, (set, dict)):
        return all(key in data for key in copy)
    if isinstance(data, _CONTAINERS):
        return len(data) >= len(copy) and all(map(is_, data, copy))
    if data.shape != copy.shape:
        raise WorkFailed(f"it changes the shape of {label}, so no two calls would do the same work")
    pieces = zip(_pieces(data), _pieces(copy))  # noqa: B905 - a worker may run on Python 3.8
    if is_tensor(data):
        return data.equal(copy) or all(((now == was) | ((now != now) & (was != was))).all() for now, was in pieces)
    return all(now.tobytes() == was.tobytes() for now, was in pieces)


def _pieces(array: Any) -> Iterator[Any]:
    flat = _hold((array.detach() if is_tensor(array) else array).reshape(-1))
    step = max(1, _PIECE_BYTES * len(flat) // max(_bytes_on_cpu(flat), 1))
    return (flat[start : start + step] for start in range(0, len(flat), step))


def _hold(data: Any) -> Any:
    if isinstance(data, _CONTAINERS) or 0 < _bytes_on_cpu(data) <= _LARGEST_NOTICED_BYTES:
        _never_freed.append(data)
    return data


def _bytes_on_cpu(array: Any) -> int:
    if is_tensor(array):
        return int(array.numel() * array.element_size()) if array.device.type == "cpu" else 0
    return 0 if hasattr(array, "__cuda_array_interface__") else int(array.nbytes)
