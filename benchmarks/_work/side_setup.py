"""Runs the code that only one side has, from --base-setup or --head-setup."""

from __future__ import annotations

import json
import linecache
import os
from functools import lru_cache
from typing import Any

from .._contract import envvars
from .._contract.own_work import SideSetup


def _setup() -> SideSetup:
    return SideSetup(**json.loads(os.environ.get(envvars.SETUP) or "{}"))


@lru_cache(maxsize=None)  # noqa: UP033 - a worker may run on Python 3.8
def run_early_setup() -> dict[str, Any]:
    """Once in each process, before the imports of the user's code. Returns its variables."""
    namespace: dict[str, Any] = {}
    _run(_setup().early, namespace)
    return {name: value for name, value in namespace.items() if name != "__builtins__"}


def run_late_setup(namespace: dict[str, Any]) -> None:
    _run(_setup().late, namespace)


def _run(code: str, namespace: dict[str, Any]) -> None:
    if code:
        exec(compiled(code, "<setup of this side>"), namespace)


def compiled(source: str, name: str, tree: Any = None) -> Any:
    """A traceback then shows these lines, though no file has them, or the file is a notebook."""
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    return compile(tree or source, name, "exec", dont_inherit=True)
