"""The adapter for PyTorch, and helpers for PyTorch implementations."""

import contextlib
import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from .base import Framework, MissingCompanion, Unsupported, functions_in

_PROFILED_CALLS = 10


class Torch(Framework):
    name = "torch"
    libraries: ClassVar[Mapping[str, str]] = {"cudnn": "cuda", "onednn": "cpu"}
    layouts = (*Framework.layouts, "channels_last")
    has_autograd = True

    def __init__(self, device: str, library_off: str | None) -> None:
        super().__init__(device, library_off)
        torch = self.module
        if device == "cuda" and not torch.cuda.is_available():
            raise Unsupported("no CUDA device" if torch.version.cuda else "this PyTorch build has no CUDA")
        torch.set_num_threads(self.threads)
        torch.manual_seed(0)
        torch.backends.cudnn.enabled = library_off != "cudnn"
        torch.backends.mkldnn.enabled = library_off != "onednn"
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

    def synchronize(self) -> None:
        if self.device == "cuda":
            self.module.cuda.synchronize()

    def free_device_bytes(self) -> int | None:
        return int(self.module.cuda.mem_get_info()[0]) if self.device == "cuda" else None

    def peak_bytes(self, call: Callable[[], Any]) -> int:
        torch = self.module
        if self.device == "cuda":
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            call()
            return int(torch.cuda.max_memory_allocated() - before)
        # Only the profiler sees the CPU allocator.
        with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
            call()
        changes = (event.nbytes() for event in profile.kineto_results.events() if event.name() == "[memory]")
        return int(max(accumulate(changes, initial=0)))

    def dispatches(self, call: Callable[[], Any], trace_path: str) -> dict[str, tuple[float, float]]:
        with self.module.profiler.profile() as profile:
            for _ in range(_PROFILED_CALLS):
                call()
            self.synchronize()
        profile.export_chrome_trace(trace_path)
        found = {}
        for event in profile.key_averages():
            # The attribute was renamed in 2.4. Kernels have only device time, and operators only CPU time.
            on_device = getattr(event, "self_device_time_total", None) or getattr(event, "self_cuda_time_total", 0)
            microseconds = event.self_cpu_time_total or on_device
            found[event.key] = (event.count / _PROFILED_CALLS, microseconds / 1e6 / _PROFILED_CALLS)
        return found

    @classmethod
    def public_functions(cls) -> tuple[str, dict[str, set[str]]]:
        functions = functions_in(cls.load().nn.functional, "torch")
        helpers = ("has_torch_function", "handle_torch_function", "boolean_dispatch", "assert_")
        excluded = [name for name in functions if name.endswith(("_", "_with_indices")) or name.startswith(helpers)]
        return "torch.nn.functional", {name: functions[name] for name in functions.keys() - excluded}

    def from_host(self, array: np.ndarray) -> Any:
        return self.module.from_numpy(array).to(self.device, copy=True)

    def to_host(self, output: Any) -> np.ndarray:
        return output.detach().cpu().numpy()

    def for_overwriting(self, array: np.ndarray) -> Any:
        return self.module.from_numpy(array)

    def overwrite(self, target: Any, source: Any) -> None:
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
