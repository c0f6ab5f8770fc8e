"""The functions that `--kernel` names, each as a class. In any other run this module has none."""

import importlib.util
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from ._callables.torch_compiler import compiling_for_a_grid
from ._harness.declare.kernels import with_kernel
from ._harness.variants import grid

_until_the_process_ends = ExitStack()


@cache
def _module_in(file: str) -> ModuleType:
    """As Python would import it from its own folder."""
    path = Path(file)
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)
    _until_the_process_ends.enter_context(compiling_for_a_grid())
    return module


def _function_in(file: str, name: str) -> Callable[..., Any]:
    try:
        return attrgetter(name)(_module_in(file))
    except Exception as error:
        # As it is, an error might be taken for an API that this revision lacks, and only skip the case.
        raise ImportError(f"{name} can't be loaded from {Path(file).name}: {type(error).__name__}: {error}") from error


def _classes() -> dict[str, type]:
    request, classes = grid.request(), {}
    for number, kernel in enumerate(request.kernels, 1):
        module, _, name = request.declarations[0].rpartition(".")
        operator = getattr(import_module(f"{__package__}.{module}"), name)
        load = partial(_function_in, kernel.file, kernel.function)
        classes[f"Kernel{number}"] = with_kernel(
            operator, f"{__name__}.Kernel{number}", kernel.label, load, request.run
        )
    return classes


globals().update(_classes())
