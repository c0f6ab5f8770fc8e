"""What the harness needs from a framework. The defaults suit arrays with NumPy's interface."""

import importlib
import inspect
import os
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np


class Unsupported(NotImplementedError):
    """A missing device, API or memory. asv reads it as a skip."""


class Framework:
    name: ClassVar[str]
    devices: ClassVar[tuple[str, ...]] = ("cpu", "cuda")
    differentiates: ClassVar[bool] = False
    index_dtype: ClassVar[str] = "int64"
    # Raise it when an edit to the adapter changes the timed work. That ends this framework's series.
    method: ClassVar[int] = 1

    def __init__(self, device: str, library_off: str | None) -> None:
        self.device = device
        self.threads = int(os.environ.get("OPWATCH_THREADS", "1"))
        self.module = self.load()
        # The first argument of this framework's lines.
        self.api = self.module

    @classmethod
    def load(cls) -> Any:
        module = importlib.import_module(cls.name)
        build = os.environ.get("OPWATCH_BUILD")
        if build and not Path(module.__file__ or "").is_relative_to(build):
            raise ImportError(f"the build has no {cls.name}; it was imported from {module.__file__}")
        return module

    @classmethod
    def import_extras(cls, names: Sequence[str]) -> None:
        """Import companion packages, where the framework has any."""

    def require_major(self, least: int) -> None:
        """For a function that older revisions have, but not yet for these arguments."""
        if least and 0 < int(self.module.__version__.partition(".")[0]) < least:
            raise Unsupported(f"this revision lacks the API: it came with {self.name} {least}")

    def synchronize(self) -> None:
        """Wait until the device has finished all queued work."""

    def free_device_bytes(self) -> int | None:
        return None

    def peak_bytes(self, call: Callable[[], Any]) -> int:
        """NumPy reports its arrays to tracemalloc."""
        tracemalloc.start()
        try:
            call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def dispatches(self, call: Callable[[], Any], trace_path: str) -> dict[str, tuple[float, float]]:
        """The operators and kernels that one call runs: how often, and their own seconds."""
        return {}

    @contextmanager
    def without_disk_caches(self) -> Iterator[None]:
        """CuPy would otherwise find the kernels that an earlier process compiled."""
        with tempfile.TemporaryDirectory() as folder:
            before = os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache"))
            os.environ["CUPY_CACHE_DIR"] = folder
            try:
                yield
            finally:
                os.environ["CUPY_CACHE_DIR"] = before

    @classmethod
    def public_functions(cls) -> tuple[str, dict[str, set[str]]]:
        """The namespace that coverage is measured against, and each function there with its aliases."""
        module = cls.load()
        functions: dict[str, set[str]] = {}
        for name, value in vars(np).items():
            if isinstance(value, np.ufunc) and hasattr(module, name) and not name.startswith("_"):
                functions.setdefault(value.__name__, set()).add(name)
        return f"{cls.name} ufuncs", functions

    def place(self, array: np.ndarray, layout: str, has_gradient: bool) -> Any:
        """Copy an input to the device. The view is taken there, since a transfer may drop strides."""
        if layout == "strided":
            placed = self.from_host(np.repeat(array, 2, axis=-1))[..., ::2]
        elif layout == "contiguous":
            placed = self.from_host(array)
        else:
            order = _storage_order(layout, array.ndim)
            stored = self.from_host(np.ascontiguousarray(array.transpose(order)))
            placed = self.permute(stored, [order.index(axis) for axis in range(array.ndim)])
        return self.as_leaf(placed) if has_gradient else placed

    def has_layout(self, output: Any, layout: str) -> bool:
        order = _storage_order(layout, output.ndim)
        return bool(self.to_host(output).transpose(order).flags.c_contiguous)

    def from_host(self, array: np.ndarray) -> Any:
        return array.copy()

    def to_host(self, output: Any) -> np.ndarray:
        return np.asarray(output)

    def permute(self, array: Any, order: list[int]) -> Any:
        return array.transpose(order)

    def as_leaf(self, array: Any) -> Any:
        return array

    def like(self, output: Any, array: np.ndarray) -> Any:
        """`array` on the device, in the layout of `output`."""
        return self.from_host(array)

    def backward(self, output: Any, gradient: Any, leaves: list[Any]) -> Callable[[], list[Any]]:
        raise Unsupported(f"{self.name} does not differentiate")


def _storage_order(layout: str, ndim: int) -> list[int]:
    if layout == "channels_last":
        return [0, *range(2, ndim), 1]
    return list(range(ndim))[:: -1 if layout == "transposed" else 1]


def functions_in(module: Any, package: str) -> dict[str, set[str]]:
    """A function that goes by several names counts once. What the module only imports from elsewhere does not count."""
    names: dict[Any, list[str]] = {}
    for name, value in sorted(vars(module).items()):
        if inspect.isroutine(value) and not name.startswith("_") and (value.__module__ or "").startswith(package):
            names.setdefault(value, []).append(name)
    return {aliases[0]: set(aliases) for aliases in names.values()}
