"""An operator's names in the frameworks. They are read from its declaration, so no framework has to be installed."""

import ast
from types import FunctionType
from typing import Any

from ..._frameworks import ADAPTERS
from ..identity.syntax import definitions_of
from .declaration import Declaration


def aliases_of(operator: type[Declaration]) -> list[str]:
    """The class's own `aliases`, or else the function that each implementation consists of."""
    names = vars(operator).get("aliases")
    if isinstance(names, str):
        raise TypeError(f"`aliases` of {operator.__name__} must be a list of names, such as [{names!r}]")
    if names is None:
        paths = [only_function(operator.implementation_for(adapter)) for adapter in ADAPTERS.values()]
        names = [path.rpartition(".")[2] for path in paths if path]
    return sorted({name for name in names if name and name != operator.name})


def only_function(implementation: Any) -> str | None:
    """The dotted name of the framework's function whose result the implementation returns, if it uses no other."""
    if isinstance(implementation, str):
        return implementation
    if not isinstance(implementation, FunctionType) or not (definitions := definitions_of(implementation)):
        return None
    body = definitions[0].body
    result = getattr(body[-1], "value", None) if isinstance(body, list) else body
    while isinstance(result, ast.Subscript):
        result = result.value
    api = implementation.__code__.co_varnames[:1]
    calls = [node for node in ast.walk(definitions[0]) if isinstance(node, ast.Call) and _root(node.func) in api]
    if calls == [result] and isinstance(calls[0].func, ast.Attribute):
        return ast.unparse(calls[0].func).partition(".")[2]
    return None


def _root(node: ast.expr) -> str | None:
    """`torch`, for `torch.nn.functional.relu`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
