"""Turns the difference between two builds into a list of things to watch for while a case runs."""

import re
from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache, cached_property
from itertools import accumulate
from pathlib import PurePosixPath

from ...contract.messages import ImportTrace, Watch
from ...model.verdict import Side
from .outline import Effect, Outline, Statement, as_string
from .trees import ASV_FILES, Tree, import_path

# Python reads these variables of a module itself, to decide what an import finds.
_STEERS_IMPORTS = {"__all__", "__path__"}
# Tools such as setuptools-scm write these anew for every commit, so they count only where code names them.
_VERSION_STAMP = re.compile(r"(__)?((full_|short_|git_)?version(_tuple|_info)?|commit_id|git_revision)(__)?")
# The same goes for these files, in which a build writes down its version, its compilers and its folders.
_BUILD_RECORDS = ("/version.py", "/_version.py", "/__config__.py")


class MayReachAnyCase(Exception):
    """The change can't be pinned to particular cases. The message says why."""


class Analysis:
    """Starts from the statements that differ, and follows the names that they bind through all that imports run."""

    def __init__(self, trees: tuple[Tree, Tree], imports: tuple[ImportTrace, ImportTrace], files: list[str]) -> None:
        """`files` are the Python files that differ."""
        self._trees, self._imports, self._files = trees, imports, files
        self._outline = cache(self._parse)
        self._source = cache(lambda side, file: trees[side].read(file))
        self._imported = imports[0].files | imports[1].files
        # Qualified names, by file.
        self._functions: dict[str, set[str]] = defaultdict(set)
        # The next three become the fields of a Watch. asv's variable for the commit differs in any two builds.
        self._names: set[str] = {"ASV_COMMIT"}
        self._names_in: dict[str, set[str]] = defaultdict(set)
        self._strings: set[str] = set()
        # The first variable that an edit gives another value, if there is one.
        self._variable: str | None = None
        self._files_with_variables: set[str] = set()
        self._has_changed_docstring = False
        if trees[0].distributions != trees[1].distributions:
            # A version is read from that file, by importlib.metadata.
            self._strings.add("METADATA")
            self._names.add("__version__")

    def compare_functions(self) -> frozenset[str]:
        """Returns the labels of the functions that the head has added or edited. Raises MayReachAnyCase."""
        for file in self._files:
            self._compare_functions(file)
        return frozenset(label for spans in self._spans(Side.HEAD).values() for _, _, label in spans)

    def follow_imports(self) -> None:
        """Raises MayReachAnyCase."""
        base, head = self._imports
        if doubt := base.doubt or head.doubt:
            raise MayReachAnyCase(f"importing the benchmarks {doubt}")
        if others := base.other_modules ^ head.other_modules:
            raise MayReachAnyCase(f"only one side imports {min(others)}")
        for file in sorted({*self._files, *(base.files ^ head.files)} & self._imported):
            self._compare_statements(file)
        self._compare_import_order()
        self._follow_names()
        if used := self._names & (base.benchmark_words | head.benchmark_words):
            raise MayReachAnyCase(f"{min(used)} may differ, and importing the benchmarks uses it")
        if self._variable and (reader := base.looks_up_names or head.looks_up_names):
            raise MayReachAnyCase(
                f"{self._variable} differs, and {import_path(reader)} may read it by a computed name at import"
            )

    def watch(self, side: Side) -> Watch:
        return Watch(
            root=str(self._trees[side].root),
            unseen=ASV_FILES,
            functions=self._spans(side),
            names=frozenset(self._names),
            names_in_file={file: frozenset(names) for file, names in self._names_in.items() if names},
            strings=frozenset(self._strings),
            has_changed_variable=self._variable is not None,
            has_changed_docstring=self._has_changed_docstring,
            files=frozenset(self._files) - self._imported,
        )

    def _parse(self, side: Side, file: str) -> Outline:
        try:
            return Outline.of(self._source(side, file))
        except (SyntaxError, ValueError, RecursionError):
            if file in self._imported:
                raise MayReachAnyCase(f"{file} can't be parsed") from None
            return Outline()

    def _spans(self, side: Side) -> dict[str, list[tuple[int, int, str]]]:
        return {
            file: [
                (function.first_line, function.last_line, f"{import_path(file)}:{function.qualified_name}")
                for function in self._outline(side, file).functions
                if function.qualified_name in names
            ]
            for file, names in self._functions.items()
            if names
        }

    def _compare_functions(self, file: str) -> None:
        base, head = (self._outline(side, file) for side in Side)
        if base.docstrings != head.docstrings:
            self._has_changed_docstring = True
            self._names_in[file].add("__doc__")
        for name in base.functions_unlike(head):
            self._functions[file].add(name)
            if "." not in name:
                # Its own file may hand it to a compiler, in which case it shows in no trace.
                self._names_in[file].add(name)

    def _compare_statements(self, file: str) -> None:
        """A file that only one side imports counts as empty on the other."""
        base, head = (
            self._outline(side, file).statements if file in self._imports[side].files else [] for side in Side
        )
        on_both_sides = set(_bindings(base)) & set(_bindings(head))
        matcher = SequenceMatcher(None, base, head, autojunk=False)
        for tag, base_start, base_end, head_start, head_end in matcher.get_opcodes():
            if tag != "equal":
                removed, added = base[base_start:base_end], head[head_start:head_end]
                for statement in removed + added:
                    # Imports are often sorted again, which changes nothing unless two of them bind one name.
                    was_moved = statement in base and statement in head and _is_only_binding(statement, base, head)
                    if was_moved and statement.effect == Effect.IMPORTS and _has_passed_others(statement, base, head):
                        raise MayReachAnyCase(
                            f"the import on line {statement.line} of {file} has moved past other code"
                        )
                    if not (was_moved and statement.effect in (Effect.IMPORTS, Effect.DEFINES)):
                        is_rebinding = any(binding in on_both_sides for binding in _bindings([statement]))
                        self._note_changed(file, statement, is_rebinding, is_edited=True)

    def _compare_import_order(self) -> None:
        """Where two modules patch the same thing, the one that is imported last wins."""
        shared = set(self._imports[0].order) & set(self._imports[1].order)
        base, head = ([module for module in dict.fromkeys(trace.order) if module in shared] for trace in self._imports)
        place_in_head = {module: place for place, module in enumerate(head)}
        furthest_so_far = accumulate((place_in_head[module] for module in base), max)
        for place, (module, furthest) in enumerate(zip(base, furthest_so_far, strict=True)):
            if place == place_in_head[module] == furthest:
                continue
            if module not in self._imported or any(
                one.effect == Effect.ANYTHING for one in self._outline(Side.BASE, module).statements
            ):
                raise MayReachAnyCase(f"{module} is imported at another point, and may patch other modules")

    @cached_property
    def _star_imported(self) -> set[str]:
        """The last names of the modules in `from module import *`. An empty name stands for a package's own."""
        sources = (self._source(side, file) for side in Side for file in self._imports[side].files)
        lines = (line for source in sources if re.search(rb"import\s*\*", source) for line in source.splitlines())
        return {found[1].decode() for line in lines if (found := re.search(rb"(\w*)\s+import\s*\*", line))}

    def _is_star_imported(self, file: str, names: frozenset[str]) -> bool:
        path = PurePosixPath(file)
        is_source = self._star_imported & ({"", path.parent.name} if path.stem == "__init__" else {path.stem})
        return bool(is_source) and any(self._outline(side, file).may_export(names) for side in Side)

    def _note_changed(
        self, file: str, statement: Statement, is_rebinding: bool = True, is_edited: bool = False
    ) -> None:
        effect, names = statement.effect, statement.binds
        if file.endswith(_BUILD_RECORDS) and names and effect in (Effect.BINDS, Effect.ANYTHING) and "*" not in names:
            # Every asv benchmark has a `version` too, and a flag derived from it, such as `release`, is as common.
            self._names |= {name for name in names if is_edited or _VERSION_STAMP.fullmatch(name)} - {"version"}
            self._names_in[file] |= names
            return
        what = "differs" if is_edited else "uses changed code"
        if effect == Effect.ANYTHING:
            raise MayReachAnyCase(f"line {statement.line} of {file} {what}, and runs at import")
        if not statement.scope and (steering := names & _STEERS_IMPORTS):
            raise MayReachAnyCase(f"{min(steering)} in {file} {what}, and decides what imports find")
        # Only a package's imports are meant for other code to see.
        if not is_rebinding and (effect != Effect.IMPORTS or file.endswith("__init__.py")):
            self._strings |= names
        if effect == Effect.DEFINES:
            self._functions[file] |= {statement.scope + name for name in names}
        elif statement.scope and any(name.startswith("__") for name in names):
            # Python itself reads an attribute such as __slots__, so no code needs to name it.
            self._note_class_changed(file, statement.scope)
        elif effect == Effect.BINDS or is_rebinding or statement.scope or self._is_star_imported(file, names):
            self._names |= names
            if effect == Effect.BINDS:
                self._files_with_variables.add(file)
            if is_edited and names and not all(map(_VERSION_STAMP.fullmatch, names)):
                self._variable = self._variable or f"{min(names)} in {file}"
            if effect == Effect.OPENS_CLASS:
                self._note_class_changed(file, f"{statement.scope}{min(names)}.")
        else:
            self._names_in[file] |= names

    def _note_class_changed(self, file: str, scope: str) -> None:
        self._names.add(scope.split(".")[-2])
        functions = (one.qualified_name for side in Side for one in self._outline(side, file).functions)
        self._functions[file] |= {name for name in functions if name.startswith(scope)}

    def _follow_names(self) -> None:
        """A statement that uses a changed name is changed too, and so is all that a function did with it at import."""
        known = None
        while known != (known := self._count_of_changes()):
            words = re.compile("|".join(map(re.escape, self._names | self._strings)).encode())
            for side in Side:
                for file in sorted(self._imports[side].files):
                    is_touched = (
                        self._names_in.get(file) or self._functions.get(file) or file in self._files_with_variables
                    )
                    if is_touched or words.search(self._source(side, file)):
                        self._follow_names_in(side, file)

    def _count_of_changes(self) -> int:
        sets = [self._names, self._strings, self._files_with_variables]
        return sum(map(len, [*sets, *self._names_in.values(), *self._functions.values()]))

    def _follow_names_in(self, side: Side, file: str) -> None:
        outline, names = self._outline(side, file), self._names | self._names_in.get(file, set())
        if file in self._files_with_variables and self._trees[side].has_compiled_code_beside(file):
            raise MayReachAnyCase(f"a variable in {file} differs, and compiled code may read it")
        variables, names = names, names | set(map(as_string, names | self._strings))
        for statement in outline.statements:
            # __all__ stays the same when the value behind a name that it lists changes.
            is_export_list = statement.binds == {"__all__"}
            # A plain import of a changed name binds that same name, which is already watched.
            is_plain_import = statement.effect == Effect.IMPORTS and statement.binds <= statement.mentions
            if statement.mentions & (variables if is_export_list else names) and not is_plain_import:
                self._note_changed(file, statement)
        lines_run = self._imports[side].functions.get(file, ())
        for function in outline.functions:
            has_run = any(function.first_line <= line <= function.last_line for line in lines_run)
            if has_run and (function.qualified_name in self._functions.get(file, ()) or function.mentions & names):
                raise MayReachAnyCase(f"{function.qualified_name} in {file} runs changed code at import")


def _bindings(statements: list[Statement]) -> Iterator[str]:
    return (statement.scope + name for statement in statements for name in statement.binds)


def _is_only_binding(statement: Statement, *sides: list[Statement]) -> bool:
    return all(list(_bindings(side)).count(binding) == 1 for side in sides for binding in _bindings([statement]))


def _has_passed_others(statement: Statement, base: list[Statement], head: list[Statement]) -> bool:
    """Whether a statement that does more than import or define now lies on the other side of this one."""
    others = {one for one in set(base) & set(head) if one.effect not in (Effect.IMPORTS, Effect.DEFINES)}
    return others.intersection(base[: base.index(statement)]) != others.intersection(head[: head.index(statement)])
