"""Digests of a declaration's code, and of the helpers and values that the code uses.

Comments, docstrings, annotations, formatting and the Python version don't affect a digest. Names do, including those
of local variables and of helpers. Functions of the harness and of other packages count by name only.
"""

import ast
import contextlib
import dataclasses
import hashlib
import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from operator import attrgetter, itemgetter, methodcaller
from types import FunctionType, MethodType, ModuleType, NoneType, SimpleNamespace, UnionType
from typing import Any

import numpy as np

from ..binding import staged
from ..suite import in_suite
from .syntax import definitions_of, dump, dump_once, names_bound_in, names_in, statements_binding

# Values whose `repr` says everything about them, in every process.
_LITERALS = (range, slice, Decimal, Fraction, np.dtype, attrgetter, itemgetter, methodcaller, bytearray)


class Digested(ABC):
    """An object of the harness that counts by what it holds, and not by its name alone."""

    @abstractmethod
    def digested(self) -> list[Any]: ...


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(describe(parts).encode()).hexdigest()


def describe(value: Any) -> str:
    return Describer().describe(value)


class Describer:
    """Writes a value as the text that is digested."""

    def __init__(self) -> None:
        # By id, and kept alive so that no id is used twice. Functions and objects may refer to themselves.
        self._seen: dict[int, Any] = {}

    def describe(self, value: Any) -> str:
        if isinstance(value, staged):
            return f"staged {self.describe(value.prepare)}"
        if isinstance(value, FunctionType) and is_declaration_code(value):
            return self._function(value) if self._is_new(value) else "again"
        if isinstance(value, Mapping):
            return self.describe(list(value.items()))
        if isinstance(value, tuple | list):
            return f"[{','.join(self.describe(item) for item in value)}]"
        if isinstance(value, set | frozenset):
            return str(sorted(self.describe(item) for item in value))
        if isinstance(value, (str, bytes, int, float, complex, NoneType, *_LITERALS)):
            return repr(value)
        if hasattr(value, "__wrapped__") and is_declaration_code(value):
            return self.describe(value.__wrapped__)
        name, contents = name_of(value), _contents(value)
        return name + self.describe(contents) if contents and self._is_new(value) else name

    def _is_new(self, value: Any) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new

    def _function(self, function: FunctionType) -> str:
        """Describe a function's code, and the helpers, constants and captured values that it uses."""
        code = function.__code__
        definitions = definitions_of(function)
        scope = {**function.__globals__, **captured_values(function)}
        used: dict[str, Any] = {}
        pending: list[tuple[ast.AST, tuple[str, ...]]] = [(node, code.co_varnames) for node in definitions]
        while pending:
            tree, local_names = pending.pop()
            for node in names_in(tree):
                if not isinstance(node, ast.Name):
                    used.update(_members_used(node, scope))
                elif node.id in local_names or node.id in used:
                    continue
                elif node.id in scope:
                    used[node.id] = scope[node.id]
                elif (later := statements_binding(code.co_filename, node.id)) and node.id not in names_bound_in(tree):
                    # It is defined further down the file, which has not run yet.
                    used[node.id] = dump(later)
                    pending += [(statement, ()) for statement in later]
        defaults = [function.__defaults__, *([function.__kwdefaults__] if function.__kwdefaults__ else [])]
        return ",".join(map(dump_once, definitions)) + self.describe([sorted(used.items()), *defaults])


def name_of(value: Any) -> str:
    if isinstance(value, UnionType):
        return "UnionType"  # Python 3.14 renamed it.
    return str(getattr(value, "__name__", type(value).__name__)).rpartition(".")[2]


def is_declaration_code(value: Any) -> bool:
    module = getattr(value, "__module__", None) or ""
    return in_suite(module) and "._harness" not in module


def captured_values(function: Any) -> dict[str, Any]:
    captured = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            captured[name] = cell.cell_contents
    return captured


def _members_used(node: ast.AST, scope: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """What the node takes from a module of the suite, or from another declaration."""
    if isinstance(node, ast.Attribute):
        owner = _resolve(node.value, scope)
        if _is_namespace(owner):
            yield ast.unparse(node), getattr(owner, node.attr, None)
    elif isinstance(node, ast.ImportFrom) and (node.level or in_suite(node.module or "")):
        # A module that can't be imported here fails the case when it runs.
        with contextlib.suppress(Exception):
            module = importlib.import_module("." * node.level + (node.module or ""), scope["__package__"])
            for alias in node.names:
                yield f"import {alias.name}", getattr(module, alias.name)


def _resolve(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Attribute) and _is_namespace(owner := _resolve(node.value, scope)):
        return getattr(owner, node.attr, None)
    return scope.get(node.id) if isinstance(node, ast.Name) else None


def _is_namespace(value: Any) -> bool:
    """Whether only the members in use count. A declaration's other members, such as its cases, must not."""
    if isinstance(value, ModuleType):
        return in_suite(value.__name__)
    return isinstance(value, type) and hasattr(value, "implementation_for")


def _contents(value: Any) -> list[Any]:
    """What an object holds, besides its name. Empty for the objects of other packages."""
    if isinstance(value, ModuleType) or _is_namespace(value):
        return []
    if isinstance(value, type):
        if not is_declaration_code(value) or issubclass(value, Exception):
            return []
        written = {name: member for name, member in vars(value).items() if _is_written_member(name, member)}
        return [written, value.__bases__]
    if isinstance(value, partial):
        return [value.func, value.args, sorted(value.keywords.items())]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__] if is_declaration_code(value.__func__) else []
    if isinstance(value, classmethod | property):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, np.vectorize):
        return [value.pyfunc]
    if isinstance(value, Enum):
        return [value.name, value.value]
    if isinstance(value, Digested):
        return value.digested()
    if isinstance(value, np.ndarray | np.generic):
        return _array_contents(np.asarray(value))
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        return [str(value.dtype), value.tolist()]
    if isinstance(value, SimpleNamespace) or is_declaration_code(type(value)):
        fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        return [type(value), {name: getattr(value, name, None) for name in fields} or getattr(value, "__dict__", {})]
    return []


def _is_written_member(name: str, member: Any) -> bool:
    """False for what Python adds to a class, which differs between its versions."""
    if isinstance(member, FunctionType):
        return bool(definitions_of(member)) and is_declaration_code(member)
    return not (name.startswith("_") and name.endswith("_")) and name != "_abc_impl"


def _array_contents(array: np.ndarray) -> list[Any]:
    if array.dtype.hasobject:
        return [array.tolist()]
    if array.dtype == np.float64:
        # The last bits of a computed constant differ between NumPy's versions and between processors.
        mantissa, exponent = np.frexp(array)
        data = mantissa.astype(np.float32).tobytes() + exponent.tobytes()
    else:
        data = array.tobytes()
    return [str(array.dtype), array.shape, hashlib.sha256(data).hexdigest()]
