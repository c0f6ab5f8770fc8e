"""The adapter for PyTorch, and helpers for PyTorch implementations."""

import contextlib
import importlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from .._gpu.guard import require_working_gpu
from .._gpu.torch_device import TorchGpu
from .._unmeasurable import CannotMeasure, MissingCompanion, Unsupported, require_names
from . import torch_modes
from .base import Framework, callables_in, framework_as_guest, functions_in

_PROFILED_CALLS = 10
_LOG_LEVEL = "KINETO_LOG_LEVEL"
_gpu_of = cache(TorchGpu)


class Torch(Framework):
    name = "torch"
    libraries: ClassVar[Mapping[str, str]] = {"cudnn": "cuda", "onednn": "cpu"}
    layouts = (*Framework.layouts, "channels_last")
    dtypes = ("bfloat16", *Framework.dtypes)
    second_dtype = "bfloat16"
    # A method reaches the same kernel as its function, through the same dispatcher.
    usual_spellings = ("function", "operator")
    renamed: ClassVar[Mapping[str, str]] = {
        "power": "pow",
        "equal": "eq",
        "invert": "bitwise_not",
        "left_shift": "bitwise_left_shift",
        "right_shift": "bitwise_right_shift",
    }
    modes = ("inference", "autocast", "compile")
    has_autograd = True

    def __init__(self, device: str, library_off: str | None) -> None:
        super().__init__(device, library_off)
        torch = self.module
        self._compiles = False
        if device == "cuda":
            if not torch.version.cuda and not torch.cuda.is_available():
                raise Unsupported("this PyTorch build has no CUDA")
            require_working_gpu(self.name)
            self.use_gpu(_gpu_of(torch))
        if framework_as_guest():
            return
        torch.set_num_threads(self.threads)
        torch.manual_seed(0)
        for library, backend in (("cudnn", "cudnn"), ("onednn", "mkldnn")):
            if library == library_off:
                require_names(torch.backends, backend, to=f"turn {library} off")
                require_names(getattr(torch.backends, backend), "enabled", to=f"turn {library} off")
            if hasattr(torch.backends, backend):
                getattr(torch.backends, backend).enabled = library != library_off
        if device == "cuda":
            # TF32 has a 10-bit mantissa: it would fail the check, and results would differ with cuDNN on and off.
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cuda.matmul.allow_tf32 = False

    @classmethod
    def load(cls) -> Any:
        # Keeps `torch.cuda.is_available()` from initialising CUDA, which would not survive the fork.
        os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
        return super().load()

    @classmethod
    def import_extras(cls, names: Sequence[str]) -> None:
        # The first backward pass with an explicit gradient imports this, which takes most of a second.
        for name in ("torch.fx.experimental.symbolic_shapes", *names):
            with contextlib.suppress(Unsupported):
                companion(name)

    @classmethod
    def is_missing_kernel(cls, error: RuntimeError) -> bool:
        return "\" not implemented for 'Half'" in str(error)

    def require(self, dtype: str, mode: str) -> None:
        super().require(dtype, mode)
        self._compiles = mode == "compile"
        if self._compiles:
            torch_modes.start_compiler(self.module)

    def in_mode(self, mode: str, call: Callable[[], Any]) -> Callable[[], Any]:
        torch = self.module
        if mode == "compile":
            return torch_modes.compiled(torch, call)
        context = torch.inference_mode if mode == "inference" else partial(torch.autocast, self.device, torch.bfloat16)
        return torch_modes.in_context(context, call)

    def without_disk_caches(self) -> AbstractContextManager[None]:
        return torch_modes.empty_compiler_cache(self.module) if self._compiles else super().without_disk_caches()

    @classmethod
    def has_spelling(cls, function: str, spelling: str) -> bool:
        return spelling == "method" or super().has_spelling(function, spelling)

    def spelled(self, function: str, spelling: str) -> Callable[..., Any]:
        if spelling.endswith("operator"):
            return super().spelled(function, spelling)
        return getattr(self.module.Tensor, function + "_" * (spelling == "in_place"))

    def peak_bytes(self, call: Callable[[], Any]) -> int:
        torch = self.module
        if self.device == "cuda":
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            call()
            return int(torch.cuda.max_memory_allocated() - before)
        # Only the profiler sees the CPU allocator.
        with _quiet_profiler(), torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
            # This tells a call that allocates nothing from a profiler that reports in another way.
            torch.empty(1)
            call()
        changes = [event.nbytes() for event in profile.kineto_results.events() if event.name() == "[memory]"]
        if not any(changes):
            raise CannotMeasure("this revision's profiler has no [memory] events, which opwatch needs to find a peak")
        return int(max(accumulate(changes, initial=0)))

    def dispatches(self, call: Callable[[], Any], trace_path: str) -> dict[str, tuple[float, float]]:
        return profile_dispatches(self.module, call, self.synchronize, trace_path)

    @classmethod
    def public_functions(cls) -> tuple[str, dict[str, set[str]]]:
        functions = functions_in(cls.load().nn.functional, "torch")
        helpers = ("has_torch_function", "handle_torch_function", "boolean_dispatch", "assert_")
        excluded = [name for name in functions if name.endswith(("_", "_with_indices")) or name.startswith(helpers)]
        return "torch.nn.functional", {name: functions[name] for name in functions.keys() - excluded}

    @classmethod
    def other_namespaces(cls) -> dict[str, dict[str, set[str]]]:
        torch = cls.load()
        # The top level also has settings and helpers. Only the operators are documented and have an ATen kernel.
        operators = {
            name: aliases
            for name, aliases in callables_in(torch).items()
            if getattr(torch, name).__doc__ and hasattr(torch.ops.aten, name) and not name.startswith("sym_")
        }
        return {
            "torch": operators,
            **{f"torch.{name}": callables_in(getattr(torch, name)) for name in ("linalg", "fft", "special")},
            "torch.sparse": functions_in(torch.sparse, "torch"),
            "torch.optim": callables_in(torch.optim, torch.optim.Optimizer),
        }

    def from_host(self, array: np.ndarray) -> Any:
        return self.module.from_numpy(array).to(self.device, copy=True)

    def bfloat16_from_host(self, array: np.ndarray) -> Any:
        return self.module.from_numpy(array).to(self.device, self.module.bfloat16)

    def is_bfloat16(self, array: Any) -> bool:
        return bool(array.dtype == self.module.bfloat16)

    def expand(self, row: Any, shape: tuple[int, ...]) -> Any:
        return row.expand(shape)

    def to_host(self, output: Any) -> np.ndarray:
        on_host = output.detach().cpu()
        return (on_host.float() if self.is_bfloat16(on_host) else on_host.resolve_conj().resolve_neg()).numpy()

    def for_overwriting(self, array: np.ndarray) -> Any:
        return self.module.from_numpy(array)

    def overwrite(self, target: Any, source: Any) -> None:
        if target.ndim and target.stride(0) == 0:
            # PyTorch refuses to write to the rows of a broadcast tensor, which are all one.
            target, source = target[:1], source[:1]
        # Through `data`, so that a graph which has saved the tensor stays usable once its values are put back.
        target.data.copy_(source)

    def form(self, array: Any) -> tuple[tuple[int, ...], str, tuple[int, ...]]:
        return tuple(array.shape), str(array.dtype), tuple(step * array.element_size() for step in array.stride())

    def address(self, array: Any) -> int:
        return int(array.data_ptr()) if isinstance(array, self.module.Tensor) else 0

    def permute(self, array: Any, order: list[int]) -> Any:
        return array.permute(order)

    def as_leaf(self, array: Any) -> Any:
        return array.detach().requires_grad_()

    def place_like(self, output: Any, array: np.ndarray) -> Any:
        return self.module.empty_like(output).copy_(self.module.from_numpy(array))

    def backward(self, output: Any, gradient: Any, leaves: list[Any]) -> Callable[[], list[Any]]:
        grad = self.module.autograd.grad
        return partial(grad, output, leaves, gradient, retain_graph=True, allow_unused=True)


