"""Reads a user's own code on the host, for its syntax, its imports and its version."""

import ast
import hashlib
import os
import re
import sys
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path

from ..contract.own_work import Harness
from ..model.verdict import Side
from ..project.source_tree import SourceTree
from ..system.errors import OpwatchError
from .notebooks import as_python, notebook_source
from .pytest_files import conftests_for
from .work import OwnWork

_PYTEST_PLUGIN = re.compile(r"(?:importorskip\('|import |from )(pytest_\w+)")


@dataclass(frozen=True)
class WorkCode:
    work: OwnWork

    @cached_property
    def source(self) -> str:
        """The script's text, as plain Python."""
        if self.work.script is None or self.work.test_files:
            return ""
        path = Path(self.work.script)
        try:
            return notebook_source(path) if path.suffix == ".ipynb" else as_python(decode_source(path.read_bytes()))
        except (SyntaxError, UnicodeError) as error:
            raise OpwatchError(f"{path} is not Python source in UTF-8: {error}.") from None

    @cached_property
    def _test_files(self) -> list[Path]:
        files = [Path(self.work.folder, file) for file in self.work.test_files]
        return list(dict.fromkeys(one for file in files for one in (file, *conftests_for(file))))

    @cached_property
    def _trees(self) -> list[ast.Module]:
        """The script's, the tests', or else the setup's and the statement's. Then those of the sides' setups."""
        return [*self._own_trees(), *self._side_setups]

    @cached_property
    def _side_setups(self) -> list[ast.Module]:
        setups = (_parse(self.work.settings[side].setup, f"--{side.label}-setup") for side in Side)
        return [tree for tree in setups if tree.body]

    def _own_trees(self) -> list[ast.Module]:
        work = self.work
        if work.test_files:
            return list(filter(None, map(_parse_if_valid, self._test_files)))
        if work.script:
            return [_parse(self.source, work.script)]
        trees = [_parse(work.setup, "--setup"), _parse(str(work.statement), "--stmt")]
        if not trees[1].body:
            raise OpwatchError("--stmt is empty.")
        if all(isinstance(node, ast.Import | ast.ImportFrom) for node in trees[1].body):
            raise OpwatchError(
                "--stmt only imports, which does nothing from the second time on. "
                "To time an import, put it inside a function, and pass --script FILE:FUNCTION."
            )
        return trees

    @cached_property
    def _imports(self) -> dict[str, list[Path]]:
        """Each top-level module that it or a file beside it imports, with that module's files if it is such a file."""
        found: dict[str, list[Path]] = {}
        pending = list(self._trees)
        while pending:
            for name in {name.partition(".")[0] for name in _imported_by(pending.pop())} - found.keys():
                found[name] = self._own_files(name)
                pending += filter(None, map(_parse_if_valid, found[name]))
        return found

    @property
    def imports(self) -> set[str]:
        return set(self._imports)

    def required_imports(self, but: Collection[str] = (), their_folder: Path | None = None) -> set[str]:
        """The installed modules that it can't do without. The packages in `but` are read only in `their_folder`."""
        is_suite = bool(self.work.test_files)
        # An import inside a function of a helper, or of one test among many, may never run.
        pending = [
            (tree, Path(self.work.folder), not is_suite) for tree in (self._side_setups if is_suite else self._trees)
        ]
        pending += [(tree, file.parent, False) for file in self._test_files if (tree := _parse_if_valid(file))]
        seen, required = set(self._test_files), set[str]()
        # Without a plugin that it treats as optional, every benchmark may be skipped.
        required.update(name for tree, *_ in pending for name in _PYTEST_PLUGIN.findall(ast.unparse(tree)))
        while pending:
            tree, folder, with_functions = pending.pop()
            for level, name in _unconditional_imports(tree, with_functions):
                top = name.partition(".")[0]
                roots = [[folder, *folder.parents][level - 1]] if level else self._import_roots
                roots = list(filter(None, [their_folder])) if top in but and not level else roots
                files = [file for root in roots for file in _files_of(root, name)]
                if not (level or files):
                    required.add(top)
                pending += [(one, file.parent, False) for file in set(files) - seen if (one := _parse_if_valid(file))]
                seen.update(files)
        supplied = {Harness.PYTEST: "pytest", Harness.PYPERF: "pyperf", None: ""}[self.work.harness]
        return required - {*sys.stdlib_module_names, *but, supplied, "_pytest", "__main__"}

    def may_find_nearby(self, module: str) -> bool:
        """Whether the user has a module of this name, which a stranger's package must not stand in for."""
        folder, inherited = Path(self.work.folder), os.environ.get("PYTHONPATH", "").split(os.pathsep)
        places = [*self._import_roots, *map(Path, filter(None, inherited))]
        if (library := SourceTree.around(folder)) and library.has_module(module):
            return True
        if any("sys.path" in ast.unparse(tree) for tree in self._trees):
            places += [one for top in (folder, folder.parent) for one in (top, *top.glob("*/"))]
        return any(os.path.exists(place / f"{module}.py") or any(place.glob(f"{module}/**/*.py")) for place in places)

    @cached_property
    def _import_roots(self) -> list[Path]:
        """pytest also puts the folders of tests on the import path."""
        folder = Path(self.work.folder)
        of_tests = (one for file in self._test_files for one in file.parents if one.is_relative_to(folder))
        return list(dict.fromkeys([folder, *(one for one in of_tests if not (one / "__init__.py").exists())]))

    @property
    def loaded_first(self) -> ast.Module:
        """The script, or a statement's setup."""
        return ast.Module([], []) if self.work.test_files else self._trees[0]

    @property
    def leading_imports(self) -> list[str]:
        """The statements that import installed modules before any other code, which might set a variable for them."""
        statements: list[str] = []
        for node in self.loaded_first.body:
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                continue
            is_import = isinstance(node, ast.Import | ast.ImportFrom)
            if not is_import or any(self._own_files(name.partition(".")[0]) for name in _imported_by(node)):
                break
            statements += [ast.unparse(node)] * (not self.work.harness or "pyperf" not in _imported_by(node))
        return statements

    @cached_property
    def version(self) -> str:
        """A digest of the code, the files beside it that it imports, and the size and date of those that it names."""
        work, text = self.work, "\n".join([*map(ast.unparse, self._trees), *self.work.arguments])
        own = [path.read_bytes() for _, paths in sorted(self._imports.items()) for path in paths]
        named = sorted(path for path in Path(work.folder).iterdir() if path.name in text and path.is_file())
        data = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in named]
        # Positions count too, since the notes on self-timed loops refer to them.
        trees = [ast.dump(tree, include_attributes=True) for tree in self._trees]
        return hashlib.sha256(repr((work, trees, own, data)).encode()).hexdigest()[:16]

    def _own_files(self, module: str) -> list[Path]:
        path = Path(self.work.folder, module)
        if (path / "__init__.py").is_file():
            return sorted(path.rglob("*.py"))
        return [file] if (file := path.with_name(f"{module}.py")).is_file() else []


