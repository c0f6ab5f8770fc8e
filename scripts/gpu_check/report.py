"""Keeps the newest result of each part, and writes them all as one page."""

import os
from collections.abc import Iterable
from datetime import datetime
from importlib.metadata import distributions
from pathlib import Path

from opwatch.report.comparison.markdown import code_span
from opwatch.system.files import write_atomically
from opwatch.system.nvml import gpus

from .result import PartResult, table

_PACKAGES_NAMED = ("torch", "cupy", "numpy")


class Report:
    """Its files are whole and up to date after every call, since the run may be cut off at any moment."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self.folder, self.path = folder, folder / "report.md"
        self._files = {name: folder / "parts" / f"{name}.json" for name in names}
        (folder / "parts").mkdir(parents=True, exist_ok=True)

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._files[name].unlink(missing_ok=True)
        self._write()

    def add(self, name: str, result: PartResult) -> None:
        write_atomically(self._files[name], result.model_copy(update={"setting": _setting()}).model_dump_json())
        self._write()

    def _write(self) -> None:
        kept = {name: file for name, file in self._files.items() if file.exists()}
        results = {name: PartResult.model_validate_json(file.read_bytes()) for name, file in kept.items()}
        rows = [
            [name, verdict(one), f"{one.seconds:.0f} s", one.summary]
            if (one := results.get(name))
            else [name, "not run", "", ""]
            for name in self._files
        ]
        sections = [f"## {name}\n\n{code_span(one.setting)}\n\n{one.details}".strip() for name, one in results.items()]
        parts = ["# GPU check", table(["part", "verdict", "took", "found"], rows), *sections]
        write_atomically(self.path, "\n\n".join(parts) + "\n")


def verdict(result: PartResult) -> str:
    return "holds" if result.holds else "FAILS"


def _setting() -> str:
    packages = {f"{one.name} {one.version}" for one in distributions() if one.name.startswith(_PACKAGES_NAMED)}
    variables = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("OPWATCH_")]
    return ", ".join([f"{datetime.now():%Y-%m-%d %H:%M}", *map(str, gpus()), *sorted(packages), *variables])
