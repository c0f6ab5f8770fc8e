"""One adapter for each framework: its arrays, devices, backward pass and API drift."""

import contextlib
import os

from .allocator import settle_allocator
from .base import Framework, Unsupported
from .chainer import Chainer
from .cupy import CuPy
from .numpy import NumPy
from .torch import Torch

__all__ = ["Framework", "Unsupported", "preload", "under_test"]

_ADAPTERS: dict[str, type[Framework]] = {adapter.name: adapter for adapter in (Chainer, CuPy, NumPy, Torch)}


def under_test() -> type[Framework]:
    return _ADAPTERS[os.environ.get("OPWATCH_FRAMEWORK", "chainer")]


def preload() -> None:
    """Import the framework without starting CUDA or a thread pool, neither of which survives a fork."""
    if os.environ.get("OPWATCH_DESCRIBE_ONLY"):
        return
    settle_allocator()
    # Each case imports it again and reports the error as its own, so listing still works.
    with contextlib.suppress(Exception):
        under_test().load()
