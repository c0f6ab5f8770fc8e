"""asv's `Results`, the contents of one result file, read and changed one case at a time."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from asv import runner, util
from asv.benchmarks import Benchmarks
from asv.results import Results

from ..model.case import Benchmark, Case, case_names
from ..model.measurement import Measurement
from ..system.errors import OpwatchError
from ..system.files import Damaged, read_json, require_size

# Saved before `safe_files.install` replaces it.
_stock_load = Results.load
# The fields of Results that hold one value for a whole benchmark.
_BENCHMARK_FIELDS = ("_benchmark_version", "_started_at", "_duration", "_profiles")


class Cell(NamedTuple):
    """What a result file holds for one case."""

    value: Any
    stats: dict[str, Any] | None
    samples: list[Any] | None


_EMPTY = Cell(math.nan, None, None)


def require_asv_version(path: Path, data: Any, expected: int) -> None:
    """Refuse one of asv's files if it has another format. A missing version is left for the caller to call damage."""
    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > expected:
        raise OpwatchError(
            f"{path} has format version {version}, from a newer asv; this one reads version {expected}. "
            "Upgrade opwatch and asv to read it, or move the file away."
        )
    if isinstance(version, int) and version < expected:
        raise OpwatchError(f"{path} has format version {version}, from an older asv. Run `asv update` to convert it.")


