"""Decides which machine's name results are stored under, and reads and writes machine.json."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from asv import machine as asv_machine
from asv import util

from ..asv_compat.results import require_asv_version
from ..model.base import Record
from ..model.measurement import Machine
from ..system.console import say
from ..system.errors import OpwatchError
from ..system.files import Damaged, parse, read_json
from ..system.hardware import Hardware

BENCHMARKS_FILE, MACHINE_FILE = "benchmarks.json", "machine.json"


class _MachineFile(Record):
    version: int
    machine: str


def machine_folders(results_dir: Path) -> list[Path]:
    return sorted(path.parent for path in results_dir.glob(f"*/{MACHINE_FILE}"))


def result_files(machine_folder: Path) -> Iterator[Path]:
    return (path for path in sorted(machine_folder.glob("*.json")) if path.name != MACHINE_FILE)


def load_machine(machine_folder: Path) -> Machine:
    """Raises Damaged."""
    path = machine_folder / MACHINE_FILE
    data = read_json(path)
    require_asv_version(path, data, asv_machine.Machine.api_version)
    name = parse(_MachineFile, data, path).machine
    return Machine(name, {key: value for key, value in data.items() if key != "version"})


def save_machine(machine: Machine, results_dir: Path) -> None:
    as_asv_machine(machine).save(str(results_dir))


def as_asv_machine(machine: Machine) -> Any:
    converted = asv_machine.Machine()
    vars(converted).update(machine.description)
    return converted


def machine_for_hardware(hardware: Hardware, results_dir: Path, name: str | None = None) -> Machine:
    """For the operator suite, where a machine is named after its hardware unless the user names it."""
    name = name or hardware.name
    if (results_dir / name / MACHINE_FILE).exists():
        stored = load_machine(results_dir / name).description
        if others := [
            f"{key} {stored.get(key)}" for key, value in asdict(hardware).items() if stored.get(key) != value
        ]:
            raise OpwatchError(
                f"The results of '{name}' come from other hardware ({', '.join(others)}). "
                "Choose another --machine name, or leave it out."
            )
    return Machine(name, {**asdict(hardware), "machine": name})


def require_usual_name(hardware: Hardware, results_dir: Path, driver_trouble: str) -> None:
    """A driver that fails takes the GPU out of the machine's name, which would split its series."""
    if (results_dir / hardware.name / MACHINE_FILE).exists():
        return
    cause = f"NVIDIA's driver lists no GPU ({driver_trouble})"
    for folder in machine_folders(results_dir):
        with suppress(Damaged):
            if folder.name == replace(hardware, gpu=load_machine(folder).description.get("gpu", "")).name:
                raise OpwatchError(
                    f"{cause}, so this run would not join the results of '{folder.name}'. See what nvidia-smi and "
                    f"dmesg report, or start series without a GPU with `--machine {hardware.name}`."
                )
    say(f"{cause}, so results go under '{hardware.name}'. With a GPU, the machine will have another name.")


def machine_known_to_asv(name: str | None) -> Machine:
    """For a project with its own benchmarks: the machine that `asv run` would use. A new one gets asv's defaults."""
    defaults = asv_machine.Machine.get_defaults()
    try:
        description = asv_machine.MachineCollection.load(name or defaults["machine"])
    except util.UserError:
        description = defaults | ({"machine": name} if name else {})
        asv_machine.MachineCollection.save(description["machine"], description)
    # If asv knows only one machine it uses that on any host, as happens when machines share a home folder.
    if not name and description["machine"] != defaults["machine"] and description.get("cpu") != defaults["cpu"]:
        say(
            f"Results go under '{description['machine']}', whose CPU is {description.get('cpu')}, but this one is "
            f"{defaults['cpu']}. If that is another machine, run `asv machine --machine {defaults['machine']}`."
        )
    return Machine(description["machine"], description)
