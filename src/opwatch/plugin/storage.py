"""Makes asv's own reading and writing of results safe."""

import json
from pathlib import Path
from typing import Any

from asv import util
from asv.results import Results

from ..console import say
from ..errors import OpwatchError
from ..files import Damaged, write_atomically
from ..recovery import load_results

_asv_load_data = Results.load_data


class _SetAside(OpwatchError):
    """asv's loops over results print such an error and go on."""


def install() -> None:
    util.write_json = _write_json
    Results.load = staticmethod(_load)
    Results.load_data = _load_data


def _write_json(path: str, data: Any, api_version: int | None = None, compact: bool = False) -> None:
    """asv's writes in place, so a kill leaves an empty file that blocks its commit for good."""
    if api_version is not None:
        data = {**data, "version": api_version}
    text = json.dumps(data) if compact else json.dumps(data, indent=4, sort_keys=True)
    # Only stored formats have a version. The site's files can be made again.
    write_atomically(Path(path), text, durable=api_version is not None)


def _load(path: str, machine_name: str | None = None) -> Results:
    try:
        results = load_results(Path(path))
    except Damaged as damage:
        raise _SetAside(damage.set_aside()) from damage
    if machine_name not in (None, results.params["machine"]):
        raise OpwatchError(f"Leaving out {path}: it is not from the machine '{machine_name}'.")
    return results


def _load_data(results: Results, result_dir: str) -> None:
    try:
        _asv_load_data(results, result_dir)
    except _SetAside as news:
        say(str(news))
