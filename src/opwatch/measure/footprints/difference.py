"""Compares two builds in two steps: their files first, and then, if that leaves hope, what their imports run."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ...contract.messages import ImportTrace, Watch
from ...model.footprint import CodeChange
from ...model.verdict import Side
from .change import Analysis, MayReachAnyCase
from .libraries import CompiledChange, seconds_to_compare_all
from .trees import ASV_FILES, Kind, Tree, differing_files

# A change this wide reaches nearly every case, so parsing it would only cost time.
_MAX_FILES = 150


@dataclass(frozen=True)
class Difference:
    trees: tuple[Tree, Tree]
    python_files: list[str] = field(default_factory=list)
    # They matter only to code that opens them.
    texts: frozenset[str] = frozenset()
    compiled: CompiledChange = field(default_factory=CompiledChange)
    why_all_are_affected: str | None = None
    # If the libraries were not compared because that takes too long: how long.
    seconds_needed: float | None = None

    @classmethod
    def between(cls, base: Path | None, head: Path | None, most_seconds: float) -> "Difference | None":
        """None if a build has no root, or is compared with itself, which is how users test the machine's noise."""
        if base is None or head is None or base == head:
            return None
        trees = Tree(base), Tree(head)
        files: dict[Kind, list[str]] = {kind: [] for kind in Kind}
        for file, kind in differing_files(*trees):
            if kind == Kind.DATA:
                return cls(trees, why_all_are_affected=f"{file} differs, and any compiled code may read it")
            files[kind].append(file)
            if len(files[Kind.PYTHON]) > _MAX_FILES:
                return cls(trees, why_all_are_affected=f"more than {_MAX_FILES} files differ")
        if (seconds := seconds_to_compare_all(trees, files[Kind.LIBRARY])) > most_seconds:
            why = "comparing the compiled libraries would take longer"
            return cls(trees, why_all_are_affected=why, seconds_needed=seconds)
        compiled = CompiledChange.of(trees, files[Kind.LIBRARY])
        return cls(trees, files[Kind.PYTHON], frozenset(files[Kind.TEXT]), compiled)

    @property
    def import_watches(self) -> list[Watch] | None:
        """What the workers need to trace their imports. None if that would be of no use."""
        if self.why_all_are_affected:
            return None
        return [self._beyond_python(Watch(root=str(self.trees[side].root), unseen=ASV_FILES), side) for side in Side]

    def analyse(
        self, base: ImportTrace | None, head: ImportTrace | None
    ) -> tuple[CodeChange, tuple[Watch, Watch] | None]:
        if base is None or head is None:
            why = self.why_all_are_affected or "a side's imports can't be traced"
            return CodeChange(why_all_are_affected=why, seconds_needed=self.seconds_needed), None
        analysis = Analysis(self.trees, (base, head), self.python_files)
        try:
            functions = analysis.compare_functions() | self.compiled.functions
        except MayReachAnyCase as reason:
            return CodeChange(why_all_are_affected=str(reason)), None
        entered = base.compiled_functions | head.compiled_functions
        change = CodeChange(functions - entered)
        try:
            if library := min(base.opaque_libraries | head.opaque_libraries, default=None):
                raise MayReachAnyCase(self.compiled.opaque[library])
            if entered:
                raise MayReachAnyCase(f"{min(entered)} differs, and runs at import")
            analysis.follow_imports()
        except MayReachAnyCase as reason:
            change = replace(change, why_all_are_affected=str(reason))
        is_all = change.why_all_are_affected is not None
        base_watch, head_watch = (
            self._beyond_python(replace(analysis.watch(side), affects_all=is_all), side) for side in Side
        )
        return change, (base_watch, head_watch)

    def _beyond_python(self, watch: Watch, side: Side) -> Watch:
        return replace(
            watch,
            files=self.texts.union(watch.files),
            breakpoints=self.compiled.breakpoints[side],
            opaque_libraries=frozenset(self.compiled.opaque),
        )
