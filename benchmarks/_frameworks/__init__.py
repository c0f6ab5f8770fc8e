"""Framework adapters: each hides one framework's arrays, devices, backward pass and API changes.

To add a framework, add a file here with a subclass of `Framework`. This package must not import the rest of the
suite, because `startup.py` imports it alone.
"""

import contextlib
import gc
import importlib
import os
import pkgutil

from .allocator import settle_allocator
from .base import Framework, Unsupported

__all__ = ["ADAPTERS", "Framework", "Unsupported", "preload", "under_test"]


def _find_adapters() -> dict[str, type[Framework]]:
    modules = [importlib.import_module(found.name) for found in pkgutil.iter_modules(__path__, f"{__name__}.")]
    classes = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    return {cls.name: cls for cls in classes if issubclass(cls, Framework) and "name" in vars(cls)}


ADAPTERS = _find_adapters()


def under_test() -> type[Framework]:
    """The adapter that OPWATCH_FRAMEWORK names."""
    name = os.environ.get("OPWATCH_FRAMEWORK", "chainer")
    if name not in ADAPTERS:
        raise ValueError(f"OPWATCH_FRAMEWORK is '{name}', but must be one of {', '.join(sorted(ADAPTERS))}")
    return ADAPTERS[name]


def preload() -> None:
    """Import the framework without starting CUDA or a thread pool, neither of which survives a fork."""
    if os.environ.get("OPWATCH_DESCRIBE_ONLY"):
        return
    # A comparison sets this for a plain benchmark that lives among operators.
    if not os.environ.get("OPWATCH_PLAIN_ALLOCATOR"):
        settle_allocator()
    # An import makes many objects and little garbage, so collecting meanwhile would only slow every worker's start.
    gc.disable()
    # Listing must work even if the import fails. Each case retries it and reports the error.
    with contextlib.suppress(Exception):
        under_test().preload()
    gc.freeze()
    gc.enable()
