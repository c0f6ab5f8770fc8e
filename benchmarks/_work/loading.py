"""Runs a statement's setup, or the file around a function, up to the call that is timed."""

from __future__ import annotations

import ast
import gc
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter, thread_time
from types import ModuleType
from typing import Any

from .._contract.cpu_wait import seconds_waited
from .devices import finishing, wait_for_devices, waits_in_use
from .downloads import Downloads
from .folder import enter_folder, fresh_files
from .imports import ImportWatch
from .preload import preload_or_fail
from .side_setup import compiled, run_early_setup, run_late_setup
from .work import Work, WorkFailed, close_input, reporting_failures, require_package_from_build


class Loaded:
    """The user's code, run up to the call that is timed."""

    def __init__(self, work: Work, downloads: Downloads | None = None) -> None:
        """`downloads` is given for a trial."""
        preload_or_fail(work)
        self._work, self.imports = work, ImportWatch(work)
        name = Path(work.script or "statement").stem
        self._name = name if name not in sys.modules else f"_{name}"
        self._import_path = list(sys.path)
        # For the devices that the first call has used.
        self.waits: list[Callable[[], Any]] | None = None
        self._files = fresh_files(work)
        if downloads:
            self._files.watch()
            downloads.watch(self.imports)
        close_input()
        self.imports.install()
        self._load()

    def load_again(self) -> None:
        """The code's variables and files are then as new, and the libraries that it uses stay warm."""
        self.imports.start_again()
        # The old state goes first, since two models may not fit.
        sys.modules.pop(self._name, None)
        del self.namespace, self.function, self.call
        gc.collect()
        sys.path[:] = self._import_path
        fresh_files(self._work)
        self._load()

    def own_modules(self) -> list[ModuleType]:
        return [sys.modules[name] for name in (self._name, *self.imports.own_modules())]

    def timed_call(self) -> tuple[Any, float]:
        """What it returns, and its seconds."""
        with reporting_failures():
            wait_for_devices(self.waits)
            start = perf_counter()
            returned = self.call()
            wait_for_devices(self.waits)
            return returned, perf_counter() - start

    def undisturbed_seconds(self) -> float:
        """Those of one call, less its wait for a CPU."""
        worked, waited = thread_time(), seconds_waited()
        seconds = self.timed_call()[1]
        # The wait may have come just outside the call.
        return max(seconds - (seconds_waited() - waited), min(seconds, thread_time() - worked))

    def first_call(self) -> tuple[Any, float]:
        returned, seconds = self.timed_call()
        if inspect.isgenerator(returned) or inspect.iscoroutine(returned):
            raise WorkFailed(f"it returns a {type(returned).__name__}, so the call itself does none of the work")
        require_package_from_build(self._work)
        self.waits = waits_in_use()
        self._files.keep_caches()
        return returned, seconds

    def _load(self) -> None:
        work, folder = self._work, self._files.folder
        enter_folder(work, folder)
        module = sys.modules[self._name] = ModuleType(self._name)
        self.namespace = vars(module)
        with reporting_failures():
            self.namespace.update(run_early_setup())
            self.function = _load_function(work, folder, module) if work.script else _load_statement(work, vars(module))
        self.call = finishing(self.function)


def _load_function(work: Work, folder: str, module: ModuleType) -> Callable[[], Any]:
    assert work.script and work.function
    module.__file__ = str(Path(folder, Path(work.script).name))
    exec(compiled(work.source, work.script), vars(module))
    run_late_setup(vars(module))
    function: Any = module
    for name in work.function.split("."):
        function = getattr(function, name, None)
    if not callable(function):
        own = [name for name, one in vars(module).items() if getattr(one, "__globals__", None) is vars(module)]
        raise WorkFailed(f"it has no function {work.function}. It has {', '.join(own) or 'none outside its guard'}")
    return function


def _load_statement(work: Work, namespace: dict[str, Any]) -> Callable[[], Any]:
    """As in timeit, the statement shares the setup's variables. Its result is its last expression or assignment."""
    assert work.statement is not None
    exec(compiled(work.setup, "<setup>"), namespace)
    run_late_setup(namespace)
    *body, last = ast.parse(work.statement, "<stmt>").body
    if isinstance(last, ast.Expr):
        body.append(ast.copy_location(ast.Return(last.value), last))
    elif isinstance(last, ast.Assign) and isinstance(target := last.targets[0], ast.Name):
        body += [last, ast.copy_location(ast.Return(ast.Name(target.id, ast.Load())), last)]
    else:
        body.append(last)
    tree: Any = ast.parse("def statement(): pass")
    stored = (node for line in body for node in ast.walk(line) if isinstance(node, ast.Name))
    shared = sorted({node.id for node in stored if isinstance(node.ctx, ast.Store)} & namespace.keys())
    tree.body[0].body = [*([ast.Global(shared)] if shared else []), *body]
    own: dict[str, Any] = {}
    exec(compiled(work.statement, "<stmt>", ast.fix_missing_locations(tree)), namespace, own)
    return own["statement"]
