"""Describes this machine's hardware. Machines with equal hardware get the same name, and so share series."""

import contextlib
import hashlib
import os
import platform
import random
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import psutil
from asv.machine import Machine

from .nvml import gpus

# Lanes share the last cache and the memory bus, so more of them would add noise.
_MAX_LANES = 4
# A lane has two parents and two children, each with a framework in it.
_LANE_BYTES = 3 << 30
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Hardware:
    """Leaves out the host name, the kernel version and the exact memory size, which vary between equal CI runners."""

    os: str
    arch: str
    cpu: str
    num_cpu: str
    ram: str
    gpu: str

    @classmethod
    def detect(cls) -> "Hardware":
        found = Machine.get_defaults()
        return cls(
            os=platform.system(),
            arch=found["arch"],
            cpu=found["cpu"] + _cpu_generation(),
            num_cpu=found["num_cpu"],
            ram=f"{round(int(found['ram'] or 0) / 2**30)}GB",
            gpu=_gpu_models(),
        )

    @property
    def name(self) -> str:
        model = re.sub(r"\(.*?\)|@.*|\b(cpu|processor)\b", "", self.cpu.lower())
        words = re.findall(r"[a-z0-9]+", model)[:5] or [self.arch]
        digest = hashlib.sha256(repr(sorted(asdict(self).items())).encode()).hexdigest()[:6]
        return "-".join([*words, f"{self.num_cpu}cpu", digest])


@cache
def cuda_toolkit() -> str | None:
    """The version of the machine's own toolkit. It is looked for in the order that CuPy uses."""
    folder = os.environ.get("CUDA_PATH")
    nvcc = shutil.which("nvcc", path=f"{folder}/bin") if folder else None
    if not (nvcc := nvcc or shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")):
        return None
    found = re.search(r"\bV(\d[\d.]+)", subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout)
    return found[1] if found else None


def usable_cpus() -> list[int]:
    """The CPUs that a process may be pinned to."""
    return sorted(os.sched_getaffinity(0))


@contextlib.contextmanager
def running_on(cpu: int | None) -> Iterator[None]:
    """Pins only the calling thread, and the processes that it starts. It does nothing for a CPU that is gone."""
    allowed = usable_cpus()
    if cpu is None or cpu not in allowed:
        yield
        return
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def cpus_for_lanes() -> list[int]:
    """CPUs that can time different cases at once. No two are threads of one core, since those slow each other down."""
    cpus = usable_cpus()
    by_core = {}
    # Shuffled, so that several runs on one machine do not all take the first ones.
    for cpu in random.sample(cpus, len(cpus)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        by_core[siblings.read_text() if siblings.exists() else str(cpu)] = cpu
    return list(by_core.values())[: min(_MAX_LANES, free_bytes() // _LANE_BYTES)]


def free_bytes() -> int:
    """Within a container's limit, if there is one."""
    limits = [path.read_text().strip() for path in map(Path, _CGROUP_LIMITS) if path.exists()]
    return min([int(psutil.virtual_memory().available), *(int(limit) for limit in limits if limit.isdigit())])


def limit_cores(count: int) -> None:
    """Keep this process, and all that it starts, on that many CPUs."""
    cpus = usable_cpus()
    # Chosen at random, so that several runs on one machine do not all take the first ones.
    os.sched_setaffinity(0, random.sample(cpus, min(count, len(cpus))))


def _gpu_models() -> str:
    names = [gpu.name for gpu in gpus()]
    # With GPUs of different models, this variable decides which model is measured.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") if len(set(names)) > 1 else None
    return (", ".join(names) or "none") + (f" (visible: {visible})" if visible else "")


def _cpu_generation() -> str:
    """The CPU's family and model numbers. Hypervisors often give every generation one name, such as "AMD EPYC"."""
    text = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(cpu family|model|CPU part)\s*: (.+)$", text, re.MULTILINE))
    return f" ({', '.join(f'{key} {value}' for key, value in fields.items())})" if fields else ""
