"""Finds the files that differ between two builds."""

import filecmp
import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from ...machine_code.elf import is_elf

# What asv keeps inside an environment's folder: the project's checkout, its wheels, and two records.
ASV_FILES = ("project", "asv-build-cache", "asv-env-info.json", "asv-install-status.json")
_IGNORED_FOLDER_ENDINGS = ("__pycache__", ".dist-info", ".egg-info", "conda-meta")
_COMPILED_ENDINGS = (".so", ".pyd", ".dylib")
# These are for people, type checkers and compilers. A compiler runs in another process, which a trace notices.
_TEXT_ENDINGS = (
    *("py.typed", "LICENSE", "LICENSE.txt", ".md", ".rst"),
    *(".c", ".cc", ".cpp", ".h", ".hpp", ".pxd", ".pxi", ".pyx", ".a", ".pc", ".cmake"),
)


class Kind(Enum):
    PYTHON = auto()
    LIBRARY = auto()
    TEXT = auto()
    DATA = auto()


@dataclass(frozen=True)
class Tree:
    """The files of a build, by their paths from its root."""

    root: Path

    @cached_property
    def files(self) -> frozenset[str]:
        found = set()
        for folder, subfolders, names in os.walk(self.root):
            left_out = ASV_FILES if folder == str(self.root) else ()
            subfolders[:] = [
                one for one in subfolders if not one.endswith(_IGNORED_FOLDER_ENDINGS) and one not in left_out
            ]
            prefix = Path(folder).relative_to(self.root)
            found |= {
                (prefix / name).as_posix() for name in names if name not in left_out and not name.endswith(".pyi")
            }
        return frozenset(found)

    @cached_property
    def distributions(self) -> frozenset[str]:
        """The names of the metadata folders, which hold each package's version."""
        return frozenset(
            path.name for pattern in ("*-info", "lib*/*/site-packages/*-info") for path in self.root.glob(pattern)
        )

    def read(self, file: str) -> bytes:
        """Empty for a missing file. The root's own path, which installers write into scripts, is left out."""
        path = self.root / file
        return path.read_bytes().replace(os.fsencode(self.root), b"") if path.is_file() else b""

    def kind_of(self, file: str) -> Kind:
        if file.endswith(".py"):
            return Kind.PYTHON
        if file.endswith(_TEXT_ENDINGS):
            return Kind.TEXT
        return Kind.LIBRARY if (self.root / file).is_file() and is_elf(self.root / file) else Kind.DATA

    def has_compiled_code_beside(self, file: str) -> bool:
        """Whether the top-level package that holds this file has an extension module."""
        package = Path(file).parent
        while package.parent != package and f"{package.parent.as_posix()}/__init__.py" in self.files:
            package = package.parent
        prefix = f"{package.as_posix()}/" if f"{package.as_posix()}/__init__.py" in self.files else None
        return bool(prefix) and any(
            one.startswith(str(prefix)) and one.endswith(_COMPILED_ENDINGS) for one in self.files
        )

    def has_package(self, package: str) -> bool:
        return any(file.startswith((f"{package}/", f"{package}.")) for file in map(import_path, self.files))


def import_path(file: str) -> str:
    """A file's path from the folder that it is imported from."""
    return file.rpartition("site-packages/")[2]


def differing_files(base: Tree, head: Tree) -> Iterator[tuple[str, Kind]]:
    """Python files come last, since one of the others may end the analysis."""
    for file in sorted(base.files | head.files, key=lambda file: (file.endswith(".py"), file)):
        kind = (head if file in head.files else base).kind_of(file)
        if (file in base.files) != (file in head.files):
            yield file, kind
        elif kind == Kind.LIBRARY:
            # A library may be too large to read at once.
            yield from [(file, kind)] * (not filecmp.cmp(base.root / file, head.root / file, shallow=False))
        elif base.read(file) != head.read(file):
            yield file, kind
