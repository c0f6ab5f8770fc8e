"""Gives each run a private, copy-on-write view of all files."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from itertools import islice
from typing import Any

from . import kernel
from .base import Files, Places
from .view import Namespace, View

# Hugging Face's and PyTorch's caches of models. Neither holds anything that the code has computed.
_MODEL_CACHE = re.compile(r"/(models|datasets)--[^/]+/|/torch/hub/|/hub/checkpoints/")
_BYTECODE = re.compile(r"/__pycache__/[^/]+\.pyc$")
_MOST_FOREIGN_FOLDERS = 100


class Overlay(Files):
    def __init__(self, places: Places) -> None:
        super().__init__(places)
        self._view: View | None = None

    def renew(self, will_change: Iterable[str] = ()) -> None:
        # The first view stays, because the processes that are forked from this one start in it.
        name = "run" if self._view else "first"
        if self._view is None:
            self._namespace, self._usual = Namespace(self.places.private), _folders_to_write_in(self.folder)
            os.rename, os.replace = _across_overlays(os.rename), _across_overlays(os.replace)
        namespace, working_folder = self._namespace, os.getcwd()
        bases, stores = os.path.join(namespace.views, name), namespace.real(os.path.join(self.places.private, name))
        os.makedirs(bases, exist_ok=True)
        os.makedirs(stores, exist_ok=True)
        old_bases, old_stores = ([entry.path for entry in os.scandir(one)] for one in (bases, stores))
        base, store = tempfile.mkdtemp(dir=bases), tempfile.mkdtemp(dir=stores)
        self._view = View(namespace, base, store, self.places.scratch, self._usual)
        # The code's threads may still be running, so this goes straight from one view to the next.
        os.chroot(self._view.root)
        os.chdir(working_folder if os.path.isdir(working_folder) else self.folder)
        for old in old_bases:
            with contextlib.suppress(OSError):
                kernel.detach(old)
            os.rmdir(old)
        for old in old_stores:
            shutil.rmtree(old, ignore_errors=True)
        for kept, path in _files_in(self.places.downloads, "/"):
            _add(kept, path)
        for path in will_change:
            with contextlib.suppress(OSError):
                os.close(os.open(path, os.O_WRONLY))

    def changed(self) -> list[str]:
        return [path for copy, path in self._written() if not os.path.islink(copy) and not self._is_new(path)]

    def has_new_files(self) -> bool:
        for covered, upper in self._view.changes.items() if self._view else ():
            for folder, folders, names in os.walk(upper):
                folders[:] = set(folders) - {"__pycache__"}
                paths = (os.path.join(covered, os.path.relpath(folder, upper), name) for name in (*folders, *names))
                if any(map(self._is_new, paths)):
                    return True
        return False

    def keep_caches(self) -> None:
        for copy, path in self._written():
            is_library = not path.startswith(self.folder + "/") or "/site-packages/" in path
            # Bytecode for a source that exists only in this view is of no use outside it.
            is_bytecode = is_library and _BYTECODE.search(path) and not self._is_new(path.rpartition("/__pycache__")[0])
            if is_bytecode or _MODEL_CACHE.search(path):
                # The user may have no right to write there, and then it is only fetched again.
                with contextlib.suppress(OSError):
                    _add(copy, self._namespace.real(path))

    def keep_downloads(self, digests: Iterable[tuple[int, str]]) -> list[str]:
        received, kept = set(digests), []
        sizes = {size for size, _ in received if size}
        for copy, path in self._written():
            size, target = os.lstat(copy).st_size, self._namespace.real(self.places.downloads + path)
            if size in sizes and self._is_new(path) and (size, _digest(copy)) in received and _add(copy, target):
                kept.append(path)
        return kept

    def _written(self) -> Iterator[tuple[str, str]]:
        """Each file or link that this run has made or changed: where its copy is, and its path."""
        for covered, upper in self._view.changes.items() if self._view else ():
            yield from _files_in(upper, covered)

    def _is_new(self, path: str) -> bool:
        return not os.path.lexists(self._namespace.real(path))


def _files_in(store: str, covered: str) -> Iterator[tuple[str, str]]:
    for folder, folders, names in os.walk(store):
        for copy in (os.path.join(folder, name) for name in [*names, *folders]):
            # A deleted file leaves a device in its place.
            with contextlib.suppress(FileNotFoundError):
                if stat.S_IFMT(os.lstat(copy).st_mode) in (stat.S_IFREG, stat.S_IFLNK):
                    yield copy, os.path.join(covered, os.path.relpath(copy, store))


def _add(source: str, target: str) -> bool:
    """Copy a file or link, whole or not at all, unless the target exists. Returns whether it did."""
    if os.path.lexists(target):
        return False
    os.makedirs(os.path.dirname(target), exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".opwatch-", dir=os.path.dirname(target)) as partial:
        # Unlike a rename, a link never replaces a file.
        os.link(shutil.copy2(source, partial, follow_symlinks=False), target, follow_symlinks=False)
    return True


def _digest(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 16), b""):
            digest.update(block)
    return digest.hexdigest()


def _folders_to_write_in(folder: str) -> list[str]:
    """The usual places for output. A folder that is shared with a group is likely to have more such inside."""
    status, variables = os.stat(folder), ("HOME", "TMPDIR", "XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME")
    is_shared = (status.st_uid, status.st_gid) != (os.getuid(), os.getgid())
    inner = islice(os.walk(folder), _MOST_FOREIGN_FOLDERS * (is_shared and os.access(folder, os.W_OK)))
    usual = [folder, "/tmp", "/var/tmp", *filter(None, map(os.environ.get, variables)), *(path for path, _, _ in inner)]
    return [os.path.realpath(path) for path in usual if os.path.isdir(path)]


def _across_overlays(rename: Callable[..., None]) -> Callable[..., None]:
    """The kernel renames nothing from one overlay to another, and without privileges no folder of the user's."""

    @wraps(rename)
    def move(src: Any, dst: Any, **folders: Any) -> None:
        try:
            rename(src, dst, **folders)
        except OSError as error:
            if error.errno != errno.EXDEV or folders:
                raise
            with tempfile.TemporaryDirectory(dir=os.path.dirname(os.path.abspath(dst))) as beside:
                copy = os.path.join(os.fsdecode(beside), "moved")
                if os.path.isdir(src) and not os.path.islink(src):
                    rename(shutil.copytree(src, copy, symlinks=True), dst)
                    shutil.rmtree(src)
                else:
                    rename(shutil.copy2(src, copy, follow_symlinks=False), dst)
                    os.unlink(src)

    return move
