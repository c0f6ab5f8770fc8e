"""Finds the arrays in arguments and results, whichever framework they belong to."""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from numbers import Number
from typing import Any

import numpy as np

from .._frameworks import ADAPTERS, Framework
from .._unmeasurable import CannotMeasure


@cache
def adapter(name: str, device: str) -> Framework:
    return ADAPTERS[name](device, None)


def framework_of(value: Any) -> Framework | None:
    """None for what is not a dense array."""
    torch, cupy, chainer = map(sys.modules.get, ("torch", "cupy", "chainer"))
    if torch and isinstance(value, torch.Tensor):
        is_dense = value.layout == torch.strided and not (value.is_quantized or value.is_nested)
        return adapter("torch", "cuda" if value.is_cuda else "cpu") if is_dense else None
    if chainer and isinstance(value, chainer.Variable):
        stored = framework_of(value.data)
        return stored and adapter("chainer", stored.device)
    if cupy and isinstance(value, cupy.ndarray):
        return adapter("cupy", "cuda")
    return adapter("numpy", "cpu") if isinstance(value, np.ndarray) and not value.dtype.hasobject else None


def leaves_of(value: Any) -> Iterator[Any]:
    """All that is inside tuples, lists and dictionaries. A list of numbers counts as one thing."""
    if _is_container(value):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(item)
    else:
        yield value


def arrays_in(value: Any) -> list[tuple[Any, Framework]]:
    return [(leaf, framework) for leaf in leaves_of(value) if (framework := framework_of(leaf))]


def with_replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """The same structure, with each of its leaves replaced."""
    if not _is_container(value):
        return replace(value)
    if isinstance(value, dict):
        return {key: with_replaced(item, replace) for key, item in value.items()}
    return getattr(value, "_make", type(value))([with_replaced(item, replace) for item in value])


def values_on_host(array: Any, framework: Framework) -> np.ndarray:
    """It may share the array's memory. NumPy has no floats of 8 bits."""
    return framework.to_host(array.float() if framework.name == "torch" and "float8" in type_name(array) else array)


def host_copy(value: Any) -> np.ndarray:
    if isinstance(value, np.ma.MaskedArray):
        # What lies under the mask is no part of a result.
        return np.array(value.filled())
    if framework := framework_of(value):
        return np.array(values_on_host(value, framework))
    # Sparse arrays, of PyTorch and of SciPy.
    dense = getattr(value, "to_dense", None) or getattr(value, "toarray", None)
    return host_copy(dense()) if dense else np.array(value)


def require_on_timed_gpu(array: Any, framework: Framework) -> None:
    """Events on another device would see none of its work."""
    device = getattr(framework.storage(array), "device", None)
    timed = framework.module.cuda.current_device() if framework.name == "torch" else 0
    if (own := getattr(device, "index" if framework.name == "torch" else "id", None)) not in (None, timed):
        raise CannotMeasure(f"its arrays are on GPU {own}, and GPU {timed} is timed. Choose with CUDA_VISIBLE_DEVICES")


def type_name(value: Any) -> str:
    """Such as "float32", or "" for what has no such type."""
    return str(getattr(value, "dtype", "float64" if isinstance(value, float) else "")).removeprefix("torch.")


def is_floating(value: Any) -> bool:
    return "float" in type_name(value) or "complex" in type_name(value)


def _is_container(value: Any) -> bool:
    is_numbers = isinstance(value, list) and bool(value) and isinstance(value[0], Number)
    return isinstance(value, tuple | list | dict) and not is_numbers
