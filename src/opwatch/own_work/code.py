"""Reads a user's own code on the host, for its syntax, its imports and its version."""

import ast
import hashlib
import re
import textwrap
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path

from ..system.errors import OpwatchError
from ..system.files import MAX_EDITED_MB, require_size
from .work import OwnWork

_IPYTHON_TIMING = re.compile(r"^([ \t]*)%(timeit|time)(?: +-[nrp] ?\d+| +-[qo])* +(.+)$", re.MULTILINE)


@dataclass(frozen=True)
class WorkCode:
    work: OwnWork

    @cached_property
    def source(self) -> str:
        """The script's text, with IPython's two timing commands turned into Python."""
        if self.work.script is None:
            return ""
        path = Path(self.work.script)
        require_size(path, MAX_EDITED_MB)
        try:
            return _IPYTHON_TIMING.sub(_as_python, decode_source(path.read_bytes()))
        except (SyntaxError, UnicodeError) as error:
            raise OpwatchError(f"{path} is not Python source in UTF-8: {error}.") from None

    @cached_property
    def _trees(self) -> list[ast.Module]:
        """The script's, or else the setup's and the statement's."""
        work = self.work
        if work.script:
            return [_parse(self.source, work.script)]
        trees = [_parse(work.setup, "--setup"), _parse(str(work.statement), "--stmt")]
        if not trees[1].body:
            raise OpwatchError("--stmt is empty.")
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

    @property
    def leading_imports(self) -> list[str]:
        """The statements that import installed modules before any other code, which might set a variable for them."""
        statements: list[str] = []
        for node in self._trees[0].body:
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                continue
            is_import = isinstance(node, ast.Import | ast.ImportFrom)
            if not is_import or any(self._own_files(name.partition(".")[0]) for name in _imported_by(node)):
                break
            statements.append(ast.unparse(node))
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


def _as_python(command: re.Match[str]) -> str:
    indent, name, statement = command.groups()
    if name == "time":
        return indent + statement
    return f"{indent}__import__('timeit').Timer({statement!r}, globals={{**globals(), **locals()}}).autorange()"


def _parse(source: str | bytes, name: str) -> ast.Module:
    try:
        return ast.parse(source, name)
    except SyntaxError as error:
        line = (error.text or "").strip()
        hint = (
            " Of IPython's commands and prompts, only %timeit and %time work."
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
