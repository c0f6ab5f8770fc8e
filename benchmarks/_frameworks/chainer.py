"""The adapter for Chainer, from version 1 on."""

import collections
import collections.abc
import importlib.util
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from .._gpu.cupy_device import CuPyGpu
from .._gpu.guard import require_working_gpu
from .._unmeasurable import Unsupported
from .alignment import align_new_arrays
from .base import Framework, callables_in, framework_as_guest, functions_in, is_at_least
from .cupy import empty_kernel_cache, gpu_of


class Chainer(Framework):
    name = "chainer"
    libraries: ClassVar[Mapping[str, str]] = {"cudnn": "cuda"}
    dtypes = ("float16", "float32", "float64")
    modes = ("inference",)
    broadcasts = False
    index_dtype = "int32"
    has_autograd = True
    keyword_validators = ("assert_kwargs_empty", "parse_kwargs")
    gpu: CuPyGpu | None

    def __init__(self, device: str, library_off: str | None) -> None:
        super().__init__(device, library_off)
        self.api = self.module.functions
        self._cuda = self.module.cuda
        if device == "cuda":
            if _has_cupy():
                require_working_gpu(self.name)
            if not self._cuda.available:
                raise Unsupported("no CUDA device: Chainer has no working CuPy here")
            self.use_gpu(gpu_of(self._cuda.cupy))
        if framework_as_guest():
            return
        align_new_arrays()
        if is_at_least(np, "2.2") and hasattr(self.api, "softmax_cross_entropy"):
            _skip_loss_if_widened(self.api)
        np.random.seed(0)  # Chainer's random operators draw from NumPy's global stream.
        if device == "cuda":
            self._use_cudnn(library_off != "cudnn")

    @classmethod
    def load(cls) -> Any:
        prepare_for_import()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return super().load()

    @classmethod
    def preload(cls) -> None:
        """Leave out numpy.distutils, which takes a quarter of a worker's start. The import's own series includes it."""
        _restore_removed_names()
        if "numpy.distutils" in sys.modules:
            cls.load()
            return
        _stub_numpy_distutils()
        try:
            cls.load()
        finally:
            del sys.modules["numpy.distutils"], sys.modules["numpy.distutils.system_info"], vars(np)["distutils"]

    def _use_cudnn(self, wanted: bool) -> None:
        if not _has_cudnn(self._cuda):
            if not wanted:
                raise Unsupported("this CuPy has no cuDNN, so the plain case already runs without it")
        elif hasattr(self.module, "global_config"):
            self.module.global_config.use_cudnn = "always" if wanted else "never"
        else:
            # Chainer 1 has no global config, but uses cuDNN only while this flag is set.
            self._cuda.cudnn_enabled = wanted

    def in_mode(self, mode: str, call: Callable[[], Any]) -> Callable[[], Any]:
        self.require_version(2)
        chainer = self.module

        def run() -> Any:
            with chainer.using_config("train", False), chainer.no_backprop_mode():
                return call()

        return run

    @classmethod
    def has_spelling(cls, function: str, spelling: str) -> bool:
        return False

    def peak_bytes(self, call: Callable[[], Any]) -> int:
        return self.gpu.pool_peak(call) if self.gpu else super().peak_bytes(call)

    def without_disk_caches(self) -> AbstractContextManager[None]:
        return empty_kernel_cache() if self.gpu else super().without_disk_caches()

    @classmethod
    def public_functions(cls) -> tuple[str, dict[str, set[str]]]:
        return "chainer.functions", functions_in(cls.load().functions, "chainer")

    @classmethod
    def other_namespaces(cls) -> dict[str, dict[str, set[str]]]:
        chainer = cls.load()
        return {
            "chainer.links": callables_in(chainer.links, chainer.Link),
            "chainer.optimizers": callables_in(chainer.optimizers, chainer.Optimizer),
        }

    def from_host(self, array: np.ndarray) -> Any:
        return self._cuda.to_gpu(array) if self.device == "cuda" else array.copy()

    def to_host(self, output: Any) -> np.ndarray:
        array = self.storage(output)
        return np.asarray(self._cuda.to_cpu(array) if self.device == "cuda" else array)

    def storage(self, array: Any) -> Any:
        return array.data if isinstance(array, self.module.Variable) else array

    def as_leaf(self, array: Any) -> Any:
        return self.module.Variable(array)

    def drop_gradient(self, leaf: Any) -> None:
        leaf.cleargrad()

    def backward(self, output: Any, gradient: Any, leaves: list[Any]) -> Callable[[], list[Any]]:
        def run() -> list[Any]:
            # Reset both on every call: leaf gradients accumulate, and Chainer 6+ drops the output's gradient.
            for leaf in leaves:
                leaf.cleargrad()
            output.grad = gradient
            output.backward()
            return [leaf.grad for leaf in leaves]

        return run


