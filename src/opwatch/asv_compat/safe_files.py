"""Patches asv so that it writes files atomically and without secrets, and never overwrites a damaged result file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asv import util
from asv.results import Results

from ..system.console import say
from ..system.credentials import hide
from ..system.errors import OpwatchError
from ..system.files import Damaged, json_in_lines, write_atomically
from .results import load_results

_stock_load_data = Results.load_data


class _LeftOut(OpwatchError):
    """asv's loops over result files print an error of this kind, and go on to the next file."""

    def __init__(self, damage: Damaged) -> None:
        super().__init__(damage.left_out())
        self.damage = damage


def install() -> None:
    util.write_json = _write_json
    Results.load = staticmethod(_load)
    Results.load_data = _load_data


def _write_json(path: str, data: Any, api_version: int | None = None, compact: bool = False) -> None:
    """asv's own version writes in place, so a kill can leave an empty file that stops every later run."""
    if is_benchmark_list := Path(path).name == "benchmarks.json":
        data = _without_secrets_in_code(data)
    elif Path(path).name == "index.json" and "benchmarks" in data:
        data = {**data, "benchmarks": _without_secrets_in_code(data["benchmarks"])}
    if api_version is not None:
        data = {**data, "version": api_version}
    if compact:
        text = json.dumps(data, separators=(",", ":"))
    elif is_benchmark_list and any(isinstance(one, dict) and "opwatch" in one for one in data.values()):
        # asv's own layout takes megabytes for the catalogue.
        text = json_in_lines(json.loads(json.dumps(data, sort_keys=True)), levels=1)
    else:
        text = json.dumps(data, indent=4, sort_keys=True)
    # Files without a version belong to the site, which can be published again.
    write_atomically(Path(path), text, durable=api_version is not None)


def _without_secrets_in_code(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {name: public_entry(one) if isinstance(one, dict) else one for name, one in entries.items()}


def public_entry(entry: Mapping[str, Any]) -> dict[str, Any]:
    """asv keeps each benchmark's code only to show it on the site, which may be more public than the repository."""
    return {**entry, "code": hide(entry["code"])} if isinstance(entry.get("code"), str) else dict(entry)


def _load(path: str, machine_name: str | None = None) -> Results:
    try:
        results = load_results(Path(path))
    except Damaged as damage:
        raise _LeftOut(damage) from damage
    if machine_name not in (None, results.params["machine"]):
        raise OpwatchError(f"Leaving out {path}: it is not from the machine '{machine_name}'.")
    return results


def _load_data(self: Results, result_dir: str) -> None:
    try:
        _stock_load_data(self, result_dir)
    except _LeftOut as error:
        say(error.damage.set_aside())