@contextlib.contextmanager
def _quiet_profiler() -> Iterator[None]:
    """It would print a line as it starts and as it stops. It reads the variable when it is first used."""
    with contextlib.ExitStack() as stack:
        if _LOG_LEVEL not in os.environ:
            os.environ[_LOG_LEVEL] = "6"
            stack.callback(os.environ.pop, _LOG_LEVEL)
        yield


def profile_dispatches(
    torch: Any, call: Callable[[], Any], synchronize: Callable[[], None], trace_path: str
) -> dict[str, tuple[float, float]]:
    with torch.profiler.profile() as profile:
        for _ in range(_PROFILED_CALLS):
            call()
        synchronize()
    profile.export_chrome_trace(trace_path)
    found = {}
    for event in profile.key_averages():
        # The attribute was renamed in 2.4. Kernels have only device time, and operators only CPU time.
        on_device = getattr(event, "self_device_time_total", None) or getattr(event, "self_cuda_time_total", 0)
        microseconds = event.self_cpu_time_total or on_device
        found[event.key] = (event.count / _PROFILED_CALLS, microseconds / 1e6 / _PROFILED_CALLS)
    return found


def companion(name: str) -> Any:
    """Import a package such as torchvision, or skip the case: it works only with a matching PyTorch build."""
    module = _import_once(name)
    if isinstance(module, Exception):
        raise MissingCompanion(f"{name} can't be imported beside this PyTorch: {module}")
    return module


@cache
def _import_once(name: str) -> Any:
    """Return the module or the error, so that a failed import is not retried."""
    try:
        return importlib.import_module(name)
    except Exception as error:
        return error


def with_weights(module: Any, weights: dict[str, Any]) -> Any:
    """Replace a recurrent module's weights, and pack them for cuDNN so that no timed call has to copy them."""
    for name, weight in weights.items():
        delattr(module, name)
        setattr(module, name, weight)
    module.flatten_parameters()
    return module
