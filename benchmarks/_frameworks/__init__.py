"""Framework adapters: each hides one framework's arrays, devices, backward pass and API changes.

To add a framework, add a file here with a subclass of `Framework`. This package must not import the harness
or a declaration, because `startup.py` times the framework's import with the adapters alone.
"""

import contextlib
import gc
import importlib
import os
import pkgutil

from .. import _bytecode  # noqa: F401 - first, for the interpreters that a worker starts
from .._contract import envvars
from .._unmeasurable import Unsupported
from .allocator import settle_allocator
from .base import Framework, framework_as_guest

__all__ = ["ADAPTERS", "Framework", "Unsupported", "preload", "under_test"]


def _find_adapters() -> dict[str, type[Framework]]:
    modules = [importlib.import_module(found.name) for found in pkgutil.iter_modules(__path__, f"{__name__}.")]
    classes = [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    return {cls.name: cls for cls in classes if issubclass(cls, Framework) and "name" in vars(cls)}


ADAPTERS = _find_adapters()


def under_test() -> type[Framework]:
    """The adapter that OPWATCH_FRAMEWORK names, or in a user's own process the one that the host has chosen."""
    name = framework_as_guest() or os.environ.get(envvars.FRAMEWORK, "chainer")
    if name not in ADAPTERS:
        raise ValueError(f"OPWATCH_FRAMEWORK is '{name}', but must be one of {', '.join(sorted(ADAPTERS))}")
    return ADAPTERS[name]


def preload() -> None:
    """Import the framework without starting CUDA or a thread pool, neither of which survives a fork."""
    if os.environ.get(envvars.DESCRIBE_ONLY):
        return
    # A comparison sets this for a plain benchmark that lives among operators.
    if not os.environ.get(envvars.PLAIN_ALLOCATOR):
        settle_allocator()
    # An import makes many objects and little garbage, so collecting meanwhile would only slow every worker's start.
    gc.disable()
    # Listing must work even if the import fails. Each case retries it and reports the error.
    with contextlib.suppress(Exception):
        under_test().preload()
    gc.freeze()
    gc.enable()