def without_indent(lines: tuple[str, ...]) -> str:
    """Joins the values of a repeated option, as timeit does."""
    return textwrap.dedent("\n".join(lines))


def _parse(source: str | bytes, name: str) -> ast.Module:
    try:
        return ast.parse(source, name)
    except SyntaxError as error:
        # Python would read the line from the file of that name, which may be a notebook.
        lines = source.splitlines() if isinstance(source, str) else []
        line = "".join(lines[(error.lineno or 1) - 1 :][:1]).strip()
        hint = (
            " Of IPython's commands and prompts, only %timeit, %time and %env work."
            if line.startswith(("%", "!", ">>>", "In ["))
            else ""
        )
        raise OpwatchError(f"{name}, line {error.lineno or 1}: SyntaxError: {error.msg}.{hint}\n  {line}") from None
    except (ValueError, RecursionError) as error:
        raise OpwatchError(f"{name} is not Python source: {error}.") from None


def _parse_if_valid(path: Path) -> ast.Module | None:
    """An error in a file beside the script is reported if the script really imports it."""
    try:
        return _parse(path.read_bytes(), str(path))
    except OpwatchError:
        return None


def _imported_by(tree: ast.AST) -> list[str]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return names


def _unconditional_imports(node: ast.AST, with_functions: bool) -> Iterator[tuple[int, str]]:
    """Each with the level of a relative import. What a `try` or an `if` guards is optional."""
    if isinstance(node, ast.Import):
        yield from ((0, alias.name) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((node.level, ".".join(filter(None, [node.module, alias.name]))) for alias in node.names)
    is_optional = isinstance(node, ast.If) and "__name__" not in ast.unparse(node.test)
    is_optional |= isinstance(node, ast.Try) and bool(node.handlers)
    if not is_optional and (with_functions or not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)):
        for child in ast.iter_child_nodes(node):
            yield from _unconditional_imports(child, with_functions)


def _files_of(root: Path, module: str) -> list[Path]:
    """Those that importing it from this folder would run. Its last part may be only a name in a module."""
    parts = module.split(".")
    paths = (root.joinpath(*parts[:count]) for count in range(1, len(parts) + 1))
    return [file for path in paths for file in (path / "__init__.py", path.with_suffix(".py")) if os.path.isfile(file)]
