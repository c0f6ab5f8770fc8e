"""Opens asv's stored files, and tells a damaged one from one of another format version."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asv import util
from asv.machine import Machine
from asv.results import Results

from .console import say
from .files import Damaged, read_json, require_shape, require_size
from .formats import BenchmarkEntry, MachineFile

MACHINE_FILE, BENCHMARKS_FILE = "machine.json", "benchmarks.json"
_MACHINE_KEYS = ("machine", "os", "arch", "cpu", "num_cpu", "ram", "gpu")
# Taken before the plugin replaces it.
_asv_load = Results.load


def result_files(machine_folder: Path) -> Iterator[Path]:
    return (path for path in sorted(machine_folder.glob("*.json")) if path.name != MACHINE_FILE)


def load_results(path: Path) -> Results:
    require_size(path)
    try:
        results = _asv_load(str(path))
        _require_whole(results)
    except (util.UserError, ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
        data = read_json(path)
        version = data.get("version") if isinstance(data, dict) else None
        if isinstance(version, int) and version != Results.api_version:
            raise
        raise Damaged(path, str(error).rpartition(": ")[2]) from error
    return results


def _require_whole(results: Results) -> None:
    kinds = ((results.commit_hash, str), (results.env_name, str), (results._requirements, dict))
    if not all(isinstance(value, kind) for value, kind in kinds):
        raise ValueError("a field has the wrong type")
    for name, values in results._results.items():
        cases = math.prod(map(len, results._benchmark_params[name] or []))
        if any(column is not None and len(column) != cases for column in (values, results._stats[name])):
            raise ValueError(f"{name} lacks one value for each case")


def load_machine(path: Path) -> dict[str, Any]:
    data = read_json(path)
    require_shape(path, data, MachineFile)
    return dict(data)


def load_benchmarks(path: Path) -> dict[str, Any]:
    data = read_json(path)
    if not isinstance(data, dict) or "version" not in data:
        raise Damaged(path, "it has no version")
    for name in data.keys() - {"version"}:
        require_shape(path, data[name], BenchmarkEntry)
    return data


def set_aside_benchmarks(results_dir: Path) -> None:
    """If the list is damaged. It would otherwise be overwritten."""
    try:
        with contextlib.suppress(FileNotFoundError):
            load_benchmarks(results_dir / BENCHMARKS_FILE)
    except Damaged as damage:
        say(damage.set_aside())


def recover(results_dir: Path) -> None:
    """Mend the files that all results depend on. Any other is set aside when it is read."""
    set_aside_benchmarks(results_dir)
    for path in results_dir.glob(f"*/{MACHINE_FILE}"):
        try:
            load_machine(path)
        except Damaged as damage:
            description = _machine_of_results(path.parent)
            say(damage.set_aside())
            if description:
                util.write_json(str(path), description, Machine.api_version)


def _machine_of_results(folder: Path) -> dict[str, str]:
    """Each result file repeats its machine's description."""
    for path in result_files(folder):
        with contextlib.suppress(util.UserError):
            return {key: value for key, value in load_results(path).params.items() if key in _MACHINE_KEYS}
    return {}
