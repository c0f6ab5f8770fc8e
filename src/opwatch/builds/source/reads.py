"""Finds out which files and folders of its checkout a build reads, whichever program does it, with Linux's inotify."""

import ctypes
import os
import posixpath
import select
import struct
import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from .note_copies import NOTES

# From <sys/inotify.h>. The kernel joins equal events that follow each other, and closings keep two openings apart.
_OPEN, _CLOSE, _OVERFLOW, _IGNORED, _IS_FOLDER = 0x20, 0x18, 0x4000, 0x8000, 0x40000000
_EVENT = struct.Struct("iIII")
_POLL_SECONDS = 0.1


class Reads:
    """Watches some folders, or files, for as long as its block lasts. Paths are from `source`, whose own is empty."""

    def __init__(self, checkout: Path, source: Path, folders: Iterable[str]) -> None:
        self._notes, self._source, self._folders = checkout / NOTES, source.resolve(), set(folders)
        self._openings: Counter[str] = Counter()
        self._watched: dict[int, str] = {}
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._count)
        self._descriptor, self._saw_all = -1, False

    def __enter__(self) -> "Reads":
        self._notes.write_bytes(b"")
        libc = ctypes.CDLL(None)
        if (descriptor := libc.inotify_init1(os.O_CLOEXEC)) >= 0:
            for folder in self._folders:
                watch = libc.inotify_add_watch(descriptor, os.fsencode(self._source / folder), _OPEN | _CLOSE)
                self._watched[watch] = folder
            self._descriptor, self._saw_all = descriptor, -1 not in self._watched
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._descriptor >= 0:
            self._stop.set()
            self._thread.join()
            os.close(self._descriptor)

    def found(self) -> frozenset[str] | None:
        """None if something may have been missed."""
        if not self._saw_all:
            return None
        copies = Counter(map(os.fsdecode, self._notes.read_bytes().split(b"\0")))
        openings = self._openings.items()
        return frozenset(path for path, count in openings if count > copies[os.path.normpath(self._source / path)])

    def _count(self) -> None:
        while True:
            is_last = self._stop.is_set()
            if select.select([self._descriptor], [], [], 0 if is_last else _POLL_SECONDS)[0]:
                self._count_in(os.read(self._descriptor, 1 << 20))
            elif is_last:
                return

    def _count_in(self, events: bytes) -> None:
        start = 0
        while start < len(events):
            watch, mask, _, length = _EVENT.unpack_from(events, start)
            start += _EVENT.size + length
            name = events[start - length : start].rstrip(b"\0").decode(errors="backslashreplace")
            if mask & (_OVERFLOW | _IGNORED):
                self._saw_all = False
            # A folder's opening is also reported by its parent.
            elif mask & _OPEN and not (mask & _IS_FOLDER and name):
                self._openings[posixpath.join(self._watched[watch], name).rstrip("/")] += 1
