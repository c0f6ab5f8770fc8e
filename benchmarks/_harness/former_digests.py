"""Digests as release 0.1.0 computed them, which left out what arrays, partials and classes hold.

The host uses them to recognise that release's results for a user's operator. They must never change.
"""

import ast
import hashlib
from types import FunctionType, ModuleType, NoneType
from typing import Any

from .binding import staged
from .digests import captured_values, is_declaration_code
from .suite import in_suite
from .syntax import definitions_of, dump


def former_fingerprint(*parts: Any) -> str:
    return hashlib.sha256(_describe(parts, set()).encode()).hexdigest()


def _describe(value: Any, seen: set[FunctionType]) -> str:
    if isinstance(value, staged):
        return f"staged {_describe(value.prepare, seen)}"
    if isinstance(value, FunctionType) and is_declaration_code(value):
        return "again" if value in seen else _describe_function(value, seen)
    if isinstance(value, dict):
        return _describe(list(value.items()), seen)
    if isinstance(value, tuple | list):
        return f"[{','.join(_describe(item, seen) for item in value)}]"
    if isinstance(value, set | frozenset):
        return str(sorted(_describe(item, seen) for item in value))
    if isinstance(value, str | bytes | int | float | complex | NoneType):
        return repr(value)
    if hasattr(value, "__wrapped__") and is_declaration_code(value):
        return _describe(value.__wrapped__, seen)
    return str(getattr(value, "__name__", type(value).__name__)).rpartition(".")[2]


def _describe_function(function: FunctionType, seen: set[FunctionType]) -> str:
    seen.add(function)
    definitions, scope = definitions_of(function), {**function.__globals__, **captured_values(function)}
    used = {}
    for node in (node for definition in definitions for node in ast.walk(definition)):
        if isinstance(node, ast.Name) and node.id in scope and node.id not in function.__code__.co_varnames:
            used[node.id] = scope[node.id]
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = scope.get(node.value.id)
            if isinstance(owner, ModuleType) and in_suite(owner.__name__):
                used[f"{node.value.id}.{node.attr}"] = getattr(owner, node.attr, None)
    return dump(definitions) + _describe([sorted(used.items()), function.__defaults__], seen)
