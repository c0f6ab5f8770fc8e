"""Watches the imports of a user's code: it times them, and seeds each library as soon as it is there."""

from __future__ import annotations

import importlib
import os
import random
import sys
import threading
from collections.abc import Callable
from time import perf_counter, thread_time
from typing import Any

from .._contract.cpu_wait import seconds_waited
from .._contract.profiled import TimedWindows
from .work import Work

_SEED = 0


class _Seeds:
    """They stand in for the system's entropy, so each process that the code forks gets others."""

    def __init__(self) -> None:
        self.start(_SEED)
        os.register_at_fork(after_in_parent=self._draw, after_in_child=lambda: self.start(self._draw()))

    def start(self, seed: int) -> None:
        self.seed, self.entropy, self._of_children = seed, random.Random(seed), random.Random(f"forks of {seed}")

    def _draw(self) -> int:
        return self._of_children.getrandbits(32)


_seeds = _Seeds()


def _seed_numpy(numpy_random: Any) -> None:
    numpy_random.seed(_seeds.seed)
    # `default_rng()` without a seed takes its entropy from this function.
    if generators := sys.modules.get("numpy.random.bit_generator"):
        vars(generators)["randbits"] = lambda bits: _seeds.entropy.getrandbits(bits)


_SEEDERS: dict[str, Callable[[Any], object]] = {
    "random": lambda module: module.seed(_seeds.seed),
    "numpy.random": _seed_numpy,
    "torch": lambda torch: torch.manual_seed(_seeds.seed),
}


class ImportWatch:
    """Importing a file that lies beside the script is the script's own work, and is not counted here."""

    def __init__(self, work: Work) -> None:
        # The time in imports, and the parts of it in which this thread waited for a CPU, and had one.
        self.seconds = self.seconds_waited = self.seconds_worked = 0.0
        # When the clock ran, for a profile.
        self.windows = TimedWindows()
        # By module: what to do with it once, when it has been imported.
        self.on_import = dict(_SEEDERS)
        self._own_modules = {name.partition(".")[0] for name in os.listdir(work.folder) if _is_module(work, name)}
        self._own_modules -= set(work.packages)
        self._others = set(sys.modules)
        self._framework = work.framework
        self._is_importing, self._stopped_at = False, 0.0

    def clock(self) -> float:
        """It stands still during an import."""
        return self._stopped_at if self._is_importing else perf_counter() - self.seconds

    def install(self) -> None:
        # Every way to import calls this, and only for a module that is not loaded yet, so it slows nothing else.
        machinery: Any = importlib._bootstrap
        self._find_and_load, machinery._find_and_load = machinery._find_and_load, self._import
        # CuPy's own function would start CUDA.
        os.environ["CUPY_SEED"] = str(_SEED)
        _seeds.start(_SEED)
        self._tend_new_modules()

    def uninstall(self) -> None:
        vars(importlib._bootstrap)["_find_and_load"] = self._find_and_load

    def start_again(self) -> None:
        """Forget the files beside the script, and go back to the first seeds."""
        for name in self.own_modules():
            del sys.modules[name]
        self.seed_again()

    def seed_again(self) -> None:
        self.on_import.update(_SEEDERS)
        _seeds.start(_SEED)
        self._tend_new_modules()

    def own_modules(self) -> list[str]:
        """The files beside the script that it has imported."""
        return list(filter(self.is_own, list(sys.modules)))

    def is_own(self, module: str) -> bool:
        return module.partition(".")[0] in self._own_modules and module not in self._others

    def _import(self, name: str, *arguments: Any) -> Any:
        if self._is_importing or self.is_own(name) or threading.current_thread() is not threading.main_thread():
            return self._load(name, *arguments)
        worked, start, waited = thread_time(), perf_counter(), seconds_waited()
        self._stopped_at, self._is_importing = start - self.seconds, True
        self.windows.pause()
        try:
            return self._load(name, *arguments)
        finally:
            self._tend_new_modules()
            self.seconds_waited += seconds_waited() - waited
            self.seconds += perf_counter() - start
            self.seconds_worked += thread_time() - worked
            self._is_importing = False
            self.windows.resume()

    def _load(self, name: str, *arguments: Any) -> Any:
        if name == self._framework == "chainer":
            importlib.import_module(".._frameworks.chainer", __package__).prepare_for_import()
        return self._find_and_load(name, *arguments)

    def _tend_new_modules(self) -> None:
        for name in [name for name in self.on_import if sys.modules.get(name)]:
            self.on_import.pop(name)(sys.modules[name])


def _is_module(work: Work, name: str) -> bool:
    return name.endswith(".py") or os.path.exists(os.path.join(work.folder, name, "__init__.py"))
