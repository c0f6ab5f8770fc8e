"""Finds the framework's public functions that no declaration calls."""

from collections.abc import Iterator
from dataclasses import replace
from types import CodeType, FunctionType
from typing import Any

from ..._contract.messages import Coverage
from ..._frameworks import under_test
from ..binding import staged
from ..identity.digests import captured_values
from ..suite import in_suite
from .operator import Operator


def report() -> Coverage:
    """List the covered and the missing functions. The files of operators must already be imported.

    A function is covered if its name appears in an implementation or in one of its helpers. Nothing is run.
    """
    framework = under_test()
    called = {
        name for operator in _operators(Operator) for name in _names_in(operator.implementation_for(framework), set())
    }
    others = tuple(_coverage(*one, called) for one in framework.other_namespaces().items())
    return replace(_coverage(*framework.public_functions(), called), others=others)


def _coverage(namespace: str, functions: dict[str, set[str]], called: set[str]) -> Coverage:
    covered = sorted(name for name, aliases in functions.items() if aliases & called)
    return Coverage(namespace, tuple(covered), tuple(sorted(functions.keys() - set(covered))))


def _operators(base: type[Operator]) -> Iterator[type[Operator]]:
    for operator in base.__subclasses__():
        yield operator
        yield from _operators(operator)


def _names_in(function: Any, seen: set[Any]) -> Iterator[str]:
    function = function.prepare if isinstance(function, staged) else function
    if isinstance(function, str):
        yield function.rpartition(".")[2]
    elif isinstance(function, FunctionType) and in_suite(function.__module__) and function not in seen:
        seen.add(function)
        # A helper that makes implementations is given the name of the class or method to call.
        yield from (value for value in captured_values(function).values() if isinstance(value, str))
        for name in _code_names(function.__code__):
            helper = function.__globals__.get(name)
            yield name
            yield from _names_in(helper, seen) if isinstance(helper, FunctionType) else ()


def _code_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _code_names(constant) if isinstance(constant, CodeType) else ()
        yield from [constant] if isinstance(constant, str) and constant[:1].isupper() else ()
