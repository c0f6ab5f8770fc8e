"""Starts NumPy's arrays on a cache line, as PyTorch does with its tensors.

malloc aligns to 16 bytes only. A vector loop over a megabyte runs up to half as fast when its loads straddle cache
lines, so two processes with the same code would differ by that much. The host asks for this with OPWATCH_ALIGN.
"""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from .._contract import envvars
from .._unmeasurable import CannotMeasure
from .base import is_at_least

_CACHE_LINE_BYTES = 64
# Places in the table of NumPy's C API, which are fixed from 1.22 on.
_SET_HANDLER, _DEFAULT_HANDLER = 304, 306
_CAPSULE_NAME = b"mem_handler"


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((name, ctypes.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")),
    )


def align_new_arrays() -> Any:
    """Returns the allocator that NumPy had before, or None if arrays are left as they are."""
    if not os.environ.get(envvars.ALIGN) or (installer := _installer()) is None:
        return None
    set_handler, aligned = installer
    return set_handler(aligned)


@contextmanager
def aligned_arrays() -> Iterator[None]:
    before = align_new_arrays()
    try:
        yield
    finally:
        if before is not None and (installer := _installer()):
            installer[0](before)


@cache
def _installer() -> tuple[Any, Any] | None:
    """NumPy's function that sets the allocator, and the allocator to give it."""
    # Release 1.22 added this function, along with allocators. A source build may call itself 0.
    core: Any = sys.modules.get("numpy._core._multiarray_umath") or sys.modules.get("numpy.core._multiarray_umath")
    if not (hasattr(core, "get_handler_name") or is_at_least(np, "1.23")):
        return None
    if not hasattr(core, "_ARRAY_API"):
        # With only one side aligned, the comparison would be biased.
        raise CannotMeasure("this NumPy has no _multiarray_umath._ARRAY_API, which opwatch needs to align arrays")
    pointer, text, anything = ctypes.c_void_p, ctypes.c_char_p, ctypes.py_object
    open_capsule = ctypes.PYFUNCTYPE(pointer, anything, text)(("PyCapsule_GetPointer", ctypes.pythonapi))
    new_capsule = ctypes.PYFUNCTYPE(anything, pointer, text, pointer)(("PyCapsule_New", ctypes.pythonapi))
    api = ctypes.cast(open_capsule(core._ARRAY_API, None), ctypes.POINTER(pointer))
    default = ctypes.cast(api[_DEFAULT_HANDLER], ctypes.POINTER(anything))[0]
    libc = ctypes.CDLL(None)
    # Never freed, because arrays use their handler until the process ends.
    libc.malloc.restype = pointer
    handler = _Handler.from_address(libc.malloc(ctypes.sizeof(_Handler)))
    ctypes.memmove(ctypes.addressof(handler), open_capsule(default, _CAPSULE_NAME), ctypes.sizeof(_Handler))
    # NumPy calls malloc(context, size), which is memalign's signature. Its other three functions ignore the context.
    handler.context, handler.malloc = _CACHE_LINE_BYTES, ctypes.cast(libc.memalign, pointer)
    aligned = new_capsule(ctypes.addressof(handler), _CAPSULE_NAME, None)
    return ctypes.PYFUNCTYPE(anything, anything)(api[_SET_HANDLER]), aligned
