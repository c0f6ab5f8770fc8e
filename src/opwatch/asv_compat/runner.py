"""asv_runner's benchmarks, for use inside a worker. Only the standard library is available there."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from asv_runner import _aux, discovery
from asv_runner.benchmarks import _base
from asv_runner.benchmarks.mark import SkipNotImplemented

from .runner_import import import_the_rest
from .stand_ins import replaced

__all__ = ["LoadedBenchmark", "SkipNotImplemented", "add_to_import_path", "discover", "set_cpu_affinity"]

# asv's finder insists on an argument that Python's protocol makes optional, and that pytest leaves out.
_aux.SpecificImporter.find_spec.__defaults__ = (None,)
add_to_import_path = _aux.update_sys_path
set_cpu_affinity = _aux.set_cpu_affinity_from_params


def importable_modules(
    name: str, on_import_error: Callable[[str, BaseException], None], only_modules: Collection[str] | None = None
) -> Iterator[tuple[str, Any]]:
    """Import a package and all below it. Each module comes with its name inside the benchmarks package."""
    inner_name = name.partition(".")[2]
    leads_to_wanted = (f"{one}.".startswith(f"{inner_name}.") for one in only_modules or ())
    if only_modules and inner_name and not any(leads_to_wanted):
        return
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:
        on_import_error(inner_name, error)
        return
    yield inner_name, module
    for found in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."):
        yield from importable_modules(found.name, on_import_error, only_modules)


def discover(
    root: str, on_import_error: Callable[[str, BaseException], None], only_modules: Collection[str] | None = None
) -> list[dict[str, Any]]:
    """Describe the benchmarks as asv does, except that a file that can't be imported loses only its own benchmarks."""
    current_module = ""

    def tracked_modules(name: str, ignore_import_errors: bool = False) -> Iterator[Any]:
        nonlocal current_module
        for inner_name, module in importable_modules(name, on_import_error, only_modules):
            current_module = inner_name
            yield module

    entries = {}
    with replaced(
        (discovery, "disc_modules", tracked_modules),
        # Its result goes only into `version_alts`, which is not reported.
        (_base, "code_fingerprint", str),
    ):
        for benchmark in discovery.disc_benchmarks(root):
            if _is_imported_operator(benchmark):
                continue
            public = {key: value for key, value in vars(benchmark).items() if not key.startswith("_")}
            plain = {key: value for key, value in public.items() if isinstance(value, (str, int, float, list, dict))}
            entry = {**plain, "module": current_module, **getattr(benchmark.func, "opwatch_listed_as", {})}
            if benchmark.type != "time" and _base._get_first_attr(benchmark._attr_sources, "higher_is_better", False):
                entry["higher_is_better"] = True
            entries[entry["name"]] = entry
    return list(entries.values())


def _is_imported_operator(benchmark: Any) -> bool:
    """asv lists a class under every file that imports it, but an operator belongs to the file that declares it."""
    if not hasattr(benchmark, "opwatch"):
        return False
    _, *instance, found_in = benchmark._attr_sources
    if not instance:
        return False
    operator = type(instance[0])
    home = sys.modules.get(operator.__module__)
    is_in_suite = operator.__module__.partition(".")[0] == found_in.__name__.partition(".")[0]
    is_listed_at_home = any(value is operator for name, value in vars(home or object).items() if name[0] != "_")
    return home is not found_in and is_in_suite and is_listed_at_home


def _benchmark_named(root: str, name: str, attributes: Mapping[str, Any] | None) -> Any:
    """Left alone, asv lists the whole suite to find a benchmark of the packaged catalogue, which is not in `root`."""
    stock = discovery.disc_benchmarks

    def likeliest_first(root: str) -> Iterator[Any]:
        parts = name.partition("-")[0].split(".")
        module_name = f"{os.path.basename(root)}.{parts[0]}"
        if len(parts) == 3 and importlib.util.find_spec(module_name):
            module = importlib.import_module(module_name)
            owner = getattr(module, parts[1], None)
            if inspect.isclass(owner) and inspect.isfunction(method := getattr(owner, parts[2], None)):
                yield from filter(None, [discovery._get_benchmark(parts[2], module, owner, method)])
        yield from stock(root)

    suite = vars(importlib.import_module(os.path.basename(root)))
    # A benchmark of another harness is listed under its own name, which asv could not look up.
    name = suite.get("opwatch_asv_name", str)(name)
    # It tells the catalogue's operators to put off their digests and methods until they are used.
    suite["opwatch_wants_one"], discovery.disc_benchmarks = True, likeliest_first
    try:
        return discovery.get_benchmark_from_name(root, name, extra_params=attributes)
    finally:
        suite["opwatch_wants_one"], discovery.disc_benchmarks = False, stock


class LoadedBenchmark:
    """One case of a benchmark, imported into this process."""

    def __init__(self, root: str, name: str, attributes: Mapping[str, Any] | None = None) -> None:
        self.folder = root
        # asv_runner's own object, for its public methods.
        self.asv = _benchmark_named(root, name, attributes)
        if self.asv.type == "peakmemory":
            import_the_rest()
        # The object that the benchmark is a method of, if any.
        self.instance: Any = getattr(self.asv.func, "__self__", None)

    @property
    def arguments(self) -> tuple[Any, ...]:
        return tuple(self.asv._build_params())

    @property
    def is_in_skip_list(self) -> bool:
        return tuple(self.asv._current_params) in self.asv._skip_tuples

    @property
    def sets_up_each_call(self) -> bool:
        """Whether asv runs the setup again before every timed call."""
        return bool(self.asv._setups and self.asv._setup_isolates_timed_calls)

    @property
    def times_first_call(self) -> bool:
        """Whether asv takes one sample in each process, with no call before it, as for the time to compile."""
        repeat = self.asv.repeat
        most_samples = repeat[1] if isinstance(repeat, (tuple, list)) else repeat
        return bool(self.asv.number and self.asv.warmup_time == 0 and most_samples == 1)

    def set_up(self) -> None:
        """Like asv's `do_setup`, but lets NotImplementedError through, so that the reason for a skip is known."""
        for setup in self.asv._setups:
            setup(*self.arguments)
        # A setup may change `number` or `timer`.
        if self.asv.type == "time" and hasattr(self.asv, "_load_vars"):
            self.asv._load_vars()

    def make_timer(self, calls: int) -> Any:
        """An object whose `timeit(calls)` takes one sample, as asv would."""
        make = self.asv._get_interleaved_timer if self.sets_up_each_call and calls > 1 else self.asv._get_timer
        return make(*self.arguments)
