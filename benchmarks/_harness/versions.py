"""Series versions: digests of a declaration's syntax trees.

Comments, docstrings, annotations, formatting and the Python version don't affect a digest. Names do, including those
of local variables and of helpers, so renaming one in an implementation or in `inputs` starts a new series.
"""

import ast
import hashlib
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

from .._frameworks import under_test
from . import checks
from .binding import staged
from .declaration import Declaration
from .suite import in_suite
from .syntax import definitions_of, dump, parse

# Increase it when an edit to the harness changes the inputs or how they are timed. That ends every series.
TIMING_METHOD = 1
# Increase it when the checks get stricter, so that cached builds are checked again.
CHECK_METHOD = 1


def work_version(operator: type[Declaration], direction: str, sampling: tuple[Any, ...]) -> str:
    """A digest of what a pass runs on the framework under test, and of how it is sampled."""
    framework = under_test()
    method = (TIMING_METHOD, framework.method, *sampling)
    work = [
        operator.inputs,
        operator.implementation_for(framework),
        operator.differentiable,
        framework.name in operator.spends_graph,
    ]
    if direction == "backward":
        work.append(operator.backward_implementation_for(framework))
    return fingerprint(direction, method, work)


def check_version(operator: type[Declaration]) -> str:
    """A digest of what decides whether an answer is right. When it changes, builds are checked again."""
    expectations = (operator.reference, operator.gradient_reference, operator.checked_with, operator.keeps_layout)
    return fingerprint(CHECK_METHOD, _rules(), expectations)


@cache
def _rules() -> str:
    return fingerprint(dump(parse(checks.__file__).body))


def fingerprint(*parts: Any) -> str:
    """A digest of plain values and functions. Functions of the harness and of other packages count by name only."""
    return hashlib.sha256(_describe(parts, set()).encode()).hexdigest()


def _describe(value: Any, seen: set[FunctionType]) -> str:
    if isinstance(value, staged):
        return f"staged {_describe(value.prepare, seen)}"
    if isinstance(value, FunctionType) and _is_declaration_code(value.__module__):
        return _describe_function(value, seen)
    if isinstance(value, dict):
        return _describe(list(value.items()), seen)
    if isinstance(value, tuple | list):
        return f"[{','.join(_describe(item, seen) for item in value)}]"
    if isinstance(value, set | frozenset):
        return str(sorted(_describe(item, seen) for item in value))
    if isinstance(value, str | bytes | int | float | complex | None):
        return repr(value)
    if hasattr(value, "__wrapped__") and _is_declaration_code(value.__module__):
        return _describe(value.__wrapped__, seen)
    return str(getattr(value, "__name__", type(value).__name__)).rpartition(".")[2]


def _is_declaration_code(module: str) -> bool:
    return in_suite(module) and "._harness" not in module


def _describe_function(function: FunctionType, seen: set[FunctionType]) -> str:
    """Describe a function's code, and the helpers, constants and captured values that it uses."""
    if function in seen:
        return "again"
    seen.add(function)
    code = function.__code__
    definitions = definitions_of(function)
    scope = dict(function.__globals__)
    scope.update(zip(code.co_freevars, (c.cell_contents for c in function.__closure__ or ()), strict=True))
    used = {}
    for node in (node for definition in definitions for node in ast.walk(definition)):
        if isinstance(node, ast.Name) and node.id in scope and node.id not in code.co_varnames:
            used[node.id] = scope[node.id]
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = scope.get(node.value.id)
            if isinstance(owner, ModuleType) and in_suite(owner.__name__):
                used[f"{node.value.id}.{node.attr}"] = getattr(owner, node.attr, None)
    return dump(definitions) + _describe([sorted(used.items()), function.__defaults__], seen)
