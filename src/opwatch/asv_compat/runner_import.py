"""Imports asv_runner into a worker without the parts that operators and a user's own work never use.

Left alone, it reads the metadata of every installed package in search of plugins, and imports pympler, and so NumPy.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

from ..contract import envvars

_stood_in_for: list[str] = []


def import_runner() -> None:
    # A suite of plain benchmarks starts as it does under asv.
    if not (os.environ.get(envvars.FRAMEWORK) or os.environ.get(envvars.WORK)) or _may_have_plugins():
        return
    members: dict[str, dict[str, Any]] = {"importlib.metadata": {"distributions": list}}
    if importlib.util.find_spec("pympler"):
        members["pympler.asizeof"] = {"asizeof": _asizeof}
    _stood_in_for.extend(name for name in members if name not in sys.modules)
    for name in _stood_in_for:
        sys.modules[name] = ModuleType(name)
        vars(sys.modules[name]).update(members[name])
    try:
        importlib.import_module("asv_runner.benchmarks")
    finally:
        for name in _stood_in_for:
            del sys.modules[name]


def import_the_rest() -> None:
    """A peak of memory counts these imports under asv, and so in stored results."""
    for name in _stood_in_for:
        importlib.import_module(name)


def _asizeof(*objects: Any, **options: Any) -> Any:
    return importlib.import_module("pympler.asizeof").asizeof(*objects, **options)


def _may_have_plugins() -> bool:
    names: list[str] = []
    for folder in sys.path:
        with contextlib.suppress(OSError):
            names += [os.path.basename(folder), *os.listdir(folder)]
    return any(name.startswith("asv_bench") for name in names)
