"""Reads and writes results: asv's own file for each revision, and our notes beside it."""

import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from asv.results import Results, get_filename
from asv.runner import BenchmarkResult, _combine_profile_data
from asv.util import is_nan

from .cases import Case, case_names
from .files import read_versioned, write_versioned
from .formats import Notes
from .measure.solo import Measurement

NOTES_FORMAT = 1
# Not .json, which asv would try to read as results.
NOTES_SUFFIX = ".opwatch"
UNBUILT = "unbuilt"


def record_path(results_dir: Path, machine_name: str, environment_name: str, kind: str) -> Path:
    """A file of ours about a whole history, on one machine and in one environment."""
    name = Path(get_filename(machine_name, kind, environment_name))
    return (results_dir / name).with_suffix(NOTES_SUFFIX)


class Sheet:
    """The results of one revision, on one machine, in one environment."""

    def __init__(self, results: Results, results_dir: Path | None) -> None:
        """With no folder, nothing is read or saved."""
        self.results = results
        self._results_dir = results_dir
        notes = read_versioned(self._notes_path, NOTES_FORMAT, Notes) if results_dir else {}
        self._reasons: dict[str, dict[str, str]] = notes.get("cases", {})
        self._context: dict[str, Any] = notes.get("context", {})
        self._profiles: dict[str, list[bytes]] = {}

    @classmethod
    def open(cls, results_dir: Path, host: Any, environment: Any, commit: str, date: int) -> "Sheet":
        params = {**vars(host), "python": environment.python, **environment.requirements}
        results = Results(
            params,
            environment.requirements,
            commit,
            date,
            environment.python,
            environment.name,
            environment.env_vars,
        )
        results.load_data(str(results_dir))
        return cls(results, results_dir)

    @classmethod
    def like(cls, other: "Sheet", results_dir: Path) -> "Sheet":
        """The sheet of the same revision, machine and environment in another folder."""
        return cls(_stored_like(other.results, results_dir), results_dir)

    @property
    def _notes_path(self) -> Path:
        assert self._results_dir is not None
        results = self.results
        name = get_filename(results.params["machine"], results.commit_hash, results.env_name)
        return (self._results_dir / name).with_suffix(NOTES_SUFFIX)

    def value(self, case: Case) -> Any:
        """The stored measurement of today's version of this case, if there is one."""
        value = self._stored(case.benchmark).get(case.name)
        return None if is_nan(value) else value

    def note(self, case: Case) -> dict[str, str] | None:
        note = self._reasons.get(case.name)
        stored = case.name in self._stored(case.benchmark)
        return note if note and stored and note["version"] == case.benchmark["version"] else None

    def status(self, case: Case) -> str | None:
        """`measured`, the reason that it has no value, or None if it was never tried."""
        if self.value(case) is not None:
            return "measured"
        note = self.note(case)
        return note["status"] if note else None

    def _stored(self, benchmark: Mapping[str, Any]) -> dict[str, Any]:
        name = benchmark["name"]
        if self.results.benchmark_version.get(name) != benchmark["version"]:
            return {}
        params = self.results.get_result_params(name)
        return dict(zip(case_names(name, params), self.results.get_result_value(name, params), strict=True))

    def record(self, measurement: Measurement, record_samples: bool = False, append_samples: bool = False) -> None:
        case, ended = measurement.case, measurement.ended
        benchmark, name = case.benchmark, case.benchmark["name"]
        failed = ended is not None and ended.status != "skipped"
        errcode = 1 if failed else self.results.errcode.get(name, 0)
        if ended and ended.status in ("skipped", UNBUILT) and self.value(case) is not None:
            # A missing GPU or a failed download says nothing against a number measured before.
            self.results.errcode[name] = errcode
            return
        names = case_names(name, benchmark["params"])
        values: list[Any] = [math.nan] * len(names)
        samples: list[Any] = [None] * len(names)
        numbers: list[Any] = [None] * len(names)
        self._reasons.pop(case.name, None)
        if ended:
            values[case.index] = None if failed else math.nan
            self._reasons[case.name] = {
                "status": ended.status,
                "reason": ended.reason,
                "version": benchmark["version"],
            }
        elif measurement.samples:
            values[case.index] = True  # asv replaces it with the median.
            samples[case.index], numbers[case.index] = measurement.samples, measurement.number
        else:
            values[case.index] = measurement.value
        if measurement.profile:
            self._profiles.setdefault(name, []).append(measurement.profile)
        # asv would fill in cases that are new since the last run as failed.
        stored = self._stored(benchmark)
        written = [index for index, other in enumerate(names) if index == case.index or other not in stored]
        spent = (self.results.duration.get(name) or 0) * (name in self.results.errcode)
        self.results.add_result(
            benchmark,
            BenchmarkResult(values, samples, numbers, errcode, "", _combine_profile_data(self._profiles.get(name, []))),
            duration=spent + measurement.seconds_spent,
            record_samples=record_samples,
            append_samples=append_samples,
            selected_idx=written,
        )

    def take(self, other: "Sheet", owned: Collection[str]) -> None:
        """Copy its results for these cases, and for any others that have none here."""
        for name in other.results.get_all_result_keys():
            for case in _take_benchmark(self.results, other.results, name, owned):
                self._reasons.pop(case, None)
                self._reasons |= {case: other._reasons[case]} if case in other._reasons else {}
        # A skip and a case that was never tried look the same in asv's file.
        self._reasons = {
            case: note for case, note in other._reasons.items() if note["status"] == "skipped"
        } | self._reasons
        self._context = self._context or other._context

    def describe_run(self, context: Mapping[str, Any]) -> None:
        self._context = dict(context)

    def save(self) -> None:
        if self._results_dir is not None:
            # asv keeps only the versions asked for. Its graphs don't read this field, so no series splits.
            self.results._requirements = self._context.get("packages", self.results._requirements)
            # Notes first: a note without its result is ignored, but a skip without its note is run again.
            write_versioned(self._notes_path, NOTES_FORMAT, {"context": self._context, "cases": self._reasons})
            self.results.save(str(self._results_dir))


