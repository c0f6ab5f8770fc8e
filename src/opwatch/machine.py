"""Names a machine by its hardware, so that equal machines share series and different ones never do."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from asv import util
from asv.machine import Machine, MachineCollection

from .console import say
from .errors import OpwatchError


@cache
def gpus() -> list[tuple[str, str]]:
    """The name and driver version of each NVIDIA GPU."""
    if shutil.which("nvidia-smi") is None:
        return []
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    rows = [line.rpartition(", ") for line in answer.stdout.splitlines()]
    return [(name, driver) for name, _, driver in rows] if answer.returncode == 0 else []


def hardware() -> dict[str, str]:
    """Leaves out the host name, the kernel version and the last bytes of memory: CI runners vary in those."""
    found = Machine.get_defaults()
    return {
        "os": platform.system(),
        "arch": found["arch"],
        "cpu": found["cpu"] + _cpu_generation(),
        "num_cpu": found["num_cpu"],
        "ram": f"{round(int(found['ram'] or 0) / 2**30)}GB",
        "gpu": _gpu_models(),
    }


def _gpu_models() -> str:
    """Among GPUs of different models, which one is measured depends on what CUDA is shown."""
    names = [name for name, _ in gpus()]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") if len(set(names)) > 1 else None
    return (", ".join(names) or "none") + (f" (visible: {visible})" if visible else "")


def run_context(packages: Mapping[str, str]) -> dict[str, Any]:
    """What a result records beyond its hardware. A change in it does not end a series."""
    return {
        "packages": dict(packages),
        "platform": platform.platform(),
        "gpu_driver": next((driver for _, driver in gpus()), None),
    }


def _cpu_generation() -> str:
    """Hypervisors often give every generation one name, such as "AMD EPYC"."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(cpu family|model|CPU part)\s*: (.+)$", text, re.MULTILINE))
    return f" ({', '.join(f'{key} {value}' for key, value in fields.items())})" if fields else ""


def register(results_dir: Path, name: str | None = None, found: dict[str, str] | None = None) -> Machine:
    """This machine, or the one that `found` describes."""
    found = found or hardware()
    name = name or name_for(found)
    path = results_dir / name / "machine.json"
    if path.exists():
        stored = util.load_json(str(path), Machine.api_version)
        if changed := [f"{key} {stored.get(key)}" for key in found if stored.get(key) != found[key]]:
            raise OpwatchError(
                f"The results of '{name}' come from other hardware ({', '.join(changed)}). "
                "Choose another --machine name, or leave it out."
            )
    machine = Machine()
    vars(machine).update(found, machine=name)
    return machine


def asvs_own(name: str | None) -> Machine:
    """Another project's results go under the name that `asv run` gives them. With none yet, it takes the defaults."""
    defaults = Machine.get_defaults()
    try:
        description = MachineCollection.load(name or defaults["machine"])
    except util.UserError:
        description = defaults | ({"machine": name} if name else {})
        MachineCollection.save(description["machine"], description)
    # asv takes a lone entry whatever host it describes, as in a home folder that machines share.
    if not name and description["machine"] != defaults["machine"] and description.get("cpu") != defaults["cpu"]:
        say(
            f"Results go under '{description['machine']}', whose CPU is {description.get('cpu')}, but this one is "
            f"{defaults['cpu']}. If that is another machine, run `asv machine --machine {defaults['machine']}`."
        )
    machine = Machine()
    vars(machine).update(description)
    return machine


def name_for(found: dict[str, str]) -> str:
    model = re.sub(r"\(.*?\)|@.*|\b(cpu|processor)\b", "", found["cpu"].lower())
    words = re.findall(r"[a-z0-9]+", model)[:5] or [found["arch"]]
    digest = hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest()[:6]
    return "-".join([*words, f"{found['num_cpu']}cpu", digest])
