"""The interface that every framework adapter implements."""

import importlib
import inspect
import operator
import os
import re
import sys
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .._contract import envvars
from .._gpu.device import Gpu
from .._unmeasurable import Unsupported

_first_import_errors: dict[str, Exception] = {}
# Python's operators, each with its function's name in NumPy.
_FUNCTIONS_OF: dict[Callable[..., Any], str] = {
    operator.add: "add",
    operator.sub: "subtract",
    operator.mul: "multiply",
    operator.truediv: "divide",
    operator.floordiv: "floor_divide",
    operator.mod: "remainder",
    divmod: "divmod",
    operator.pow: "power",
    operator.matmul: "matmul",
    operator.neg: "negative",
    operator.abs: "absolute",
    operator.invert: "invert",
    operator.and_: "bitwise_and",
    operator.or_: "bitwise_or",
    operator.xor: "bitwise_xor",
    operator.lshift: "left_shift",
    operator.rshift: "right_shift",
    operator.gt: "greater",
    operator.ge: "greater_equal",
    operator.lt: "less",
    operator.le: "less_equal",
    operator.eq: "equal",
    operator.ne: "not_equal",
}
_OPERATORS = {name: one for one, name in _FUNCTIONS_OF.items()}
# Such as `x **= y`.
_IN_PLACE_OPERATORS = {
    name: found
    for name, one in _OPERATORS.items()
    if (found := getattr(operator, f"i{one.__name__.rstrip('_')}", None))
}
# Listed, and not looked up, so that every release has the same variants.
_ARRAY_METHODS = {"all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "clip", "conjugate", "cumprod"}
_ARRAY_METHODS |= {"cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "repeat", "reshape", "round"}
_ARRAY_METHODS |= {"searchsorted", "std", "sum", "take", "trace", "transpose", "var"}


class Framework:
    """A framework, configured for one case. The defaults suit arrays with NumPy's interface."""

    # The package to import, and the attribute of a declaration that holds this framework's implementation.
    name: ClassVar[str]
    devices: ClassVar[tuple[str, ...]] = ("cpu", "cuda")
    # Accelerated libraries that the adapter can turn off, each with the device that it runs on.
    libraries: ClassVar[Mapping[str, str]] = {}
    # Layouts whose cases run here without naming this framework in `only`.
    layouts: ClassVar[tuple[str, ...]] = ("contiguous", "strided", "transposed")
    # The types that variants are generated in, and the one that is used most after float32.
    dtypes: ClassVar[tuple[str, ...]] = (
        *("float16", "float32", "float64", "complex64", "complex128"),
        *("bool", "uint8", "int16", "int32", "int64"),
    )
    second_dtype: ClassVar[str] = "float64"
    # Those that can take another path than the function does, and so run unless a declaration lists its own.
    usual_spellings: ClassVar[tuple[str, ...]] = ("function", "operator", "method")
    # Its names for the functions of Python's operators, where they are not NumPy's.
    renamed: ClassVar[Mapping[str, str]] = {}
    # Besides "train".
    modes: ClassVar[tuple[str, ...]] = ()
    # Whether the operands of arithmetic may differ in shape.
    broadcasts: ClassVar[bool] = True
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
    # Set for a case on `cuda`.
    gpu: Gpu | None = None

    def __init__(self, device: str, library_off: str | None) -> None:
        self.device = device
        self.threads = int(os.environ.get(envvars.THREADS, "1"))
        self.module = (framework_as_guest() and sys.modules.get(self.name)) or self.load()
        # Passed to each implementation as its first argument.
        self.api = self.module

    @classmethod
    def preload(cls) -> None:
        """Import the framework as a worker starts."""
        cls.load()

    @classmethod
    def load(cls) -> Any:
        """Import the framework, and make sure that the code under test comes from its build."""
        module, name = _import(cls.name), library_under_test() or cls.name
        tested, build = _import(name), os.environ.get(envvars.BUILD)
        # A namespace package has no file.
        origin = getattr(tested, "__file__", None) or next(iter(getattr(tested, "__path__", ())), "")
        if build and not Path(origin).is_relative_to(build):
            raise ImportError(f"the build has no {name}; it was imported from {origin}")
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
        # A case that reads the version is measured in full between any two releases, so only these few do.
        if least and is_at_least(self.module, "1") and not is_at_least(self.module, str(least)):
            raise Unsupported(f"this revision lacks the API: it came with {self.name} {least}")

    def require(self, dtype: str, mode: str) -> None:
        """Skip the case unless the framework has the type and the mode."""
        if mode not in ("train", *self.modes):
            raise Unsupported(f"{self.name} has no {mode} mode")
        if dtype == "bfloat16" and dtype not in self.dtypes:
            raise Unsupported(f"{self.name} has no bfloat16")

    def in_mode(self, mode: str, call: Callable[[], Any]) -> Callable[[], Any]:
        """A function that makes the call in one of `modes`."""
        raise Unsupported(f"{self.name} has no {mode} mode")

    @classmethod
    def has_spelling(cls, function: str, spelling: str) -> bool:
        having = {"operator": _OPERATORS, "in_place operator": _IN_PLACE_OPERATORS, "method": _ARRAY_METHODS}
        return spelling not in having or cls._numpy_name(function) in having[spelling]

    @classmethod
    def function_of(cls, python_operator: Callable[..., Any]) -> str:
        return cls.renamed.get(name := _FUNCTIONS_OF[python_operator], name)

    @classmethod
    def _numpy_name(cls, function: str) -> str:
        return next((name for name, own in cls.renamed.items() if own == function), function)

    def spelled(self, function: str, spelling: str) -> Callable[..., Any]:
        """The function as a method, an operator or in place. Each takes the function's own arguments."""
        if spelling.endswith("operator"):
            return (_OPERATORS if spelling == "operator" else _IN_PLACE_OPERATORS)[self._numpy_name(function)]
        if spelling == "method":
            return getattr(self.module.ndarray, function)
        plain = getattr(self.module, function)
        return lambda x, *others: plain(x, *others, out=x)

    def use_gpu(self, gpu: Gpu) -> None:
        self.gpu = gpu
        gpu.release_cached_memory()

    def synchronize(self) -> None:
        """Wait until the device has finished all queued work."""
        if self.gpu:
            self.gpu.synchronize()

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

    @classmethod
    def other_namespaces(cls) -> dict[str, dict[str, set[str]]]:
        """Further namespaces that coverage reports on, each with its functions and their aliases."""
        module = cls.load()
        own = {f"{cls.name}.{name}": getattr(module, name) for name in ("linalg", "fft")}
        found = {name: callables_in(one) for name, one in {f"{cls.name} beyond the ufuncs": module, **own}.items()}
        return {**found, f"{cls.name}.random.Generator": callables_in(module.random.Generator)}

    def place(self, array: np.ndarray, layout: str, has_gradient: bool, is_bfloat16: bool = False) -> Any:
        """Copy an input to the device in the given layout. Views are made there, as a transfer may drop strides."""
        from_host = self.bfloat16_from_host if is_bfloat16 else self.from_host
        if layout == "strided":
            placed = from_host(np.repeat(array, 2, axis=-1))[..., ::2]
        elif layout == "contiguous":
            placed = from_host(array)
        elif layout == "broadcast":
            placed = self.expand(from_host(array[:1]), array.shape)
        else:
            order = _storage_order(layout, array.ndim)
            stored = from_host(np.ascontiguousarray(array.transpose(order)))
            placed = self.permute(stored, [order.index(axis) for axis in range(array.ndim)])
        return self.as_leaf(placed) if has_gradient else placed

    def has_layout(self, output: Any, layout: str) -> bool:
        order = _storage_order(layout, output.ndim)
        return bool(self.to_host(output).transpose(order).flags.c_contiguous)

    def from_host(self, array: np.ndarray) -> Any:
        return array.copy()

    def bfloat16_from_host(self, array: np.ndarray) -> Any:
        raise Unsupported(f"{self.name} has no bfloat16")

    def is_bfloat16(self, array: Any) -> bool:
        return False

    def expand(self, row: Any, shape: tuple[int, ...]) -> Any:
        """A view that repeats the one row. Unlike `broadcast_to`'s, it can be written to."""
        module = np if isinstance(row, np.ndarray) else importlib.import_module("cupy")
        return module.lib.stride_tricks.as_strided(row, shape, (0, *row.strides[1:]))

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

    def drop_gradient(self, leaf: Any) -> None:
        """For a framework whose backward pass leaves the gradient on the input."""

    def place_like(self, output: Any, array: np.ndarray) -> Any:
        """Copy `array` to the device, in the layout of `output`."""
        return self.from_host(array)

    def backward(self, output: Any, gradient: Any, leaves: list[Any]) -> Callable[[], list[Any]]:
        """Return a function that runs the backward pass and returns the gradients of `leaves`."""
        raise Unsupported(f"{self.name} has no automatic differentiation")


def is_at_least(module: Any, least: str) -> bool:
    return _release(module.__version__) >= _release(least)


def framework_as_guest() -> str | None:
    """Set where the catalogue runs in a user's own process, whose threads, seeds and libraries it leaves alone."""
    return vars(sys.modules[__name__.partition(".")[0]]).get("opwatch_guest_of")


def library_under_test() -> str | None:
    """The import name of the library that the project tracks, if it does not track the framework itself."""
    return os.environ.get(envvars.LIBRARY) or None


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except Exception as error:
        # A second attempt trips over the half-imported package, and its error would hide the cause.
        raise _first_import_errors.setdefault(name, error) from None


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


def callables_in(namespace: Any, base: type | None = None) -> dict[str, set[str]]:
    """The public functions but ufuncs, or with `base` its subclasses. Each is listed once, with its aliases."""
    names: dict[int, list[str]] = {}
    for name, value in sorted(vars(namespace).items()):
        if base is None:
            is_wanted = callable(value) and not isinstance(value, type | np.ufunc)
        else:
            is_wanted = isinstance(value, type) and issubclass(value, base) and value is not base
        if is_wanted and not name.startswith("_") and not name.endswith("_"):
            names.setdefault(id(value), []).append(name)
    return {aliases[0]: set(aliases) for aliases in names.values()}
