"""asv's benchmarks.json, which says what the stored values are values of."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks

from ..model.base import Record
from ..model.suite import Suite
from ..system.files import Damaged, parse, read_json

BENCHMARKS_FILE = "benchmarks.json"


class _Entry(Record):
    name: str
    params: list[list[str]]


def read_entries(results_dir: Path) -> dict[str, Any]:
    """asv's descriptions, by benchmark name. Raises Damaged."""
    path = results_dir / BENCHMARKS_FILE
    data = read_json(path)
    if not isinstance(data, dict) or "version" not in data:
        raise Damaged(path, "it has no version")
    entries = {name: entry for name, entry in data.items() if name != "version"}
    for entry in entries.values():
        parse(_Entry, entry, path)
    return entries


def write_entries(results_dir: Path, entries: Mapping[str, Any]) -> None:
    util.write_json(str(results_dir / BENCHMARKS_FILE), dict(entries), Benchmarks.api_version)


def load_suite(results_dir: Path) -> Suite:
    entries = util.load_json(str(results_dir / BENCHMARKS_FILE), Benchmarks.api_version)
    return Suite.from_asv(results_dir, entries.values())


def save_suite(results_dir: Path, suite: Suite) -> None:
    write_entries(results_dir, {benchmark.name: benchmark.asv_entry for benchmark in suite.benchmarks})