def save_benchmark(results: Results, name: str, results_dir: Path) -> None:
    """Only this one, because the others may have rounds to go."""
    stored = _stored_like(results, results_dir)
    _take_benchmark(stored, results, name, case_names(name, results.get_result_params(name)))
    stored.save(str(results_dir))


def _stored_like(its: Results, results_dir: Path) -> Results:
    results = Results(its.params, its._requirements, its.commit_hash, its.date, its._python, its.env_name, its.env_vars)
    results.load_data(str(results_dir))
    return results


def _take_benchmark(ours: Results, theirs: Results, name: str, owned: Collection[str]) -> list[str]:
    """Returns the cases that were copied. Where the two disagree on the benchmark itself, its owner is right."""
    names = case_names(name, theirs.get_result_params(name))
    is_owned = any(case in owned for case in names)
    alike = name in ours.benchmark_version and ours.benchmark_version[name] == theirs.benchmark_version[name]
    if name in ours.benchmark_version and not alike and not is_owned:
        return []
    params = (ours if alike and not is_owned else theirs).get_result_params(name)

    def cells(results: Results) -> dict[str, tuple[Any, ...]]:
        own = results.get_result_params(name)
        getters = (results.get_result_value, results.get_result_stats, results.get_result_samples)
        return dict(zip(case_names(name, own), zip(*(get(name, own) for get in getters), strict=True), strict=True))

    empty = (math.nan, None, None)
    kept = cells(ours) if alike else {}
    taken = {
        case: cell
        for case, cell in cells(theirs).items()
        if not is_nan(cell[0]) and (case in owned or is_nan(kept.get(case, empty)[0]))
    }
    rows = [taken.get(case) or kept.get(case, empty) for case in case_names(name, params)]
    ours._results[name], ours._stats[name], ours._samples[name] = map(list, zip(*rows, strict=True))
    ours._benchmark_params[name] = params
    for field in ("_benchmark_version", "_started_at", "_duration", "_profiles") if taken or not alike else ():
        getattr(ours, field)[name] = getattr(theirs, field).get(name)
    return list(taken)
