"""Compares two builds in two steps: their files first, and then, if that leaves hope, what their imports run."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ...contract.messages import ImportTrace, Watch
from ...model.footprint import CodeChange
from ...model.verdict import Side
from .change import Analysis, MayReachAnyCase
from .trees import ASV_FILES, Tree, differing_files

# A change this wide reaches nearly every case, so parsing it would only cost time.
_MAX_FILES = 150


@dataclass(frozen=True)
class Difference:
    trees: tuple[Tree, Tree]
    python_files: list[str] = field(default_factory=list)
    why_all_are_affected: str | None = None

    @classmethod
    def between(cls, base: Path | None, head: Path | None) -> "Difference | None":
        """None if a build has no root, or is compared with itself, which is how users test the machine's noise."""
        if base is None or head is None or base == head:
            return None
        trees, files = (Tree(base), Tree(head)), []
        for file in differing_files(*trees):
            if not file.endswith(".py"):
                return cls(trees, why_all_are_affected=f"{file} differs, and is not Python source")
            files.append(file)
            if len(files) > _MAX_FILES:
                return cls(trees, why_all_are_affected=f"more than {_MAX_FILES} files differ")
        return cls(trees, files)

    @property
    def import_watches(self) -> list[Watch] | None:
        """What the workers need to trace their imports. None if that would be of no use."""
        if self.why_all_are_affected:
            return None
        return [Watch(root=str(tree.root), unseen=ASV_FILES) for tree in self.trees]

    def analyse(
        self, base: ImportTrace | None, head: ImportTrace | None
    ) -> tuple[CodeChange, tuple[Watch, Watch] | None]:
        if base is None or head is None:
            return CodeChange(why_all_are_affected=self.why_all_are_affected or "a side can't be imported"), None
        analysis = Analysis(self.trees, (base, head), self.python_files)
        try:
            change = CodeChange(analysis.compare_functions())
        except MayReachAnyCase as reason:
            return CodeChange(why_all_are_affected=str(reason)), None
        try:
            analysis.follow_imports()
        except MayReachAnyCase as reason:
            change = CodeChange(change.functions, str(reason))
        is_all = change.why_all_are_affected is not None
        base_watch, head_watch = (replace(analysis.watch(side), affects_all=is_all) for side in Side)
        return change, (base_watch, head_watch)
