"""PyTorch's modes: inference, autocast and compile."""

import importlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from .base import Unsupported


def in_context(context: Callable[[], Any], call: Callable[[], Any]) -> Callable[[], Any]:
    def run() -> Any:
        with context():
            return call()

    return run


def start_compiler(torch: Any) -> None:
    """Forget what earlier cases compiled, and keep compiled code with the build, where the other side can't find it."""
    if not hasattr(torch, "compile"):
        raise Unsupported("this revision lacks the API: torch.compile")
    # A pool of compilers would stay behind, on the cores that are being timed.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    # The working folder is the worker's own, and is deleted with it.
    _cache_in(os.path.join(os.environ.get("OPWATCH_CHECKED") or os.getcwd(), "compiled"))
    importlib.import_module("torch._inductor.config").compile_threads = 1  # type: ignore[attr-defined]
    functorch = importlib.import_module("torch._functorch.config")
    # A backward pass that overwrites what was saved for it could run only once.
    if hasattr(functorch, "donated_buffer"):
        functorch.donated_buffer = False  # type: ignore[attr-defined]
    torch._dynamo.reset()


def compiled(torch: Any, call: Callable[[], Any]) -> Callable[[], Any]:
    """The call, compiled by the default backend into one graph. It raises if PyTorch runs it eagerly instead."""
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", None) or torch._dynamo.is_compiling
    function, arguments = (call.func, call.args) if isinstance(call, partial) else (call, ())

    def only_compiled(*values: Any) -> Any:
        # This is decided while tracing, so compiled code pays nothing for it.
        if not is_compiling():
            raise RuntimeError("torch.compile fell back to eager mode")
        return function(*values)

    return partial(torch.compile(only_compiled, fullgraph=True), *arguments)


@contextmanager
def empty_compiler_cache() -> Iterator[None]:
    """The compiler remembers paths in this folder, so the process can't compile anything afterwards."""
    with tempfile.TemporaryDirectory(prefix="opwatch-compiled-") as folder:
        _cache_in(folder)
        yield


def _cache_in(folder: str) -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
    os.environ["TRITON_CACHE_DIR"] = os.path.join(folder, "triton")
    importlib.import_module("torch._dynamo")
    codecache = importlib.import_module("torch._inductor.codecache")
    # Precompiled headers ignore the variable, and go to a folder that all of a user's processes share.
    if hasattr(codecache, "_HEADER_DIR"):
        headers = os.path.join(folder, "headers")
        vars(codecache).update(_HEADER_DIR=headers, _HEADER_LOCK_DIR=os.path.join(headers, "locks"))
