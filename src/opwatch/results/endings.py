"""Says which series end when the benchmarks, the environment or the machine change, and how to continue them."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from asv.util import UserError, is_nan

from ..asv_compat.results import load_results, stored_values
from ..builds.environments.protocol import Environment
from ..model.case import Benchmark
from ..model.suite import Suite
from ..system.text import counted
from .machines import machine_folders, result_files

_NAMES_SHOWN = 6
_MEASURE_AGAIN = "`opwatch track` measures the stored revisions again"


def changed_benchmarks(old: Suite, new: Suite) -> list[Benchmark]:
    """Those of `old` that lose a series. One whose file merely can't be imported loses none."""
    kept = {(case.name, case.version) for case in new.cases}
    lost = {case.benchmark.name for case in old.cases if (case.name, case.version) not in kept}
    return [
        one for one in old.benchmarks if one.name in lost and not any(file.holds(one.module) for file in new.broken)
    ]


def cases_with_results(results_dir: Path, benchmarks: list[Benchmark]) -> dict[str, set[str]]:
    """By benchmark name. Those that have none are left out."""
    found = defaultdict(set)
    for path in (path for folder in machine_folders(results_dir) for path in result_files(folder) if benchmarks):
        with contextlib.suppress(UserError):
            results = load_results(path)
            for benchmark in benchmarks:
                for name, value in stored_values(results, benchmark).items():
                    if not is_nan(value):
                        found[benchmark.name].add(name)
    return dict(found)


def benchmark_endings(old: Suite, new: Suite, stored: Mapping[str, set[str]]) -> Iterator[str]:
    """One message for each cause. `stored` is from `cases_with_results`."""
    old_names = {one.name for one in old.benchmarks}
    current, case_names = {one.name: one for one in new.benchmarks}, {case.name for case in new.cases}
    added = {(one.version, _method(one)): one.name for one in new.benchmarks if one.name not in old_names}
    renamed, removed, edited, dropped = [], [], [], []
    for one in (one for one in old.benchmarks if one.name in stored):
        if one.name in current and current[one.name].version != one.version:
            edited.append(one.name)
        elif one.name in current:
            dropped += sorted(stored[one.name] - case_names)
        elif successor := added.get((one.version, _method(one))):
            renamed.append(f"{one.name} (now {successor})")
        else:
            removed.append(one.name)
    kept = "The results stay in `export` and on the site."
    for names, cause, remedy in (
        (renamed, "it was renamed", f"{kept} To continue the series, restore the name. Otherwise {_MEASURE_AGAIN}."),
        (removed, "it was removed or renamed", f"{kept} To continue the series, declare it again under that name."),
        (
            edited,
            "the code that it times was edited",
            f"To continue the series, undo that. Otherwise {_MEASURE_AGAIN}. {kept}",
        ),
        (dropped, "the case was edited or removed", f"To continue the series, declare it again as it was. {kept}"),
    ):
        if names:
            more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
            yield f"The series of {', '.join(names[:_NAMES_SHOWN])}{more} ends, because {cause}. {remedy}"


def _method(benchmark: Benchmark) -> str:
    return benchmark.name.rpartition(".")[2]


def testbed_ending(results_dir: Path, machine_name: str, environment: Environment) -> str | None:
    """For the first run on a machine or in an environment, if there are results from another."""
    own_folder = results_dir / machine_name
    paths = list(result_files(own_folder)) or [
        path for folder in machine_folders(results_dir) for path in result_files(folder)
    ]
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime):
        with contextlib.suppress(UserError):
            other = load_results(path)
            suffix = path.name.partition("-")[2]
            size = counted(sum(one.parent == path.parent and one.name.endswith(suffix) for one in paths), "revision")
            if path.parent != own_folder:
                return (
                    f"New series start on {machine_name}, because different machines never share one. "
                    f"Those of {path.parent.name} ({size}) stay. To continue them, run on that machine."
                )
            hardware = set(other.params) - {"python"} - set(environment.requirements)
            before = {key: value for key, value in other.params.items() if key not in hardware} | other.env_vars
            now = {"python": environment.python, **environment.requirements, **environment.env_vars}
            return (
                f"New series start in {environment.name}, "
                f"because it is another environment{_differences(before, now)}. "
                f"Those of {other.env_name} ({size}) stay, and end unless the config still has that environment. "
                f"To continue them, restore its `matrix`, `pythons` and `threads`. Otherwise {_MEASURE_AGAIN}."
            )
    return None


def build_ending(old: Mapping[str, str] | None, new: Mapping[str, str]) -> str:
    """For the first run with other build settings. `old` is None if the earlier ones were not recorded."""
    differences = [
        f"{name} was {old.get(name, 'unset')} and is {new.get(name, 'unset')}"
        for name in sorted({*(old or ()), *new})
        if old and old.get(name) != new.get(name)
    ]
    detail = f" ({'; '.join(differences)})" if differences else ""
    return f"The build settings have changed{detail}. The series of the other settings end, and are kept."


def _differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    keys = sorted(key for key in {*before, *now} if before.get(key) != now.get(key))
    return f" (it differs in {', '.join(keys)})" if keys else ""
