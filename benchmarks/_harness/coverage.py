"""Which of the framework's public functions no declaration calls."""

from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from .._frameworks import under_test
from .binding import staged
from .operator import Operator
from .skips import in_suite


def report() -> dict[str, Any]:
    """Call it once the families are imported. Names are read from the lines, not from running them."""
    framework = under_test()
    called = {name for operator in _operators(Operator) for name in _names_in(operator.line_for(framework), set())}
    namespace, functions = framework.public_functions()
    covered = sorted(name for name, aliases in functions.items() if aliases & called)
    return {"namespace": namespace, "covered": covered, "missing": sorted(functions.keys() - set(covered))}


def _operators(base: type[Operator]) -> Iterator[type[Operator]]:
    for operator in base.__subclasses__():
        yield operator
        yield from _operators(operator)


def _names_in(line: Any, seen: set[Any]) -> Iterator[str]:
    line = line.prepare if isinstance(line, staged) else line
    if isinstance(line, str):
        yield line.rpartition(".")[2]
    elif isinstance(line, FunctionType) and in_suite(line.__module__) and line not in seen:
        seen.add(line)
        for name in _code_names(line.__code__):
            helper = line.__globals__.get(name)
            yield name
            yield from _names_in(helper, seen) if isinstance(helper, FunctionType) else ()


def _code_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _code_names(constant) if isinstance(constant, CodeType) else ()
