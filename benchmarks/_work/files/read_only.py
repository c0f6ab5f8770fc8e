"""For a system that allows no overlay, as in most containers: Landlock makes the user's files read-only.

The code runs in a copy of its folder, with a temporary folder of its own. Any other write is refused.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from . import kernel
from .base import Files, Places

_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
# Besides those two: to remove, make, link and rename each kind of file.
_ANY_CHANGE = _WRITE_FILE | _TRUNCATE | sum(1 << bit for bit in range(4, 14))
# Before Linux 6.2, Landlock could not stop a file from being truncated.
_LEAST_VERSION = 3
_SHARED_MEMORY = "/dev/shm"
# How much of the folder is copied. Each file counts as at least the second size, which limits their number too.
_COPIED_BYTES, _LEAST_FILE_BYTES = 128 << 20, 128 << 10
# Landlock does not cover a file's attributes. It does stop rmtree, which then does not say where.
_REFUSED_EVENTS = {"os.chmod", "os.chown", "os.utime", "os.setxattr", "os.removexattr", "shutil.rmtree"}


class ReadOnly(Files):
    def __init__(self, places: Places) -> None:
        super().__init__(places)
        self._is_restricted = False

    def renew(self, will_change: Iterable[str] = ()) -> None:
        # The first copy stays, because what was imported in it may have noted its paths.
        runs = Path(self.places.private, "run" if self._is_restricted else "first")
        if not self._is_restricted:
            _restrict(self.places.scratch)
            self._is_restricted = True
        runs.mkdir(exist_ok=True)
        old, new = list(runs.iterdir()), Path(tempfile.mkdtemp(dir=runs))
        (new / "tmp").mkdir()
        os.environ["TMPDIR"] = tempfile.tempdir = str(new / "tmp")
        self.folder = str(_stand_in(Path(self.places.folder), new / "root"))
        for one in old:
            shutil.rmtree(one, ignore_errors=True)

    def watch(self) -> None:
        def refuse(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _REFUSED_EVENTS:
                file = arguments[0]
                path = os.path.realpath(f"/proc/self/fd/{file}" if isinstance(file, int) else os.fsdecode(file))
                if os.path.exists(path) and not path.startswith((self.places.scratch, _SHARED_MEMORY)):
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

        sys.addaudithook(refuse)


def _restrict(scratch: str) -> None:
    if kernel.landlock_version() < _LEAST_VERSION:
        raise OSError(errno.ENOSYS, "it is older than that of Linux 6.2")
    devices = [one.path for one in os.scandir("/dev") if not one.is_symlink() and one.path != _SHARED_MEMORY]
    allowed = {**dict.fromkeys(["/proc", *devices], _WRITE_FILE | _TRUNCATE), scratch: _ANY_CHANGE}
    # Python's multiprocessing makes its locks there. A rule can't spare single files, so there must be none to lose.
    if os.path.isdir(_SHARED_MEMORY) and not any(map(_may_be_data, os.scandir(_SHARED_MEMORY))):
        allowed[_SHARED_MEMORY] = _ANY_CHANGE
    kernel.landlock(_ANY_CHANGE, allowed)


def _may_be_data(entry: os.DirEntry[str]) -> bool:
    return os.access(entry, os.W_OK) and not entry.name.startswith(("sem.", "torch_", "__KMP_", "pym-"))


def _stand_in(folder: Path, root: Path) -> Path:
    """A copy of the folder, at its own path below `root`. What is too large, and all around it, is linked."""
    copy = root / folder.relative_to("/")
    copy.mkdir(parents=True)
    for parent in folder.parents:
        with contextlib.suppress(PermissionError):
            for entry in parent.iterdir():
                if not (link := root / entry.relative_to("/")).exists():
                    link.symlink_to(entry)
    room = _COPIED_BYTES
    for size, entry in sorted((_size_up_to(entry, room), entry) for entry in folder.iterdir()):
        with contextlib.suppress(OSError):
            if size <= room and not entry.is_symlink():
                room -= size
                shutil.copytree(entry, copy / entry.name, symlinks=True) if entry.is_dir() else shutil.copy2(
                    entry, copy
                )
        if not (copy / entry.name).exists():
            (copy / entry.name).symlink_to(entry)
    return copy


def _size_up_to(path: Path, limit: int) -> int:
    total = 0
    for file in path.rglob("*") if path.is_dir() else [path]:
        with contextlib.suppress(OSError):
            total += max(file.lstat().st_size, _LEAST_FILE_BYTES)
        if total > limit:
            break
    return total
