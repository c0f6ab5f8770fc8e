"""PyTorch's modes: inference, autocast and compile."""

import importlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from .._contract import envvars
from .._unmeasurable import CannotMeasure, Unsupported, require_names
from .base import is_at_least

_CODE_CACHE, _TO_EMPTY = "torch._inductor.codecache", "empty the compiler's cache"
# The names in that module of the folders for precompiled headers, and where we put them.
_HEADERS = {"_HEADER_DIR": ("headers",), "_HEADER_LOCK_DIR": ("headers", "locks")}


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
    _cache_in(os.path.join(os.environ.get(envvars.CHECKED) or os.getcwd(), "compiled"))
    _private("torch._inductor.config", "compile_threads", to="compile in one process").compile_threads = 1
    # A backward pass that overwrites what was saved for it could run only once.
    if is_at_least(torch, "2.7") or hasattr(_private("torch._functorch.config", to="compile"), "donated_buffer"):
        _private("torch._functorch.config", "donated_buffer", to="repeat a backward pass").donated_buffer = False
    _private("torch._dynamo", "reset", to="forget what earlier cases compiled").reset()


def compiled(torch: Any, call: Callable[[], Any]) -> Callable[[], Any]:
    """The call, compiled by the default backend into one graph. It raises if PyTorch runs it eagerly instead."""
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", None)
    is_compiling = is_compiling or _private("torch._dynamo", "is_compiling", to="notice eager mode").is_compiling
    function, arguments = (call.func, call.args) if isinstance(call, partial) else (call, ())

    def only_compiled(*values: Any) -> Any:
        # This is decided while tracing, so compiled code pays nothing for it.
        if not is_compiling():
            raise RuntimeError("torch.compile fell back to eager mode")
        return function(*values)

    return partial(torch.compile(only_compiled, fullgraph=True), *arguments)


@contextmanager
def empty_compiler_cache(torch: Any) -> Iterator[None]:
    """The compiler remembers paths in this folder, so the process can't compile anything afterwards."""
    with tempfile.TemporaryDirectory(prefix="opwatch-compiled-") as folder:
        codecache = _private(_CODE_CACHE, to=_TO_EMPTY)
        # Earlier releases don't precompile headers. A source build may call itself 0.
        if is_at_least(torch, "2.9") or any(hasattr(codecache, name) for name in ("_precompile_header", *_HEADERS)):
            require_names(codecache, *_HEADERS, to=_TO_EMPTY)
        _cache_in(folder)
        yield
        if not any(path.is_file() for path in Path(folder).rglob("*")):
            raise CannotMeasure("the compiler left TORCHINDUCTOR_CACHE_DIR empty, so it used a cache that may be warm")


def _cache_in(folder: str) -> None:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
    os.environ["TRITON_CACHE_DIR"] = os.path.join(folder, "triton")
    _private("torch._dynamo", to="compile")
    codecache = _private(_CODE_CACHE, to=_TO_EMPTY)
    # Precompiled headers ignore the variable, and go to a folder that all of a user's processes share.
    for name, path in _HEADERS.items():
        if hasattr(codecache, name):
            setattr(codecache, name, os.path.join(folder, *path))


def _private(module_name: str, *names: str, to: str) -> Any:
    """A private module that has these names. Any other error in a compiled case would only skip it."""
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise CannotMeasure(f"opwatch needs {module_name} to {to}: {error}") from error
    require_names(module, *names, to=to)
    return module
