"""Reads result files into arrays, by the rules of asv's publishing. asv's loader makes a dictionary for each number."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from asv import util
from asv.console import log
from asv.results import Results, iter_results_paths
from pydantic_core import from_json

from ..model.case import Case
from ..system.files import read_json, require_size
from .old_results import as_floats, in_current_format
from .parallel import map_on_all_cores

_BYTES_FOR_ONE_PROCESS = 10**7
_REQUIRED_KEYS = {"params", "requirements", "commit_hash", "date", "python", "env_name"}
_PLAIN_COLUMNS = {"result", "params", "version", "started_at", "duration", "samples", "profile"}


def read_numbers(path: Path) -> Any:
    """`read_json` with a parser that is several times as fast at floats. An older format is converted."""
    require_size(path)
    try:
        data = from_json(path.read_bytes())
    except ValueError:
        # Python's parser accepts a little more, and this says what is wrong with the rest.
        data = read_json(path)
    return in_current_format(path, data)


@dataclass(frozen=True)
class ResultArrays:
    """One result file. NaN stands for whatever is missing."""

    commit_hash: str
    env_name: str
    date: int
    params: dict[str, Any]
    env_vars: dict[str, Any]
    # For each benchmark of the layout: whether the file has results of its version, and when it was run.
    has_benchmark: np.ndarray
    started_at: np.ndarray
    # For each series of the layout.
    values: np.ndarray
    weights: np.ndarray


class Layout:
    """Gives each benchmark a number, and each of its series a column."""

    def __init__(self, benchmarks: Mapping[str, Mapping[str, Any]]) -> None:
        self.names = list(benchmarks)
        self.params = [benchmarks[name].get("params") or [] for name in self.names]
        self.starts = [0, *itertools.accumulate(math.prod(map(len, params)) for params in self.params)]
        self._is_scalar = np.repeat(np.array([not params for params in self.params], bool), np.diff(self.starts))
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._versions = [benchmarks[name].get("version") for name in self.names]

    def put(self, file: ResultArrays, values: Iterable[tuple[Case, float]]) -> None:
        for case, value in values:
            number = self._numbers[case.benchmark.name]
            file.values[self.starts[number] + case.index], file.has_benchmark[number] = value, True

    def read(self, job: tuple[Path, str]) -> ResultArrays | None:
        """Takes a file and the name of its folder's machine. None if the file is unfit."""
        try:
            return self._arrays(read_numbers(job[0]), job[1])
        except (util.UserError, ValueError, LookupError, TypeError, AttributeError, OverflowError):
            return None

    def _arrays(self, stored: dict[str, Any], machine: str) -> ResultArrays | None:
        columns, rows = stored["result_columns"], stored["results"]
        is_known = all(one in _PLAIN_COLUMNS or one.startswith("stats_") for one in columns)
        is_whole = stored["version"] == Results.api_version and stored.keys() >= _REQUIRED_KEYS
        if not (is_known and is_whole and isinstance(stored["commit_hash"], str)):
            return None
        if stored["params"]["machine"] != machine:
            return None
        has_benchmark, started_at = [], []
        lists: dict[str, list[Any]] = {"result": [], "stats_ci_99_a": [], "stats_ci_99_b": []}
        for number, name in enumerate(self.names):
            cells = dict(zip(columns, rows.get(name, ()), strict=False))
            is_there = name in rows and cells.get("version") in (None, self._versions[number])
            has_benchmark.append(is_there)
            started_at.append(cells.get("started_at"))
            size, params = self.starts[number + 1] - self.starts[number], cells.get("params") or []
            for key, gathered in lists.items():
                numbers = cells.get(key) if is_there else None
                if numbers is None:
                    gathered += [math.nan] * size
                elif len(numbers) == size and params == self.params[number]:
                    gathered += numbers
                else:
                    gathered += _rearranged(numbers, params, self.params[number])
        values = as_floats(lists.pop("result"))
        lows, highs = (np.fromiter(one, float, len(one)) for one in lists.values())
        with np.errstate(all="ignore"):
            widths = abs(highs - lows)
            weights = np.where(np.isfinite(widths) & (widths > 0), 2 / widths, np.nan)
        # asv drops the weight of a missing value only if its benchmark has no parameters.
        weights[self._is_scalar & np.isnan(values)] = np.nan
        return ResultArrays(
            stored["commit_hash"],
            stored["env_name"],
            stored["date"],
            stored["params"],
            stored.get("env_vars", {}),
            np.array(has_benchmark, bool),
            np.array(started_at, float),
            values,
            weights,
        )


def _rearranged(numbers: list[Any], stored_params: list[list[str]], params: list[list[str]]) -> Iterable[Any]:
    by_case = dict(zip(itertools.product(*stored_params), numbers, strict=True))
    return map(by_case.get, itertools.product(*params))


def read_result_arrays(results_dir: str, layout: Layout, only_commits: Collection[str] | None) -> list[ResultArrays]:
    """In asv's order of files, and with its warnings about those that are left out."""
    jobs = [(Path(folder, name), machine) for folder, name, machine in iter_results_paths(results_dir)]
    is_large = sum(path.stat().st_size for path, _ in jobs) > _BYTES_FOR_ONE_PROCESS
    files = []
    for (path, machine), arrays in zip(jobs, map_on_all_cores(layout.read, jobs, is_large), strict=True):
        if arrays is None:
            log.warning(_why_unfit(path, machine))
        elif only_commits is None or arrays.commit_hash in only_commits:
            files.append(arrays)
    return files


def _why_unfit(path: Path, machine: str) -> str:
    try:
        Results.load(str(path), machine_name=machine)
    except util.UserError as error:
        return str(error)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    return f"Leaving {path} out of asv's graphs, because it lacks one number for each case."
