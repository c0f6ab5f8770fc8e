import os
from enum import IntEnum
from types import SimpleNamespace

import cupy

if os.environ.get("SIMULATED_WITHOUT_CUPTI"):
    raise ImportError("no CUPTI")

ActivityKind = IntEnum("ActivityKind", {"MEMCPY": 1, "MEMSET": 2, "CONCURRENT_KERNEL": 10})
_enabled, _records, _callbacks = set(), [], []
activity_enable, activity_disable = _enabled.add, _enabled.remove


def _note(name, start, end):
    kind = ActivityKind.__members__.get(name.upper(), ActivityKind.CONCURRENT_KERNEL)
    if kind in _enabled:
        # As in CUPTI, only a kernel has a name.
        named = {"name": name} if kind == ActivityKind.CONCURRENT_KERNEL else {}
        _records.append(SimpleNamespace(kind=kind, start=int(start * 1e9), end=int(end * 1e9), **named))


cupy.listeners.append(_note)


def activity_register_callbacks(func_buffer_requested, func_buffer_completed):
    _callbacks[:] = [func_buffer_completed]


def activity_flush_all(flag):
    _callbacks[0](sorted(_records, key=lambda record: record.kind))
    _records.clear()
