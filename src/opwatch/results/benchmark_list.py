"""asv's benchmarks.json, which says what the stored values are values of."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks

from ..asv_compat.results import load_results, require_asv_version
from ..model.base import Record
from ..model.case import Benchmark
from ..model.suite import Suite, require_no_secret_parameters
from ..system.console import say
from ..system.files import Damaged, parse, read_json
from .endings import benchmark_endings, cases_with_results, changed_benchmarks
from .former_series import former_entries, remember_entries
from .machines import BENCHMARKS_FILE, machine_folders, result_files
from .migrations.former_versions import update_versions, with_former_version
from .notes import SUFFIX
from .revision import RevisionResults

# Marks the entry of a benchmark that is no longer declared, and is listed only because it has results.
_ENDED = "opwatch_ended"
# It differs from today's format only in that a benchmark has no version.
_FORMAT_WITHOUT_VERSIONS = 1
_NO_PARAMS: dict[str, list[str]] = {"params": [], "param_names": []}


class _Entry(Record):
    name: str
    # The first versions of asv had no parameters.
    params: list[list[str]] | None = None


def read_entries(results_dir: Path) -> dict[str, Any]:
    """asv's descriptions, by benchmark name. Raises Damaged."""
    path = results_dir / BENCHMARKS_FILE
    data = read_json(path)
    if not isinstance(data, dict) or "version" not in data:
        raise Damaged(path, "it has no version")
    if data["version"] != _FORMAT_WITHOUT_VERSIONS:
        require_asv_version(path, data, Benchmarks.api_version)
    entries = {name: entry for name, entry in data.items() if name != "version"}
    for entry in entries.values():
        parse(_Entry, entry, path)
    return {name: entry if entry.get("params") else entry | _NO_PARAMS for name, entry in entries.items()}


def write_entries(results_dir: Path, entries: Mapping[str, Any]) -> None:
    util.write_json(str(results_dir / BENCHMARKS_FILE), dict(entries), Benchmarks.api_version)


def load_suite(results_dir: Path) -> Suite:
    """Raises Damaged. It is empty if there is no list."""
    exists = (results_dir / BENCHMARKS_FILE).exists()
    return Suite.from_asv(results_dir, read_entries(results_dir).values() if exists else ())


def save_suite(results_dir: Path, suite: Suite) -> None:
    """A benchmark that has results never leaves the list. Says which series end."""
    require_no_secret_parameters(one.asv_entry for one in suite.benchmarks)
    old = load_suite(results_dir)
    suite = _with_variants_of(old, suite)
    if continued := with_former_version(old, suite):
        update_versions(results_dir, continued)
        updated = ({**one.asv_entry, "version": continued.get(one.name, one).version} for one in old.benchmarks)
        old = Suite.from_asv(results_dir, updated)
    stored = _end_series(results_dir, old, suite)
    entries = {one.name: one.asv_entry for one in suite.benchmarks}
    for one in old.benchmarks:
        if has_ended(one) or any(file.holds(one.module) for file in suite.broken):
            entries.setdefault(one.name, one.asv_entry)
        elif one.name in stored:
            entries.setdefault(one.name, {**one.asv_entry, _ENDED: True})
    write_entries(results_dir, entries)


def save_asvs_list(results_dir: Path, entries: Mapping[str, Any]) -> None:
    """For asv's own run, which lists only today's benchmarks. Series that it ends stay, and those it resumes go on."""
    require_no_secret_parameters(entries.values())
    old, suite = load_suite(results_dir), Suite.from_asv(results_dir, entries.values())
    _end_series(results_dir, old, suite)
    remember_entries(results_dir, [one.asv_entry for one in old.benchmarks if has_ended(one)])
    former = {(one["name"], one.get("version")) for one in former_entries(results_dir)}
    listed = {(case.name, case.version) for case in old.cases}
    resumed = [
        case
        for case in suite.cases
        if (case.benchmark.name, case.version) in former and (case.name, case.version) not in listed
    ]
    for path in (path for folder in machine_folders(results_dir) for path in result_files(folder) if resumed):
        if path.with_suffix(SUFFIX).exists():
            RevisionResults(load_results(path), results_dir, cases=resumed).save()
    write_entries(results_dir, entries)


def _end_series(results_dir: Path, old: Suite, new: Suite) -> dict[str, set[str]]:
    """Returns the cases that have results, by the name of each benchmark that loses a series."""
    changed = [one for one in changed_benchmarks(old, new) if not has_ended(one)]
    stored = cases_with_results(results_dir, changed)
    for message in benchmark_endings(old, new, stored):
        say(message)
    remember_entries(results_dir, [one.asv_entry for one in changed if one.name in stored])
    return stored


def _with_variants_of(old: Suite, suite: Suite) -> Suite:
    """A run that has not asked for variants must not end their series."""
    if any(one.facts.is_generated for one in suite.benchmarks):
        return suite
    owners = {one.name.rpartition(".")[0] for one in suite.benchmarks}
    kept = [one for one in old.benchmarks if one.facts.is_generated and one.name.rpartition(".")[0] in owners]
    return Suite.from_asv(suite.folder, (one.asv_entry for one in [*suite.benchmarks, *kept]), suite.broken)


def has_ended(benchmark: Benchmark) -> bool:
    return bool(benchmark.asv_entry.get(_ENDED))


def check_versions(suite: Suite) -> dict[str, str]:
    return {one.name: one.facts.check_version for one in suite.benchmarks}
