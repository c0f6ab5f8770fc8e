"""Digests as release 0.1.0 computed them, which left out what arrays, partials and classes hold.

The host uses them to recognise that release's results for a user's operator. They must never change, and they need
the operator's live code, so only a worker can compute them.
"""

import ast
import hashlib
from types import FunctionType, ModuleType, NoneType
from typing import Any

from ..binding import staged
from ..suite import in_suite
from .digests import Describer, captured_values, is_declaration_code, name_of
from .syntax import definitions_of, dump

_AS_TODAY = (staged, FunctionType, dict, tuple, list, set, frozenset, str, bytes, int, float, complex, NoneType)


def former_fingerprint(*parts: Any) -> str:
    return hashlib.sha256(_FormerDescriber().describe(parts).encode()).hexdigest()


class _FormerDescriber(Describer):
    def describe(self, value: Any) -> str:
        is_wrapper = hasattr(value, "__wrapped__") and is_declaration_code(value)
        return super().describe(value) if is_wrapper or isinstance(value, _AS_TODAY) else name_of(value)

    def _function(self, function: FunctionType) -> str:
        definitions, scope = definitions_of(function), {**function.__globals__, **captured_values(function)}
        used = {}
        for node in (node for definition in definitions for node in ast.walk(definition)):
            if isinstance(node, ast.Name) and node.id in scope and node.id not in function.__code__.co_varnames:
                used[node.id] = scope[node.id]
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                owner = scope.get(node.value.id)
                if isinstance(owner, ModuleType) and in_suite(owner.__name__):
                    used[f"{node.value.id}.{node.attr}"] = getattr(owner, node.attr, None)
        return dump(definitions) + self.describe([sorted(used.items()), function.__defaults__])
