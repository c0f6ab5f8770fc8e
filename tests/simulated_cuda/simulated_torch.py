"""Gives a CPU build of PyTorch the simulated device: `cuda` tensors stay on the CPU, and each call queues a kernel.

It shows that our code makes calls that PyTorch has, in a sound order. It says nothing about PyTorch's own kernels.
"""

from types import SimpleNamespace

import cupy as device

# A larger buffer only serves to flush the cache or to measure the peak, so it gets no memory.
_LARGEST_BUFFER = 1 << 24


def install(torch):
    used = []

    def on_cpu(value):
        if isinstance(value, str | torch.device) and str(value).startswith("cuda"):
            device._use_context()
            used[:] = [value]
            return "cpu"
        return value

    class OnSimulatedDevice(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            args, kwargs = list(map(on_cpu, args)), {name: on_cpu(one) for name, one in (kwargs or {}).items()}
            if function is torch.empty and kwargs.get("dtype") is torch.int32 and args[0] > _LARGEST_BUFFER:
                kwargs["device"] = "meta"
            result, name = function(*args, **kwargs), getattr(function, "__name__", "")
            first = result[0] if isinstance(result, tuple) and result else result
            if device.state.context_pid is None or not isinstance(first, torch.Tensor) or name == "__get__":
                return result
            if name == "cpu":
                device._wait()
            elif first.is_meta and name == "zero_":
                device.MemoryPointer(0).memset_async(0, 0)
            else:
                device._launch(f"torch_{name}", first.numel() * first.element_size() * (1 + first.is_meta))
            return result

    class Event(device.Event):
        def __init__(self, enable_timing=False):
            assert enable_timing

        def query(self):
            return self.done

        elapsed_time = device._elapsed_milliseconds

    class Profile(torch.profiler.profile):
        def __enter__(self):
            self._on_device = []
            device.listeners.append(self._note)
            return super().__enter__()

        def __exit__(self, *exception):
            device.listeners.remove(self._note)
            return super().__exit__(*exception)

        def _note(self, name, start, end):
            kind = torch.autograd.DeviceType.CUDA
            event = torch.autograd.profiler_util.FunctionEvent(0, name, 0, start * 1e6, end * 1e6, device_type=kind)
            self._on_device.append(event)

        def events(self):
            return [*super().events(), *self._on_device]

    replaced = {
        "Event": Event,
        "synchronize": device._wait,
        "_sleep": lambda cycles: device._queue(cycles / device.CYCLES_A_SECOND, "at::cuda::spin_kernel(long)"),
        "mem_get_info": device.cuda.runtime.memGetInfo,
        "get_device_properties": lambda name: SimpleNamespace(multi_processor_count=2),
        "current_device": lambda: 0,
        "device_count": lambda: 1,
        "is_initialized": lambda: bool(used),
        "memory_reserved": lambda index: len(used),
        "empty_cache": lambda: None,
        "manual_seed_all": lambda seed: None,
        "reset_peak_memory_stats": lambda: None,
        "memory_allocated": lambda: 0,
        "max_memory_allocated": lambda: 0,
    }
    for name, value in replaced.items():
        assert hasattr(torch.cuda, name), name
        setattr(torch.cuda, name, value)
    torch.profiler.profile, torch.version.cuda = Profile, "13.0"
    if device.IS_ROCM:
        torch.version.cuda, torch.version.hip, torch.cuda.is_available = None, "6.4", lambda: True
    OnSimulatedDevice().__enter__()
