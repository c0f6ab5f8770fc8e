"""Decides how much of the last build another commit can keep. A file that no rule knows means none of it."""

import hashlib
import os
import posixpath
from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from zipfile import ZipFile

from ..histories.git_files import Blob
from .ninja import MANIFEST, escaped
from .recipes.recipe import BUILD_FOLDER, Recipe, matches
from .workspace import Built, Workspace

_PYTHON = (".py", ".pyi")
_PLAIN_MODES = ("100644", "100755")
_LINK_MODE = "120000"


class Rebuild(IntEnum):
    """How much a changed file calls for, in rising order of cost."""

    NOTHING = 0
    COPY_PYTHON = 1
    RECOMPILE = 2
    START_AFRESH = 3


def folders_to_watch(recipe: Recipe, files: Mapping[str, Blob]) -> set[str]:
    """Those with a file that could be changed without a build. The others are read by every compiler."""
    return {posixpath.dirname(path) for path in files if matches(path, recipe.unused) or _is_module(path, recipe)}


def _is_module(path: str, recipe: Recipe) -> bool:
    return path.endswith(_PYTHON) and path.startswith(recipe.packages)


class Changes:
    """The files in which a commit differs from the one that `wheel` was built from, in the workspace's checkout."""

    def __init__(
        self, recipe: Recipe, workspace: Workspace, wheel: Path, last: Built, wanted: Mapping[str, Blob]
    ) -> None:
        self._recipe, self._source, self._read, built = recipe, workspace.source, last.read, last.files
        self._watched = folders_to_watch(recipe, built)
        links = (path for path, blob in built.items() if blob.mode == _LINK_MODE)
        self._linked = {Path(os.path.realpath(self._source / path)) for path in links}
        self._by_path: dict[str, Rebuild] = {}
        with ZipFile(wheel) as self._wheel:
            self._shipped = set(self._wheel.namelist())
            for path in sorted(built.keys() | wanted.keys()):
                if built.get(path) != wanted.get(path):
                    self._by_path[path] = self._rebuild_for(path, built.get(path), wanted.get(path))
                    # A distant commit has thousands more, and they no longer matter.
                    if self._by_path[path] == Rebuild.START_AFRESH:
                        break
        self.rebuild = max(self._by_path.values(), default=Rebuild.NOTHING)

    def needing(self, rebuild: Rebuild) -> list[str]:
        return [path for path, needed in self._by_path.items() if needed == rebuild]

    def _rebuild_for(self, path: str, old: Blob | None, new: Blob | None) -> Rebuild:
        rebuild, file = self._rebuild_by_kind(path, old, new), self._source.resolve() / path
        if rebuild > Rebuild.COPY_PYTHON:
            return rebuild
        # A generator may have read it, and the wheel may hold a copy under a link's name.
        if self._read is None or path in self._read or not self._linked.isdisjoint([file, *file.parents]):
            return Rebuild.START_AFRESH
        return rebuild if old and new else max(rebuild, self._rebuild_for_listing(path, self._read))

    def _rebuild_for_listing(self, path: str, read: frozenset[str]) -> Rebuild:
        """A generator that lists a folder must run again when that gains or loses a file."""
        folder = posixpath.dirname(path)
        while folder and not (self._source / folder).is_dir():
            folder = posixpath.dirname(folder)
        return Rebuild.NOTHING if folder in self._watched and folder not in read else Rebuild.RECOMPILE

    def _rebuild_by_kind(self, path: str, old: Blob | None, new: Blob | None) -> Rebuild:
        recipe = self._recipe
        if matches(path, recipe.build_scripts) or self._was_imported(path):
            return Rebuild.START_AFRESH
        # Where its neighbours are shipped, a new file may be too.
        may_be_shipped = path in self._shipped if old else self._is_in_shipped_package(path)
        if matches(path, recipe.unused) and not may_be_shipped and not self._is_ninja_input(path):
            return Rebuild.NOTHING
        if any(blob and blob.mode not in _PLAIN_MODES for blob in (old, new)):
            return Rebuild.START_AFRESH
        if _is_module(path, recipe):
            return self._rebuild_for_module(path, old, new)
        # No build tool notices that a new header hides another, or cleans up after a file that is gone.
        return Rebuild.RECOMPILE if old and new and path.endswith(recipe.tracked_suffixes) else Rebuild.START_AFRESH

    def _rebuild_for_module(self, path: str, old: Blob | None, new: Blob | None) -> Rebuild:
        if old and not self._is_shipped_unchanged(path, old):
            return Rebuild.START_AFRESH
        if self._is_ninja_input(path):
            return Rebuild.RECOMPILE
        if old and new:
            return Rebuild.COPY_PYTHON
        is_ordinary = path.endswith(".py") and not path.endswith("/__init__.py") and self._is_in_shipped_package(path)
        # Otherwise only the backend knows which files the wheel gains or loses.
        return Rebuild.COPY_PYTHON if is_ordinary and self._recipe.ships_whole_packages else Rebuild.RECOMPILE

    def _is_in_shipped_package(self, path: str) -> bool:
        return f"{posixpath.dirname(path)}/__init__.py" in self._shipped

    def _is_shipped_unchanged(self, path: str, blob: Blob) -> bool:
        if path not in self._shipped:
            return False
        content = self._wheel.read(path)
        stored = b"blob %d\0%b" % (len(content), content)
        return blob.id in (hashlib.sha1(stored).hexdigest(), hashlib.sha256(stored).hexdigest())

    def _was_imported(self, path: str) -> bool:
        """A module that the build imported has left its bytecode."""
        file = self._source / path
        return file.suffix == ".py" and any(
            one.name.startswith(f"{file.stem}.") for one in (file.parent / "__pycache__").glob("*.pyc")
        )

    def _is_ninja_input(self, path: str) -> bool:
        spelling = os.fsencode(escaped(path))
        return any(start + spelling in self._manifest for start in (b"../", os.fsencode(f"{self._source.name}/")))

    @cached_property
    def _manifest(self) -> bytes:
        path = self._source / BUILD_FOLDER / MANIFEST
        return path.read_bytes() if path.exists() else b""
