"""Find what made your code slower, and time implementations side by side. docs/reference/python.md has the API."""

# Workers import this package too, on Python 3.8 and with none of its dependencies. So it imports nothing until asked.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api.builds import bisect, compare
    from .api.table import Table
    from .api.versus import versus
    from .model.comparison_report import ComparisonReport
    from .model.steps import SearchReport
    from .system.errors import OpwatchError

__all__ = ["ComparisonReport", "OpwatchError", "SearchReport", "Table", "bisect", "compare", "versus"]

_MODULES = {
    "ComparisonReport": "model.comparison_report",
    "OpwatchError": "system.errors",
    "SearchReport": "model.steps",
    "Table": "api.table",
    "bisect": "api.builds",
    "compare": "api.builds",
    "versus": "api.versus",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'opwatch' has no attribute {name!r}")
    import multiprocessing
    from importlib import import_module

    from .system.platforms import why_it_cannot_run

    if reason := why_it_cannot_run():
        raise ImportError(reason)
    # Importing asv makes a lock, after which the caller could no longer choose how to start its processes.
    start_method = multiprocessing.get_start_method(allow_none=True)
    module = import_module(f".{_MODULES[name]}", __name__)
    multiprocessing.set_start_method(start_method, force=True)
    return getattr(module, name)


def __dir__() -> "list[str]":
    return __all__
