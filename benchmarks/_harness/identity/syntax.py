"""Finds a function's syntax tree, and writes a tree as text that no Python version or formatting affects."""

import ast
import linecache
from collections import defaultdict
from functools import cache
from types import FunctionType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda


@cache
def parse(filename: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(filename)))


def definitions_of(function: FunctionType) -> list[Definition]:
    """The functions and lambdas that start on the same line as this one. Usually that is the function alone."""
    return _definitions(function.__code__.co_filename)[function.__code__.co_firstlineno]


@cache
def _definitions(filename: str) -> dict[int, list[Definition]]:
    by_line = defaultdict(list)
    for node in _walk(parse(filename)):
        if isinstance(node, Definition):
            decorators = getattr(node, "decorator_list", [])
            by_line[(decorators[0] if decorators else node).lineno].append(node)
    return by_line


@cache
def names_in(tree: ast.AST) -> list[ast.AST]:
    """The nodes that can refer to a value. Cached, like `dump_once`, because many operators share a helper."""
    return [node for node in _walk(tree) if isinstance(node, ast.Name | ast.Attribute | ast.ImportFrom)]


@cache
def dump_once(definition: Definition) -> str:
    return dump(definition)


def statements_binding(filename: str, name: str) -> list[ast.stmt]:
    """The file's top-level statements that define or assign to `name`."""
    return _bindings(filename).get(name, [])


@cache
def _bindings(filename: str) -> dict[str, list[ast.stmt]]:
    by_name = defaultdict(list)
    for statement in parse(filename).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names = {statement.name}
        elif isinstance(statement, ast.ImportFrom):
            names = {alias.asname or alias.name for alias in statement.names}
        elif isinstance(statement, ast.Assign):
            names = {name for target in statement.targets for name in names_bound_in(target)}
        else:
            names = names_bound_in(statement)
        for name in names:
            by_name[name].append(statement)
    return by_name


def names_bound_in(tree: ast.AST) -> set[str]:
    """The names that are assigned to or are arguments, at any depth."""
    nodes = _walk(tree)
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return assigned | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _walk(tree: ast.AST) -> list[ast.AST]:
    """What `ast.walk` gives, in the same order and a third of the time."""
    nodes = [tree]
    for node in nodes:
        for field in node._fields:
            value = getattr(node, field, None)
            if isinstance(value, list):
                nodes += [item for item in value if isinstance(item, ast.AST)]
            elif isinstance(value, ast.AST):
                nodes.append(value)
    return nodes


def dump(node: Any) -> str:
    # ast.dump would do, but its output changes between Python versions.
    if isinstance(node, list):
        return ",".join(dump(item) for item in node if not _is_docstring(item))
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = (
        f"{name}={dump(value)}"
        for name, value in ast.iter_fields(node)
        if value not in (None, []) and name not in ("annotation", "returns") and (name, value) != ("is_lazy", 0)
    )
    return f"{type(node).__name__}({' '.join(fields)})"


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
