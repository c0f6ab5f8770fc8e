"""Imports parts of the catalogue into this process, as a guest that changes none of its settings."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from ...contract import CATALOGUE


def guest_module(name: str, framework: str = "numpy") -> Any:
    """The catalogue's own `__init__` is left out, since it takes over the allocator and the collector."""
    package = f"opwatch_catalogue_for_{framework}"
    if package not in sys.modules:
        sys.modules[package] = ModuleType(package)
        vars(sys.modules[package]).update(__path__=[str(CATALOGUE)], opwatch_guest_of=framework, opwatch_wants_one=True)
    return import_module(f"{package}.{name}")
