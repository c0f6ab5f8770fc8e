"""Series that ended when their benchmark was edited or removed, or their case or the build settings changed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..asv_compat.safe_files import public_entry
from ..contract.facts import CaseFacts, Device
from ..model.base import Record
from ..model.case import Case
from ..model.suite import Suite
from ..system.files import FileFormat
from .notes import SUFFIX
from .provenance import benchmark_of

FORMER_FILE = f"former-benchmarks{SUFFIX}"


class _Entries(Record):
    # As benchmarks.json had them. That file has room for only one version of each.
    benchmarks: tuple[dict[str, Any], ...]


FORMER_FORMAT = FileFormat(_Entries, version=1)


def former_entries(results_dir: Path) -> tuple[dict[str, Any], ...]:
    stored = FORMER_FORMAT.read_or_leave_out(results_dir / FORMER_FILE)
    return stored.benchmarks if stored else ()


def remember_entries(results_dir: Path, entries: Iterable[Mapping[str, Any]]) -> None:
    if not (entries := list(entries)):
        return
    stored = FORMER_FORMAT.read_or_set_aside(results_dir / FORMER_FILE)
    known = list(stored.benchmarks) if stored else []
    known += (one for one in map(public_entry, entries) if one not in known)
    FORMER_FORMAT.write(results_dir / FORMER_FILE, _Entries(benchmarks=tuple(known)))


class FormerSeries(NamedTuple):
    case: Case
    # How its revisions were built, if the build settings have changed since.
    build: str | None


class Columns:
    """Gives each series a column: first the suite's cases, and then each former series as it is met."""

    def __init__(self, suite: Suite, results_dir: Path) -> None:
        self.former: list[FormerSeries] = []
        self.current = {case.name: column for column, case in enumerate(suite.cases)}
        self._suite, self._results_dir = suite, results_dir
        self._columns: dict[tuple[str, str, str | None], int] = {
            (case.name, case.version, None): column for column, case in enumerate(suite.cases)
        }
        self._any_case = {case.benchmark.name: case for case in suite.cases}

    def of(self, name: str, version: str | None, build: str | None = None) -> int | None:
        """None if the benchmark is unknown. As in asv, a result without a version has the current one."""
        if (column := self._columns.get((name, version or "", build))) is not None:
            return column
        relative = self._any_case.get(benchmark_of(name)) or next(iter(self._former_cases[name].values()), None)
        if relative is None:
            return None
        key = name, relative.version if version is None else version, build
        if key not in self._columns:
            self._columns[key] = len(self._columns)
            self.former.append(FormerSeries(self._case(name, key[1], relative), build))
        return self._columns[key]

    @cached_property
    def former_benchmarks(self) -> set[str]:
        return {benchmark_of(name) for name, versions in self._former_cases.items() if versions}

    def _case(self, name: str, version: str, relative: Case) -> Case:
        today = self._suite.cases[self.current[name]] if name in self.current else None
        if today and today.version == version:
            return today
        if known := self._former_cases[name].get(version):
            return known
        # asv's own runs, and earlier releases, kept no description. Today's is the nearest.
        if today:
            return replace(today, benchmark=replace(today.benchmark, version=version))
        device = Device.CUDA if relative.operator and f"'{Device.CUDA}'" in name else Device.CPU
        benchmark = replace(relative.benchmark, version=version, params=())
        return replace(relative, name=name, benchmark=benchmark, facts=CaseFacts(relative.tier, device))

    @cached_property
    def _former_cases(self) -> dict[str, dict[str, Case]]:
        """By name, and then by version."""
        cases: dict[str, dict[str, Case]] = defaultdict(dict)
        for case in Suite.from_asv(self._suite.folder, former_entries(self._results_dir)).cases:
            cases[case.name][case.version] = case
        return cases
