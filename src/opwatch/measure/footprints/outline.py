"""Splits a Python file into its functions, and the statements that run when it is imported.

Both are compared by their syntax trees, so comments, docstrings, layout and line numbers make no difference.
"""

import ast
import copy
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from importlib.util import decode_source

_Def = ast.FunctionDef | ast.AsyncFunctionDef
# Decorators that do nothing but call the function when it is used.
_PLAIN_DECORATORS = {
    *("property", "setter", "getter", "deleter", "cached_property"),
    *("staticmethod", "classmethod", "abstractmethod", "contextmanager", "overload"),
    *("array_function_dispatch", "set_module", "finalize_array_function_like"),
}


class Effect(Enum):
    """What running a statement can do."""

    # It defines a function, whose code shows in a trace whenever it matters.
    DEFINES = auto()
    IMPORTS = auto()
    # It gives names values, and does nothing else.
    BINDS = auto()
    # It creates a class.
    OPENS_CLASS = auto()
    ANYTHING = auto()


@dataclass(frozen=True)
class Statement:
    # Its syntax tree, after those of the classes and conditions around it. Statements are equal if this is.
    code: str
    effect: Effect = field(compare=False)
    line: int = field(compare=False)
    # The qualified name of the class whose body it is in. Empty at module level.
    scope: str = field(compare=False)
    binds: frozenset[str] = field(compare=False)
    # The names, attributes and strings that it uses.
    mentions: frozenset[str] = field(compare=False)


@dataclass(frozen=True)
class Function:
    """A function or method. Whatever is nested in it counts as part of it."""

    qualified_name: str
    first_line: int
    last_line: int
    # The conditions around it, and its source. Functions that agree in this need no closer look.
    text: str
    # Those conditions, and then its own syntax tree.
    nodes: tuple[ast.AST, ...]

    @property
    def code(self) -> str:
        return "".join(map(ast.dump, self.nodes))

    @cached_property
    def mentions(self) -> frozenset[str]:
        return _mentions(self.nodes[-1])


