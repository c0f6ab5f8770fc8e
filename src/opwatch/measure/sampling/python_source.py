"""Finds the functions in Python files, so that a profile knows each by its qualified name and its code."""

import ast
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path


@dataclass(frozen=True)
class Definition:
    qualified_name: str
    first_line: int
    last_line: int
    node: ast.FunctionDef

    @cached_property
    def code(self) -> str:
        """Its syntax tree, which leaves out comments, the docstring and line numbers."""
        node = self.node
        body = node.body[1:] if ast.get_docstring(node) else node.body
        return "".join(ast.dump(part) for part in [node.args, *node.decorator_list, *body])


@cache
def definitions(path: str, around_line: int | None = None) -> list[Definition]:
    """The functions in a source file, or those that hold a line. A nested one comes after the one around it."""
    if around_line is not None:
        return [one for one in definitions(path) if one.first_line <= around_line <= one.last_line]
    try:
        return _definitions_in(Path(path).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return []


@cache
def _definitions_in(source: bytes) -> list[Definition]:
    """Most files are the same on both sides, and parsing is the main cost of comparing two profiles."""

    def walk(node: ast.AST, prefix: str) -> list[Definition]:
        found = []
        # An expression holds no definition.
        for child in (one for one in ast.iter_child_nodes(node) if not isinstance(one, ast.expr)):
            name = child.name if isinstance(child, ast.FunctionDef | ast.ClassDef) else None
            if isinstance(child, ast.FunctionDef):
                first = min([child.lineno, *(decorator.lineno for decorator in child.decorator_list)])
                found.append(Definition(f"{prefix}{name}", first, child.end_lineno or first, child))
            found += walk(child, f"{prefix}{name}." if name else prefix)
        return found

    return walk(ast.parse(source), "")
