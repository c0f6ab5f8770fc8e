"""The interface that every framework adapter implements."""

import importlib
import inspect
import os
import re
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar

import numpy as np


class Unsupported(NotImplementedError):
    """The case needs a device, an API or memory that is not available. asv treats this as a skip."""


class MissingCompanion(Unsupported):
    """A package beside the framework can't be imported, which is not the revision's fault.

    The worker recognises this class by its name.
    """


class Framework:
    """A framework, configured for one case. The defaults suit arrays with NumPy's interface."""

    # The package to import, and the attribute of a declaration that holds this framework's implementation.
    name: ClassVar[str]
    devices: ClassVar[tuple[str, ...]] = ("cpu", "cuda")
    # Accelerated libraries that the adapter can turn off, each with the device that it runs on.
    libraries: ClassVar[Mapping[str, str]] = {}
    # Layouts whose cases run here without naming this framework in `only`.
    layouts: ClassVar[tuple[str, ...]] = ("contiguous", "strided", "transposed")
    index_dtype: ClassVar[str] = "int64"
    has_autograd: ClassVar[bool] = False
    # Whether a declaration's `xp` implementation runs on it.
    has_numpy_api: ClassVar[bool] = False
    # Whether the harness itself imports this package and computes references with it.
    is_used_by_harness: ClassVar[bool] = False
    # Names of internal functions that raise "unexpected keyword argument" on behalf of a public function.
    keyword_validators: ClassVar[tuple[str, ...]] = ()
    # Increase it when an edit to the adapter changes the timed work. That starts new series for this framework.
    method: ClassVar[int] = 1

    def __init__(self, device: str, library_off: str | None) -> None:
        self.device = device
        self.threads = int(os.environ.get("OPWATCH_THREADS", "1"))
        self.module = self.load()
        # Passed to each implementation as its first argument.
        self.api = self.module

    @classmethod
    def preload(cls) -> None:
        """Import the framework as a worker starts."""
        cls.load()

    @classmethod
    def load(cls) -> Any:
        """Import the framework, and make sure that it comes from the build under test."""
        module = importlib.import_module(cls.name)
        build = os.environ.get("OPWATCH_BUILD")
        if build and not Path(module.__file__ or "").is_relative_to(build):
            raise ImportError(f"the build has no {cls.name}; it was imported from {module.__file__}")
        return module

    @classmethod
    def import_extras(cls, names: Sequence[str]) -> None:
        """Import the named companion packages, such as torchvision, if the framework has any."""

    @classmethod
    def is_missing_kernel(cls, error: RuntimeError) -> bool:
        """Whether the error says that this build has no kernel for the case, which is then skipped."""
        return False

    def require_version(self, least: int | str) -> None:
        """Skip the case on releases before `least`, such as 3 or "2.4". A source build may call itself 0."""
        if least and (1,) <= _release(self.module.__version__) < _release(str(least)):
            raise Unsupported(f"this revision lacks the API: it came with {self.name} {least}")

    def synchronize(self) -> None:
        """Wait until the device has finished all queued work."""

    def free_device_bytes(self) -> int | None:
        """Free memory on the accelerator, or None on a CPU."""
        return None

    def peak_bytes(self, call: Callable[[], Any]) -> int:
        """Peak memory allocated during one call. The default uses tracemalloc, which sees NumPy's arrays."""
        tracemalloc.start()
        try:
            call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def dispatches(self, call: Callable[[], Any], trace_path: str) -> dict[str, tuple[float, float]]:
        """Map each operator or kernel that one call runs to its call count and self time in seconds."""
        return {}

    def without_disk_caches(self) -> AbstractContextManager[None]:
        """Hide kernels that earlier processes compiled, so that a first call includes compilation."""
        return nullcontext()

    @classmethod
    def public_functions(cls) -> tuple[str, dict[str, set[str]]]:
        """The namespace that coverage is measured against, and its functions, each with its aliases."""
        module = cls.load()
        functions: dict[str, set[str]] = {}
        for name, value in vars(np).items():
            if isinstance(value, np.ufunc) and hasattr(module, name) and not name.startswith("_"):
                functions.setdefault(value.__name__, set()).add(name)
        return f"{cls.name} ufuncs", functions

    def place(self, array: np.ndarray, layout: str, has_gradient: bool) -> Any:
        """Copy an input to the device in the given layout. Views are made there, as a transfer may drop strides."""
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

    def storage(self, array: Any) -> Any:
        """The plain array that holds the values, outside any autograd graph."""
        return array

    def for_overwriting(self, array: np.ndarray) -> Any:
        """`array` in a form that `overwrite` takes. On a CPU that needs no copy."""
        return array if self.device == "cpu" else self.from_host(array)

    def overwrite(self, target: Any, source: Any) -> None:
        """Copy the values of an array on the device into `target`, which keeps its memory."""
        self.storage(target)[...] = source

    def form(self, array: Any) -> tuple[tuple[int, ...], str, tuple[int, ...]]:
        """The shape, the type and the strides in bytes."""
        stored = self.storage(array)
        return tuple(stored.shape), stored.dtype.char, tuple(stored.strides)

    def address(self, array: Any) -> int:
        """Where the first element is, or 0 for what is not an array."""
        stored = self.storage(array)
        if isinstance(stored, np.ndarray):
            return int(stored.__array_interface__["data"][0])
        return int(getattr(getattr(stored, "data", None), "ptr", 0))

    def span(self, array: Any) -> range:
        """The addresses from the lowest element to the highest."""
        if not (address := self.address(array)):
            return range(0)
        shape, _, strides = self.form(array)
        if 0 in shape:
            return range(0)
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        return range(address + sum(min(0, one) for one in reaches), address + sum(max(0, one) for one in reaches) + 1)

    def permute(self, array: Any, order: list[int]) -> Any:
        return array.transpose(order)

    def as_leaf(self, array: Any) -> Any:
        """Mark an array as an input whose gradient is wanted."""
        return array

    def place_like(self, output: Any, array: np.ndarray) -> Any:
        """Copy `array` to the device, in the layout of `output`."""
        return self.from_host(array)

    def backward(self, output: Any, gradient: Any, leaves: list[Any]) -> Callable[[], list[Any]]:
        """Return a function that runs the backward pass and returns the gradients of `leaves`."""
        raise Unsupported(f"{self.name} has no automatic differentiation")


def _release(version: str) -> tuple[int, ...]:
    numbers = re.match(r"\d+(\.\d+)*", version)
    if numbers is None:
        raise ValueError(f"'{version}' is not a version")
    return tuple(map(int, numbers[0].split(".")))


def _storage_order(layout: str, ndim: int) -> list[int]:
    """The axes as they lie in memory, outermost first."""
    if layout == "channels_last":
        return [0, *range(2, ndim), 1]
    return list(range(ndim))[:: -1 if layout == "transposed" else 1]


def functions_in(module: Any, package: str) -> dict[str, set[str]]:
    """The public functions in `module` that `package` defines, each listed once with all of its aliases."""
    names: dict[Any, list[str]] = {}
    for name, value in sorted(vars(module).items()):
        if inspect.isroutine(value) and not name.startswith("_") and (value.__module__ or "").startswith(package):
            names.setdefault(value, []).append(name)
    return {aliases[0]: set(aliases) for aliases in names.values()}
