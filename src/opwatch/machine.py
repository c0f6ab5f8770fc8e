"""Names a machine by its hardware, so that equal machines share series and different ones never do."""

import hashlib
import platform
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from asv import util
from asv.machine import Machine, MachineCollection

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
        "gpu": ", ".join(name for name, _ in gpus()) or "none",
    }


def _cpu_generation() -> str:
    """Hypervisors often give every generation one name, such as "AMD EPYC"."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(cpu family|model|CPU part)\s*: (.+)$", text, re.MULTILINE))
    return f" ({', '.join(f'{key} {value}' for key, value in fields.items())})" if fields else ""


def register(results_dir: Path, name: str | None = None) -> Machine:
    found = hardware()
    name = name or _name_for(found)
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
    try:
        description = MachineCollection.load(name or Machine.get_unique_machine_name())
    except util.UserError:
        description = Machine.get_defaults() | ({"machine": name} if name else {})
        MachineCollection.save(description["machine"], description)
    machine = Machine()
    vars(machine).update(description)
    return machine


def _name_for(found: dict[str, str]) -> str:
    model = re.sub(r"\(.*?\)|@.*|\b(cpu|processor)\b", "", found["cpu"].lower())
    words = re.findall(r"[a-z0-9]+", model)[:5] or [found["arch"]]
    digest = hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest()[:6]
    return "-".join([*words, f"{found['num_cpu']}cpu", digest])
