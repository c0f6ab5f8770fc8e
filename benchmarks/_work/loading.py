"""Runs a statement's setup, or the file around a function, up to the call that is timed."""

from __future__ import annotations

import ast
import contextlib
import importlib
import inspect
import linecache
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from types import ModuleType
from typing import Any

from .imports import ImportWatch
from .stage import FileWatch, enter_stage, make_stage
from .work import Work, WorkFailed, close_input, reporting_failures, require_package_from_build, wait_for_devices


def preload(work: Work) -> None:
    """Do the leading imports in the worker's parent, so that its children need not. Each child reports any error."""
    if work.framework:
        importlib.import_module(".._frameworks.allocator", __package__).settle_allocator()
    if work.framework == "chainer":
        importlib.import_module(".._frameworks.chainer", __package__).prepare_for_import()
    for statement in work.leading_imports:
        with contextlib.suppress(Exception):
            exec(statement, {})


class Loaded:
    """The user's code, run up to the call that is timed."""

    def __init__(self, work: Work, watches_files: bool = False) -> None:
        stage = make_stage(work, Path.cwd())
        self.files = FileWatch(work, stage) if watches_files else None
        enter_stage(work, stage)
        close_input()
        ImportWatch(work).install()
        name = Path(work.script or "statement").stem
        module = ModuleType(name if name not in sys.modules else f"_{name}")
        sys.modules[module.__name__], self.namespace = module, vars(module)
        with reporting_failures():
            self.call = _load_function(work, stage, module) if work.script else _load_statement(work, self.namespace)
        self._work = work

    def first_call(self) -> tuple[Any, float]:
        """What it returns, and its seconds."""
        with reporting_failures():
            wait_for_devices()
            start = perf_counter()
            returned = self.call()
            wait_for_devices()
            seconds = perf_counter() - start
        if inspect.isgenerator(returned) or inspect.iscoroutine(returned):
            raise WorkFailed(f"it returns a {type(returned).__name__}, so the call itself does none of the work")
        require_package_from_build(self._work)
        return returned, seconds


def _load_function(work: Work, stage: Path, module: ModuleType) -> Callable[[], Any]:
    assert work.script and work.function
    module.__file__ = str(stage / Path(work.script).name)
    exec(compile(work.source, work.script, "exec", dont_inherit=True), vars(module))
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
    for name, text in (("<setup>", work.setup), ("<stmt>", work.statement)):
        # So that a traceback can show the lines.
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    exec(compile(work.setup, "<setup>", "exec", dont_inherit=True), namespace)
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
    exec(compile(ast.fix_missing_locations(tree), "<stmt>", "exec", dont_inherit=True), namespace, own)
    return own["statement"]
