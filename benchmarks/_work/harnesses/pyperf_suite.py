"""A pyperf script. It runs with a stand-in for pyperf, once to list its benchmarks and then once for each."""

from __future__ import annotations

import argparse
import asyncio
import os
import subprocess
import sys
import textwrap
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from types import ModuleType
from typing import Any

from ..._contract.messages import BrokenModule
from ..folder import enter_folder, files_for
from ..imports import ImportWatch
from ..side_setup import compiled, run_early_setup
from ..work import Work, WorkFailed, close_input, reporting_failures
from .protocol import Listed, Timed

_TIMEIT = """\
def loop(_loops, _clock):
{setup}
    _start = _clock()
    for _ in range(_loops):
{statement}
    _seconds = _clock() - _start
{teardown}
    return _seconds
"""


class _Finished(BaseException):
    """The wanted benchmark has run, so the rest of the script need not."""


class PyperfSuite:
    def __init__(self, work: Work) -> None:
        self._work, self._file = work, Path(str(work.script)).name
        self._imports, private = ImportWatch(work), os.getcwd()
        self._imports.install()
        close_input()
        enter_folder(work, files_for(work).folder)
        names: list[str] = []
        try:
            self._run_script(lambda name, make: names.append(name))
        finally:
            os.chdir(private)
        if len(set(names)) < len(names):
            raise WorkFailed(f"it has two benchmarks named {max(names, key=names.count)}")
        self.benchmarks = [Listed(f"{self._file}::{name}", self._file, work.version) for name in names]
        self.broken: list[BrokenModule] = []

    def run(self, name: str, measure: Callable[[Timed], tuple[Any, float]]) -> None:
        def on_benchmark(own_name: str, make: Callable[[], Timed]) -> None:
            if f"{self._file}::{own_name}" == name:
                measure(make())
                raise _Finished

        self._imports.start_again()
        try:
            self._run_script(on_benchmark)
        except _Finished:
            return
        raise WorkFailed("the script has listed this benchmark, but then did not run it")

    def _run_script(self, on_benchmark: Callable[[str, Callable[[], Timed]], None]) -> None:
        work = self._work
        sys.modules["pyperf"] = _stand_in(on_benchmark)
        module = sys.modules["__main__"] = ModuleType("__main__")
        vars(module).update(run_early_setup(), __file__=os.path.abspath(self._file))
        with reporting_failures():
            try:
                exec(compiled(work.source, str(work.script)), vars(module))
            except SystemExit as ending:
                if ending.code not in (None, 0):
                    raise


def _stand_in(on_benchmark: Callable[[str, Callable[[], Timed]], None]) -> ModuleType:
    class Runner:
        """Its methods return None, as pyperf's do in a process that was started for another benchmark."""

        def __init__(self, *ignored: Any, metadata: dict[str, Any] | None = None, **options: Any) -> None:
            self.metadata, self.argparser = dict(metadata or {}), argparse.ArgumentParser()
            self.argparser.set_defaults(worker=True, verbose=False, quiet=True, inherit_environ=None)
            self.args: argparse.Namespace | None = None

        def parse_args(self, args: Sequence[str] | None = None) -> argparse.Namespace:
            # The others are pyperf's own, such as --fast.
            self.args = self.args or self.argparser.parse_known_args(args)[0]
            return self.args

        def bench_func(self, name: str, func: Any, *args: Any, inner_loops: int | None = None, **_: Any) -> None:
            if inner_loops:
                self.bench_time_func(name, _looping(partial(func, *args)), inner_loops=inner_loops)
            else:
                self._offer(name, lambda: Timed(func, args))

        def bench_time_func(self, name: str, func: Any, *args: Any, inner_loops: int | None = None, **_: Any) -> None:
            self._offer(name, lambda: Timed(func, args, times_itself=True, inner_loops=inner_loops or 1))

        def bench_async_func(self, name: str, func: Any, *args: Any, **options: Any) -> None:
            new_loop = options.pop("loop_factory", None) or asyncio.new_event_loop
            self.bench_time_func(name, _awaiting(partial(func, *args), new_loop), **options)

        def bench_command(self, name: str, command: Sequence[str]) -> None:
            self.bench_func(name, partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))

        def timeit(self, name: str, stmt: Any = None, setup: Any = "pass", teardown: Any = "pass", **more: Any) -> None:
            copies, namespace = more.get("duplicate") or 1, dict(more.get("globals") or {})
            statement = "\n".join([_indented(stmt or name, 2)] * copies)
            code = _TIMEIT.format(setup=_indented(setup, 1), statement=statement, teardown=_indented(teardown, 1))
            exec(compiled(code, f"<stmt of {name}>"), namespace)
            loop = partial(namespace["loop"], _clock=perf_counter)
            self.bench_time_func(name, loop, inner_loops=copies * (more.get("inner_loops") or 1))

        def _offer(self, name: str, make: Callable[[], Timed]) -> None:
            self.parse_args()
            on_benchmark(name.strip(), make)

    module = ModuleType("pyperf")
    vars(module).update(Runner=Runner, perf_counter=perf_counter, python_has_jit=lambda: False)
    vars(module).update(python_implementation=lambda: sys.implementation.name)
    return module


def _indented(code: str | Sequence[str], depth: int) -> str:
    lines = [code] if isinstance(code, str) else code
    return textwrap.indent("\n".join([*map(textwrap.dedent, lines), "pass"]), "    " * depth)


def _looping(function: Callable[[], Any]) -> Callable[[int], float]:
    def run(loops: int) -> float:
        start = perf_counter()
        for _ in range(loops):
            function()
        return perf_counter() - start

    return run


def _awaiting(function: Callable[[], Any], new_loop: Callable[[], Any]) -> Callable[[int], float]:
    async def timed(loops: int) -> float:
        start = perf_counter()
        for _ in range(loops):
            await function()
        return perf_counter() - start

    def run(loops: int) -> float:
        loop = new_loop()
        asyncio.set_event_loop(loop)
        try:
            return float(loop.run_until_complete(timed(loops)))
        finally:
            loop.close()

    return run
