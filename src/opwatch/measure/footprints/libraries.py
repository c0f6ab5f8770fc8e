"""Turns the difference between two builds' compiled libraries into breakpoints."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from platformdirs import user_cache_path

from ...machine_code.difference import compare_libraries, seconds_to_compare
from ...machine_code.names import shortened
from ...model.verdict import Side
from .trees import Tree, import_path

# Nearly every case would enter one of this many.
_MAX_FUNCTIONS = 20_000


@dataclass
class CompiledChange:
    """Libraries go by their real paths, as a process knows them."""

    # For each side, by library: the address and the label of each changed function.
    breakpoints: tuple[dict[str, list[tuple[int, str]]], ...] = field(default_factory=lambda: ({}, {}))
    # The libraries whose difference can't be pinned to functions, each with a sentence that says why.
    opaque: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, trees: Sequence[Tree], files: Collection[str]) -> "CompiledChange":
        change = cls()
        for file in files:
            paths = [os.path.realpath(tree.root / file) for tree in trees]
            if not all(file in tree.files for tree in trees):
                change.opaque |= dict.fromkeys(paths, f"only one side has {import_path(file)}")
                continue
            difference = compare_libraries(Path(paths[Side.BASE]), Path(paths[Side.HEAD]), _cache())
            is_too_wide = len(difference.base) + len(difference.head) > _MAX_FUNCTIONS
            if doubt := difference.doubt or ("differs in too many functions" if is_too_wide else None):
                change.opaque |= dict.fromkeys(paths, f"{import_path(file)} {doubt}")
                continue
            name = PurePosixPath(file).name
            for side, functions in enumerate((difference.base, difference.head)):
                if functions:
                    labelled = [(one.address, f"{name}:{shortened(one.symbol)}") for one in functions]
                    change.breakpoints[side][paths[side]] = labelled
        return change

    @property
    def functions(self) -> frozenset[str]:
        """The labels of those that the head has added or edited."""
        return frozenset(label for labelled in self.breakpoints[Side.HEAD].values() for _, label in labelled)


def seconds_to_compare_all(trees: Sequence[Tree], files: Collection[str]) -> float:
    base, head = trees
    shared = base.files & head.files & set(files)
    return sum(seconds_to_compare(base.root / file, head.root / file, _cache()) for file in shared)


def _cache() -> Path:
    return user_cache_path("opwatch") / "differences"
