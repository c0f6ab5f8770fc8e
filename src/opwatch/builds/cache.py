"""Builds lie side by side, one folder each, until the cache outgrows its limit."""

import shutil
from collections import deque
from collections.abc import Callable
from pathlib import Path

# Written last and removed first, so that a half-made folder never passes for a build. It holds the size.
_SEAL = "complete"
_IN_USE = 2


class BuildCache:
    def __init__(self, root: Path, max_bytes: float, max_count: int | None = None) -> None:
        self._root = root
        self._max_bytes = max_bytes
        self._max_count = max_count
        # The two sides of a comparison stay, however small the limit.
        self._in_use: deque[Path] = deque(maxlen=_IN_USE)

    def get(self, key: str, build: Callable[[Path], None]) -> Path:
        folder = self._root / key
        seal = folder / _SEAL
        if folder in self._in_use:
            self._in_use.remove(folder)
        self._in_use.append(folder)
        if not _size_of(folder):
            _remove(folder)
            folder.mkdir(parents=True)
            try:
                build(folder)
            except BaseException:
                _remove(folder)
                raise
            seal.write_text(str(1 + sum(path.lstat().st_size for path in folder.rglob("*"))))
        seal.touch()
        self._evict()
        return folder

    def _evict(self) -> None:
        sizes = {folder: _size_of(folder) for folder in self._root.iterdir() if folder.is_dir()}
        spare = [folder for folder in sizes if folder not in self._in_use]
        for folder in sorted(spare, key=lambda f: (f / _SEAL).stat().st_mtime if sizes[f] else 0):
            too_many = self._max_count is not None and len(sizes) > self._max_count
            if not sizes[folder] or too_many or sum(sizes.values()) > self._max_bytes:
                _remove(folder)
                del sizes[folder]


def _size_of(folder: Path) -> int:
    seal = folder / _SEAL
    return int(seal.read_text() or 0) if seal.exists() else 0


def _remove(folder: Path) -> None:
    (folder / _SEAL).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