@dataclass
class Outline:
    statements: list[Statement] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    lines: Sequence[str] = ()
    docstrings: Sequence[str] = ()

    @classmethod
    def of(cls, source: bytes) -> "Outline":
        """Raises SyntaxError or ValueError."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
        outline = cls(lines=decode_source(source).split("\n"), docstrings=list(_take_docstrings(tree)))
        outline._add_all(tree.body, scope="", guards=())
        return outline

    @classmethod
    def of_any(cls, source: bytes) -> "Outline":
        """Empty for a file that can't be parsed."""
        try:
            return cls.of(source)
        except (SyntaxError, ValueError, RecursionError):
            return cls()

    def with_sources(self, names: Set[str]) -> set[str]:
        """These names, and those that this file's imports and assignments take their values from."""
        found, size = set(names), None
        while size != (size := len(found)):
            found.update(*(one.mentions for one in self._assignments if not found.isdisjoint(one.binds)))
        return found

    @cached_property
    def _assignments(self) -> list[Statement]:
        return [one for one in self.statements if one.effect != Effect.DEFINES and not one.mentions <= one.binds]

    def may_export(self, names: Set[str]) -> bool:
        """Whether `import *` may take one of these. Only an `__all__` of plain strings rules that out."""
        lists = [one for one in self.statements if "__all__" in one.binds | one.mentions]
        is_plain = len(lists) == 1 and lists[0].effect == Effect.BINDS
        is_plain = is_plain and all(word.startswith("'") for word in lists[0].mentions)
        return not is_plain or not lists[0].mentions.isdisjoint(map(as_string, names))

    def functions_unlike(self, other: "Outline") -> set[str]:
        """The qualified names of the functions that only one of the two has, or whose code differs."""
        ours, theirs = self.definitions, other.definitions
        return {
            name
            for name in ours.keys() | theirs.keys()
            if [one.text for one in ours.get(name, ())] != [one.text for one in theirs.get(name, ())]
            and [one.code for one in ours.get(name, ())] != [one.code for one in theirs.get(name, ())]
        }

    @cached_property
    def definitions(self) -> dict[str, list[Function]]:
        """By qualified name. A name can have several, as a property and its setter do."""
        by_name: dict[str, list[Function]] = {}
        for function in self.functions:
            by_name.setdefault(function.qualified_name, []).append(function)
        return by_name

    def _add_all(self, nodes: Iterable[ast.stmt], scope: str, guards: Sequence[ast.AST]) -> None:
        for node in nodes:
            if isinstance(node, ast.If):
                self._add(node.test, Effect.BINDS, scope, guards, line=node.lineno)
                self._add_all(node.body, scope, [*guards, node.test])
                self._add_all(node.orelse, scope, [*guards, ast.UnaryOp(ast.Not(), node.test)])
            elif isinstance(node, ast.ClassDef):
                header = copy.copy(node)
                header.body = []
                self._add(header, Effect.OPENS_CLASS, scope, guards, {node.name}, node.lineno)
                self._add_all(node.body, f"{scope}{node.name}.", guards)
            elif isinstance(node, _Def):
                self._add_function(node, scope, guards)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._add_imports(node, scope, guards)
            elif isinstance(node, ast.Try):
                self._add_try(node, scope, guards)
            elif not isinstance(node, ast.Pass):
                names = _assigned_names(node)
                self._add(node, Effect.BINDS if names else Effect.ANYTHING, scope, guards, names, node.lineno)

    def _add_function(self, node: _Def, scope: str, guards: Sequence[ast.AST]) -> None:
        first_line = min(one.lineno for one in [node, *node.decorator_list])
        last_line = node.end_lineno or first_line
        text = "\n".join([*map(ast.dump, guards), *self.lines[first_line - 1 : last_line]])
        self.functions.append(Function(scope + node.name, first_line, last_line, text, (*guards, node)))
        if all(_name_of_decorator(one) in _PLAIN_DECORATORS for one in node.decorator_list):
            header = copy.copy(node)
            header.body = []
            header.decorator_list = [one.func if isinstance(one, ast.Call) else one for one in node.decorator_list]
            for call in (one for one in node.decorator_list if isinstance(one, ast.Call)):
                self._append(call, Effect.BINDS, scope, guards, {node.name}, first_line)
            self._add(header, Effect.DEFINES, scope, guards, {node.name}, first_line)
        else:
            # Another decorator may compile or cache the function, whose code then shows in no trace.
            self._append(node, Effect.BINDS, scope, guards, {node.name}, first_line)

    def _add_imports(self, node: ast.Import | ast.ImportFrom, scope: str, guards: Sequence[ast.AST]) -> None:
        for alias in node.names:
            single = copy.copy(node)
            name = _imported_name(alias)
            # `import a.b` binds what `import a` does. The trace of the imports tells whether b is loaded.
            single.names = [alias if alias.asname else ast.alias(name)]
            self._add(single, Effect.ANYTHING if name == "*" else Effect.IMPORTS, scope, guards, {name}, node.lineno)
            *earlier, this = (statement for statement in self.statements if name in statement.binds)
            if earlier[-1:] == [this]:
                self.statements.pop()

    def _add_try(self, node: ast.Try, scope: str, guards: Sequence[ast.AST]) -> None:
        """It counts as one statement, because an error in one part decides whether the others run."""
        # A handler that raises an error has no part in an import that succeeds.
        node = copy.copy(node)
        node.handlers = [_emptied(one) if isinstance(one.body[-1], ast.Raise) else one for one in node.handlers]
        handlers = (part for handler in node.handlers for part in handler.body)
        parts = [one for one in (*node.body, *handlers, *node.orelse, *node.finalbody) if not isinstance(one, ast.Pass)]
        imports = [part for part in parts if isinstance(part, ast.Import | ast.ImportFrom)]
        imported = {_imported_name(alias) for part in imports for alias in part.names}
        assigned = [_assigned_names(part) for part in parts if part not in imports]
        effect = (
            Effect.ANYTHING if "*" in imported or not all(assigned) else Effect.BINDS if assigned else Effect.IMPORTS
        )
        self._add(node, effect, scope, guards, imported.union(*assigned), node.lineno)

    def _add(
        self,
        node: ast.AST,
        effect: Effect,
        scope: str,
        guards: Sequence[ast.AST],
        binds: Iterable[str] = (),
        line: int = 0,
    ) -> None:
        makes_a_call = any(isinstance(one, ast.Call) for one in _evaluated_now(node))
        self._append(node, Effect.ANYTHING if makes_a_call else effect, scope, guards, binds, line)

    def _append(
        self, node: ast.AST, effect: Effect, scope: str, guards: Sequence[ast.AST], binds: Iterable[str], line: int
    ) -> None:
        code = scope + "".join(map(ast.dump, [*guards, node]))
        mentions = frozenset().union(*map(_mentions, [*guards, node]))
        self.statements.append(Statement(code, effect, line, scope, frozenset(binds), mentions))


def _emptied(handler: ast.ExceptHandler) -> ast.ExceptHandler:
    return ast.ExceptHandler(handler.type, None, [])


def _take_docstrings(node: ast.AST) -> Iterator[str]:
    """Removes each from the tree."""
    if isinstance(node, ast.Module | ast.ClassDef | _Def) and (text := ast.get_docstring(node, False)) is not None:
        del node.body[0]
        yield text
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _take_docstrings(child)


def _name_of_decorator(node: ast.expr) -> str | None:
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "id", getattr(node, "attr", None))


def _imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _assigned_names(node: ast.stmt) -> set[str]:
    """The names that a plain assignment binds. Empty for anything else, such as `table[key] = value`."""
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return set()
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    parts = [part for target in targets for part in ast.walk(target)]
    if any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts):
        return set()
    return {part.id for part in parts if isinstance(part, ast.Name)}


def _evaluated_now(node: ast.AST) -> Iterator[ast.AST]:
    """Like ast.walk, but without the bodies of lambdas."""
    yield node
    for child in [node.args] if isinstance(node, ast.Lambda) else ast.iter_child_nodes(node):
        yield from _evaluated_now(child)


def as_string(text: str) -> str:
    """How a string is told from a name among what a statement mentions."""
    return f"'{text}'"


def _mentions(tree: ast.AST) -> frozenset[str]:
    words = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            words.add(node.id)
        elif isinstance(node, ast.Attribute):
            words.add(node.attr)
        elif isinstance(node, ast.alias):
            words.add(node.name.rpartition(".")[2])
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            words.add(as_string(node.value))
            words.update(map(as_string, [] if " " in node.value else re.findall(r"\w+", node.value)))
    return frozenset(words)