@cache
def _has_cupy() -> bool:
    return importlib.util.find_spec("cupy") is not None


@cache
def _has_cudnn(cuda: Any) -> bool:
    """Remembered, because in Chainer 1 a case with cuDNN off clears the flag."""
    return bool(cuda.cudnn_enabled)


@cache
def _skip_loss_if_widened(functions: Any) -> None:
    """Before Chainer 6 this loss needs NumPy 1's type promotion, which 2.2 dropped. That is no fault of a revision.

    Only the first call is looked at, so nothing is added to timings.
    """
    loss = functions.softmax_cross_entropy

    def first_call(x: Any, *args: Any, **keywords: Any) -> Any:
        output = loss(x, *args, **keywords)
        if output.dtype == np.float64 != x.dtype:
            raise Unsupported("this Chainer's softmax_cross_entropy needs NumPy 2.1 or older, and so Python 3.13")
        functions.softmax_cross_entropy = loss
        return output

    functions.softmax_cross_entropy = first_call


def prepare_for_import() -> None:
    _restore_removed_names()
    # Old releases make many deprecated calls, and printing the warnings would be timed.
    warnings.filterwarnings("ignore", module="chainer")


@cache
def _restore_removed_names() -> None:
    """Restore names that Chainer uses and that newer Python and NumPy versions have removed.

    They are plain aliases, not wrappers, so they add nothing to timings.
    """
    for name in collections.abc.__all__:
        vars(collections).setdefault(name, getattr(collections.abc, name))
    aliases = {
        **{kind.__name__: kind for kind in (bool, int, float, complex, object, str)},
        "float_": np.float64,
        "complex_": np.complex128,
        "Inf": np.inf,
        "NaN": np.nan,
        "product": np.prod,
        "sctypes": {
            "int": [np.int8, np.int16, np.int32, np.int64],
            "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
            "float": [np.float16, np.float32, np.float64],
            "complex": [np.complex64, np.complex128],
        },
    }
    for name, value in aliases.items():
        vars(np).setdefault(name, value)
    # Chainer relies on NumPy 1's rules, under which a float64 scalar leaves an array float32.
    if hasattr(np, "_set_promotion_state"):
        np._set_promotion_state("legacy")
    if _has_cupy():
        # Chainer 2 gives up on CUDA without this list of names from an early CuPy, though it uses none of them.
        sys.modules.setdefault("chainer.cuda_fusion", ModuleType("chainer.cuda_fusion"))
    if importlib.util.find_spec("numpy.distutils") is None:
        _stub_numpy_distutils()


def _stub_numpy_distutils() -> None:
    """Chainer always imports it, but uses it only for a warning on macOS."""
    stub: Any = ModuleType("numpy.distutils")
    stub.system_info = SimpleNamespace(get_info=lambda name: {})
    sys.modules |= {"numpy.distutils": stub, "numpy.distutils.system_info": stub.system_info}
    vars(np)["distutils"] = stub
