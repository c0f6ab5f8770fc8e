"""A digest of the code that decides whether an answer is right, which changes only when that code's meaning may have.

It covers all that `prepare` reaches in the check's modules. Comments, annotations, the wording of errors, the order of
definitions, and the names of variables, helpers and private members don't count.
"""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ... import _bytecode
from .syntax import dump

_CATALOGUE = Path(__file__).parents[2]
_HARNESS = _CATALOGUE / "_harness"
# By their names. Code in any other module counts by its name alone.
MODULES = {
    path.stem: path
    for path in [
        *sorted(_HARNESS.glob("check/[!_.]*.py")),
        _HARNESS / "asv" / "prepared.py",
        _CATALOGUE / "_gpu" / "large_arrays.py",
    ]
}
_ROOTS = (("prepared", "prepare"), ("reference_process", "serve"))
# Methods in those modules that only time a case, or find room for it.
_NOT_THE_CHECK = {"warm_up", "warm_up_on_gpu", "gpu_clock", "is_warm", "run_batch", "_on_fresh_data", "restorer"}
_NOT_THE_CHECK |= {"_require_memory", "require_not_memoised", "output_elements", "on_shared_arguments"}
# The methods through which the check sees a framework's arrays.
_ADAPTERS = {name: _CATALOGUE / "_frameworks" / f"{name}.py" for name in ("base", "chainer", "cupy", "numpy", "torch")}
_ADAPTER_METHODS = {"to_host", "storage", "form", "address", "span", "has_layout", "is_bfloat16", "overwrite"}

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = (ast.FunctionDef, ast.Lambda, *_COMPREHENSIONS)
# A module, and a name at its top level.
_Global = tuple[str, str]


def check_digest() -> str:
    """It takes a tenth of a second, which every worker would pay, so it is kept as bytecode is."""
    files = [*MODULES.values(), *_ADAPTERS.values(), Path(__file__), Path(__file__).with_name("syntax.py")]
    sources = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    # The second is for a catalogue that is read-only.
    folders = [Path(__file__).with_name("__pycache__"), _bytecode.FOLDER]
    places = [Path(folder, "check_digest.txt") for folder in folders if folder]
    for kept in places:
        with suppress(OSError, ValueError):
            # Another worker may be writing it, so the part that vouches for it comes last.
            digest, made_from = kept.read_text().split()
            if made_from == sources:
                return digest
    digest = hashlib.sha256(_Rules().text().encode()).hexdigest()
    for kept in places:
        with suppress(OSError):
            kept.parent.mkdir(exist_ok=True)
            kept.write_text(f"{digest} {sources}")
    return digest


