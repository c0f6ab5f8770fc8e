"""The arrays of any framework, as far as a user's own work needs them. No framework is imported here."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import islice
from types import ModuleType
from typing import Any

_MOST_ITEMS = 1000


def is_tensor(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor")


def is_cupy_array(value: object) -> bool:
    return _is_instance(value, "cupy", "ndarray")


def is_array(value: object) -> bool:
    return is_tensor(value) or _is_instance(value, "numpy", "ndarray") or is_cupy_array(value)


def _is_instance(value: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and issubclass(type(value), kind)


def contents(label: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """The value and all that is inside it, each with an expression that leads there. Models are not entered."""
    yield label, value
    if depth == 0 or is_array(value) or callable(value) or isinstance(value, ModuleType):
        return
    if isinstance(value, dict):
        inside = ((f"[{key!r}]", one) for key, one in value.items() if isinstance(key, (str, int)))
    elif isinstance(value, (list, tuple)):
        inside = ((f"[{index}]", one) for index, one in enumerate(value))
    elif _is_instance(value, "chainer", "Variable"):
        inside = (("", one) for one in [value.data])
    else:
        inside = ((f".{name}", one) for name, one in getattr(value, "__dict__", {}).items())
    for step, one in list(islice(inside, _MOST_ITEMS)):
        yield from contents(label + step, one, depth - 1)


def on_host(array: Any) -> tuple[Any, str]:
    """The values as a NumPy array, and the name of their own type."""
    dtype = str(array.dtype).replace("torch.", "")
    if not is_tensor(array):
        return (sys.modules["cupy"].asnumpy(array) if is_cupy_array(array) else array), dtype
    tensor = array.detach().cpu()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    is_unknown_to_numpy = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_unknown_to_numpy else tensor.resolve_conj().resolve_neg()).numpy(), dtype
