"""Continues the series that release 0.1.0 stored for a user's operator whose version now covers more of its code."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...model.case import Benchmark
from ...model.suite import Suite
from ...system.files import Damaged, read_json, write_atomically
from ..machines import machine_folders
from ..notes import SUFFIX


def with_former_version(stored: Suite, new: Suite) -> dict[str, Benchmark]:
    """By name, the benchmarks of `new` that 0.1.0 listed under another version, though their code is the same."""
    # Only that release recorded no check version.
    released = {one.name: one.version for one in stored.benchmarks if not one.facts.check_version}
    changed = (one for one in new.benchmarks if one.facts.former_version not in ("", one.version))
    return {one.name: one for one in changed if one.facts.former_version == released.get(one.name)}


def update_versions(results_dir: Path, benchmarks: Mapping[str, Benchmark]) -> None:
    """It changes nothing else in a file, and can be repeated after an interruption."""
    for folder in machine_folders(results_dir) if benchmarks else ():
        for path in [*folder.glob("*.json"), *folder.glob(f"*{SUFFIX}")]:
            with contextlib.suppress(Damaged):
                data = read_json(path)
                if (updated := _updated(data, benchmarks, None)) != data:
                    write_atomically(path, json.dumps(updated))


def _updated(data: Any, benchmarks: Mapping[str, Benchmark], owner: Benchmark | None) -> Any:
    """In every stored format, a version lies beside or below the name of its benchmark or case."""

    def named(name: object) -> Benchmark | None:
        return benchmarks.get(str(name).partition("(")[0])

    if isinstance(data, dict):
        owner = named(data.get("name")) or owner
        return {key: _updated(value, benchmarks, named(key) or owner) for key, value in data.items()}
    if isinstance(data, list):
        return [_updated(item, benchmarks, owner) for item in data]
    return owner.version if owner and data == owner.facts.former_version else data
