"""PyTorch's operators, as its dispatcher sees them."""

import contextlib
import importlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

from .._frameworks import Unsupported
from .._work.arrays import on_host
from .calls import Array, Call, CannotReplay, Named, described, map_leaves
from .dispatcher import Dispatcher, Replay, Tally
from .values import draw_storage, strides_unless_contiguous, with_value_facts

# These are not computations.
_BOOKKEEPING = ("profiler.", "prim.")

# They choose among an operator's kernels. Each is under torch.backends, in the releases that have it.
_FLAGS = (
    *("mkldnn.enabled", "mkldnn.deterministic", "quantized.engine", "cuda.matmul.allow_tf32"),
    *("cudnn.enabled", "cudnn.benchmark", "cudnn.deterministic", "cudnn.allow_tf32"),
)
# Each has a function to read it, and one to set it.
_SWITCHES = {
    "get_float32_matmul_precision": "set_float32_matmul_precision",
    "are_deterministic_algorithms_enabled": "use_deterministic_algorithms",
    "_C._get_nnpack_enabled": "_C._set_nnpack_enabled",
}


class TorchDispatcher(Dispatcher):
    _longest_seconds, _flags = 0.0, ""

    def record(self, function: Callable[[], Any], namespace: dict[str, Any], tally: Tally) -> None:
        torch, describe, note_flags = self.module, self._describe, self._note_flags
        modes = importlib.import_module("torch.utils._python_dispatch")
        if not hasattr(torch._C, "_current_graph_task_id"):
            raise Unsupported("recording needs PyTorch 2.0 or later")

        class Recorder(modes.TorchDispatchMode):  # type: ignore[name-defined]
            def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                name, kwargs = str(operator), kwargs or {}
                direction = "forward" if torch._C._current_graph_task_id() < 0 else "backward"

                def as_call(with_values: bool) -> Call:
                    own, keywords = described((list(args), kwargs), partial(describe, with_values))
                    return Call(name, own, kwargs=keywords, direction=direction)

                key = None if name.startswith(_BOOKKEEPING) else tally.note(name, as_call)
                result = tally.timed(key, lambda: operator(*args, **kwargs))
                note_flags(tally.seconds.get(key or "", 0.0))
                return result

        with Recorder():
            function()

    def flags(self) -> str:
        return self._flags

    def _note_flags(self, seconds: float) -> None:
        """The code may set them for only a part of its work, so those of its longest call count."""
        if seconds <= self._longest_seconds:
            return
        lines = ["import torch"]
        for flag in _FLAGS:
            with suppress(AttributeError, RuntimeError):
                lines.append(f"torch.backends.{flag} = {attrgetter(flag)(self.module.backends)!r}")
        for getter, setter in _SWITCHES.items():
            with suppress(AttributeError, RuntimeError):
                lines.append(f"torch.{setter}({attrgetter(getter)(self.module)()!r})")
        self._longest_seconds, self._flags = seconds, "\n".join(lines)

    def threads(self) -> int:
        return int(self.module.get_num_threads())

    def _describe(self, with_values: bool, value: Any) -> Any:
        torch = self.module
        if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
            return Named(str(value).removeprefix("torch."))
        if isinstance(value, torch.device):
            return Named(value.type)
        if isinstance(value, torch.Generator):
            return None
        if not isinstance(value, torch.Tensor):
            return value
        is_dense = value.layout == torch.strided and not (value.is_quantized or value.is_nested)
        if not is_dense or value.device.type not in ("cpu", "cuda"):
            raise CannotReplay("it takes a tensor that is sparse, quantised, nested or on another kind of device")
        shape, dtype = tuple(value.shape), str(value.dtype).removeprefix("torch.")
        array = Array(shape, dtype, strides=strides_unless_contiguous(shape, value.stride()), device=value.device.type)
        return with_value_facts(array, on_host(value)[0]) if with_values else array

    def replay(self, call: Call) -> Replay:
        torch, operator = self.module, self._operator(call.name)
        # Each tensor, with its flat storage and the arguments of `as_strided`.
        made: dict[int, tuple[Any, Any, tuple[Any, ...]]] = {}

        def make(value: Any) -> Any:
            if isinstance(value, Named):
                return self._constant(value.name)
            if not isinstance(value, Array):
                return value
            values, strides, _ = draw_storage(value, seed=len(made))
            storage = torch.from_numpy(values).to(value.device, getattr(torch, value.dtype), copy=True)
            tensor = storage.as_strided(value.shape, strides)
            made[id(tensor)] = tensor, storage, (value.shape, strides, 0)
            return tensor

        args, kwargs = map_leaves((call.args, call.kwargs), make)
        schema = operator._schema.arguments
        given = dict(zip((one.name for one in schema), args, strict=False)) | kwargs
        outputs = [given.get(one.name) for one in schema if one.alias_info and one.alias_info.is_write]
        written = [made[id(one)] for output in outputs for one in _as_list(output) if id(one) in made]
        copies = [storage.clone() for _, storage, _ in written]

        def restore() -> None:
            for (tensor, storage, form), copy in zip(written, copies, strict=True):
                storage.copy_(copy)
                tensor.as_strided_(*form)

        return Replay(partial(operator, *args, **kwargs), restore if written else None)

    def _operator(self, name: str) -> Any:
        library, packet, overload = name.split(".")
        if library != "aten":
            # Importing a package such as torchvision registers its operators.
            with contextlib.suppress(ImportError):
                importlib.import_module(library)
        try:
            return getattr(getattr(getattr(self.module.ops, library), packet), overload)
        except AttributeError:
            raise Unsupported(f"this revision lacks the API: there is no {name}") from None

    def _constant(self, name: str) -> Any:
        if name in ("cpu", "cuda"):
            return self.module.device(name)
        return float(name) if name in ("inf", "-inf", "nan") else getattr(self.module, name)


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