def load_results(path: Path) -> Results:
    """Raises Damaged for a malformed file, and another error for one that is conflicted or has another format."""
    require_size(path)
    try:
        results = _stock_load(str(path))
        _require_consistent(results)
    except (util.UserError, ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
        require_asv_version(path, read_json(path), Results.api_version)
        raise Damaged(path, str(error).rpartition(": ")[2]) from error
    return results


def _require_consistent(results: Results) -> None:
    types = ((results.commit_hash, str), (results.env_name, str), (results._requirements, dict))
    if not all(isinstance(value, expected) for value, expected in types):
        raise ValueError("a field has the wrong type")
    for name, values in results._results.items():
        case_count = math.prod(map(len, results._benchmark_params[name] or []))
        if any(column is not None and len(column) != case_count for column in (values, results._stats[name])):
            raise ValueError(f"{name} lacks one value for each case")


def load_counterpart(other: Results, results_dir: Path) -> Results:
    """What `results_dir` holds for the same revision, machine and environment as `other`."""
    results = Results(
        other.params, other._requirements, other.commit_hash, other.date, other._python, other.env_name, other.env_vars
    )
    results.load_data(str(results_dir))
    return results


def after_loading(change: Callable[[Results], None]) -> None:
    """Change each result file that asv loads from now on, in memory."""
    load = Results.load

    def load_and_change(path: str, machine_name: str | None = None) -> Results:
        results = load(path, machine_name)
        change(results)
        return results

    Results.load = staticmethod(load_and_change)


def replace_saving_of_benchmarks(save: Callable[[Mapping[str, Any]], None]) -> None:
    """Replace the method with which `asv run` writes benchmarks.json. `save` gets every entry, by its name."""
    Benchmarks.save = lambda self: save(self._all_benchmarks)


def set_packages(results: Results, packages: Mapping[str, str]) -> None:
    """Store the installed versions in place of the requested ones. asv's graphs ignore this field."""
    results._requirements = dict(packages)


def stored_values(results: Results, benchmark: Benchmark) -> dict[str, Any]:
    """By case name, for this version of the benchmark. asv stores None for a failure, and NaN for a skip."""
    name = benchmark.name
    # As in asv, a result without a version belongs to any.
    if name not in results.get_all_result_keys() or results.benchmark_version.get(name) not in (
        None,
        benchmark.version,
    ):
        return {}
    params = results.get_result_params(name) or []
    return dict(zip(case_names(name, params), results.get_result_value(name, params), strict=True))


def add_measurement(
    results: Results, measurement: Measurement, profiles: Sequence[bytes], record_samples: bool, append_samples: bool
) -> None:
    """Set one case's result, and leave the benchmark's other cases as they are."""
    case, failure = measurement.case, measurement.failure
    benchmark, name = case.benchmark, case.benchmark.name
    names = case_names(name, benchmark.params)
    values: list[Any] = [math.nan] * len(names)
    samples: list[Any] = [None] * len(names)
    numbers: list[Any] = [None] * len(names)
    if failure:
        values[case.index] = math.nan if failure.is_skip else None
    elif measurement.samples:
        values[case.index] = True  # asv replaces any value with the median of the samples.
        samples[case.index], numbers[case.index] = list(measurement.samples), measurement.calls_in_sample
    else:
        values[case.index] = measurement.value
    # Cases that are new since the last run are written too, as NaN. asv would otherwise store them as failed.
    stored = stored_values(results, benchmark)
    written = [index for index, other in enumerate(names) if index == case.index or other not in stored]
    if stored:
        # asv would drop the other cases of a result that has no version.
        results.benchmark_version[name] = benchmark.asv_entry["version"]
    # asv keeps error codes only in memory, so having one means that the duration is from this run.
    seconds_so_far = (results.duration.get(name) or 0) if name in results.errcode else 0
    errcode = 1 if failure and not failure.is_skip else results.errcode.get(name, 0)
    results.add_result(
        benchmark.asv_entry,
        runner.BenchmarkResult(values, samples, numbers, errcode, "", runner._combine_profile_data(profiles)),
        duration=seconds_so_far + measurement.seconds_spent,
        # Otherwise asv would drop the samples of the other cases too.
        record_samples=True,
        append_samples=append_samples,
        selected_idx=written,
    )
    if not record_samples:
        results.remove_samples(name, [case.index])


def cells_with_values(results: Results, name: str) -> dict[str, Cell]:
    """By case name, for whichever version of the benchmark is stored."""
    cells = _cells(results, name) if name in results.get_all_result_keys() else {}
    return {case: cell for case, cell in cells.items() if not util.is_na(cell.value)}


def set_cell(results: Results, case: Case, cell: Cell) -> None:
    """The benchmark's other cases stay, if they are of the same version."""
    benchmark = case.benchmark
    cells = _cells(results, benchmark.name) if stored_values(results, benchmark) else {}
    _set_cells(results, benchmark.name, [list(one) for one in benchmark.params], cells | {case.name: cell})
    results.benchmark_version[benchmark.name] = benchmark.version


def copy_benchmark(source: Results, target: Results, name: str, overwrite: Collection[str]) -> list[str]:
    """Copy the cases named in `overwrite`, and any others that `target` lacks. Returns the names that were copied.

    If the two hold different versions of the benchmark, the source wins only if it has a case to overwrite.
    """
    overwrites = any(case in overwrite for case in case_names(name, source.get_result_params(name)))
    target_has_it = name in target.benchmark_version
    same_version = target_has_it and target.benchmark_version[name] == source.benchmark_version[name]
    if target_has_it and not same_version and not overwrites:
        return []
    params = (target if same_version and not overwrites else source).get_result_params(name)
    kept = _cells(target, name) if same_version else {}
    copied = {
        case: cell
        for case, cell in _cells(source, name).items()
        if not util.is_nan(cell.value) and (case in overwrite or util.is_nan(kept.get(case, _EMPTY).value))
    }
    _set_cells(target, name, params, kept | copied)
    for field in _BENCHMARK_FIELDS if copied or not same_version else ():
        getattr(target, field)[name] = getattr(source, field).get(name)
    return list(copied)


def _cells(results: Results, name: str) -> dict[str, Cell]:
    params = results.get_result_params(name) or []
    getters = (results.get_result_value, results.get_result_stats, results.get_result_samples)
    return dict(zip(case_names(name, params), map(Cell, *(get(name, params) for get in getters)), strict=True))


def _set_cells(results: Results, name: str, params: Any, cells: Mapping[str, Cell]) -> None:
    rows = [cells.get(case, _EMPTY) for case in case_names(name, params)]
    results._results[name], results._stats[name], results._samples[name] = map(list, zip(*rows, strict=True))
    results._benchmark_params[name] = params