class _Rules:
    """Writes out each definition that is reached, with numbers for the names that mean nothing outside."""

    def __init__(self) -> None:
        self._definitions: dict[_Global, list[ast.stmt]] = defaultdict(list)
        # A name that stands for a whole module has "" as the second part.
        self._imports: dict[_Global, _Global] = {}
        self._reached: list[_Global] = []
        self._private: dict[str, int] = {}
        self._module = ""
        for module in MODULES:
            self._read(module)
        for adapter in _ADAPTERS:
            classes = [one for one in _parse(adapter).body if isinstance(one, ast.ClassDef)]
            methods = [one for owner in classes for one in owner.body if getattr(one, "name", "") in _ADAPTER_METHODS]
            self._definitions[adapter, ""] = methods

    def text(self) -> str:
        self._reached = [*_ROOTS, *(key for key in self._definitions if not key[1])]
        parts = []
        # The list grows as names are met.
        for module, name in self._reached:
            self._module = module
            for statement in self._definitions[module, name]:
                self._rename(statement, [], is_global=bool(name))
                parts.append(dump([statement]))
        return "\n".join(parts)

    def _read(self, module: str) -> None:
        for statement in _parse(module).body:
            match statement:
                case ast.Import(aliases):
                    self._imports |= {(module, one.asname or one.name): (one.name, "") for one in aliases}
                case ast.ImportFrom(source, aliases):
                    for one in aliases:
                        is_module = not source or one.name in MODULES
                        origin = (one.name, "") if is_module else (str(source).rpartition(".")[2], one.name)
                        self._imports[module, one.asname or one.name] = origin
                case (
                    ast.FunctionDef(name)
                    | ast.ClassDef(name)
                    | ast.Assign([ast.Name(name)])
                    | ast.AnnAssign(ast.Name(name))
                ):
                    self._definitions[module, name].append(statement)
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                    for target, value in zip(targets, values, strict=True):
                        self._definitions[module, ast.unparse(target)].append(ast.Assign([target], value))
                case ast.Expr(ast.Constant()):
                    pass
                case _:
                    # It may change anything, so it always counts.
                    self._definitions[module, ""].append(statement)

    def _rename(self, node: Any, scopes: Sequence[Mapping[str, str]], is_global: bool = False) -> None:
        match node:
            case ast.Name():
                node.id = self._name(node.id, scopes)
                return
            case ast.Attribute(ast.Name(owner)) if module := self._module_named(owner, scopes):
                # The same as for a name that is imported from that module.
                as_name: Any = node
                as_name.id, as_name.__class__ = self._global((module, node.attr)), ast.Name
                return
            case ast.Attribute():
                node.attr = self._member(node.attr)
            case ast.arg():
                node.arg = self._name(node.arg, scopes)
                return
            case ast.ExceptHandler(name=str(name)):
                node.name = self._name(name, scopes)
            case ast.Raise(ast.Call() as call) | ast.withitem(ast.Call(ast.Name("saying")) as call):
                call.args = []
            case ast.AnnAssign():
                node.annotation = ast.Constant(None)
            case ast.ClassDef():
                node.body = [one for one in node.body if getattr(one, "name", "") not in _NOT_THE_CHECK]
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            node.name = self._name(node.name, scopes) if scopes or is_global else self._member(node.name)
        if isinstance(node, _SCOPES):
            self._rename_scope(node, scopes)
            return
        for child in ast.iter_child_nodes(node):
            self._rename(child, scopes)

    def _rename_scope(self, node: Any, scopes: Sequence[Mapping[str, str]]) -> None:
        inside: list[Any]
        if isinstance(node, _COMPREHENSIONS):
            first, *others = node.generators
            outside, results = [first.iter], [one for one in ast.iter_child_nodes(node) if one not in node.generators]
            inside = [first.target, *first.ifs, *others, *results]
        else:
            defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
            outside = [*getattr(node, "decorator_list", ()), *defaults]
            inside = [one for one in ast.iter_child_nodes(node.args) if isinstance(one, ast.arg)]
            inside += node.body if isinstance(node.body, list) else [node.body]
        own = dict.fromkeys(name for one in inside for name in _bound_in(one))
        numbered = {name: f"{len(scopes)}.{number}" for number, name in enumerate(own)}
        for one in outside:
            self._rename(one, scopes)
        for one in inside:
            self._rename(one, [numbered, *scopes])

    def _name(self, name: str, scopes: Sequence[Mapping[str, str]]) -> str:
        local = next((scope[name] for scope in scopes if name in scope), None)
        return local or self._global((self._module, name))

    def _global(self, key: _Global) -> str:
        while key in self._imports:
            key = self._imports[key]
        if not key[1] or key not in self._definitions:
            return self._member(key[1]) or key[0]
        if key not in self._reached:
            self._reached.append(key)
        return str(self._reached.index(key))

    def _module_named(self, name: str, scopes: Sequence[Mapping[str, str]]) -> str | None:
        module, member = self._imports.get((self._module, name), ("", ""))
        return module if module in MODULES and not member and not any(name in scope for scope in scopes) else None

    def _member(self, name: str) -> str:
        is_private = name.startswith("_") and not name.endswith("__")
        return f"_{self._private.setdefault(name, len(self._private))}" if is_private else name


def _bound_in(node: Any) -> Iterator[str]:
    """The names that the node binds in its own scope."""
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name) | ast.ExceptHandler(name=str(name)):
            yield name
    if not isinstance(node, _SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from _bound_in(child)


def _parse(module: str) -> ast.Module:
    return ast.parse((MODULES | _ADAPTERS)[module].read_bytes())
