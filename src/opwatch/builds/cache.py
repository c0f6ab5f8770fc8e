"""Keeps each build in its own folder, and deletes the least recently used when the cache is too large."""

import shutil
from collections import deque
from collections.abc import Callable
from pathlib import Path

# This file holds the build's size. It is written last and removed first, so a folder without it is unfinished.
_MARKER = "complete"
_BUILDS_IN_USE = 2


class BuildCache:
    def __init__(
        self, root: Path, max_bytes: float, max_count: int | None = None, in_use: int | None = _BUILDS_IN_USE
    ) -> None:
        self._root = root
        self._max_bytes = max_bytes
        self._max_count = max_count
        # The two sides of a comparison are never deleted, however small the limit.
        self._in_use: deque[Path] = deque(maxlen=in_use)

    def get(self, key: str, build: Callable[[Path], None]) -> Path:
        """The folder of a build. If it is not cached, `build` is called to fill it."""
        folder = self._root / key
        marker = folder / _MARKER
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
            marker.write_text(str(1 + sum(path.lstat().st_size for path in folder.rglob("*"))))
        marker.touch()
        self._evict()
        return folder

    def latest(self, prefix: str) -> list[Path]:
        """The finished builds that were used last, among those whose key starts like this."""
        finished = [folder for folder in self._root.glob(f"{prefix}*") if _size_of(folder)]
        return sorted(finished, key=lambda folder: -(folder / _MARKER).stat().st_mtime)[:_BUILDS_IN_USE]

    def _evict(self) -> None:
        sizes = {folder: _size_of(folder) for folder in self._root.iterdir() if folder.is_dir()}
        unused = [folder for folder in sizes if folder not in self._in_use]
        for folder in sorted(unused, key=lambda f: (f / _MARKER).stat().st_mtime if sizes[f] else 0):
            too_many = self._max_count is not None and len(sizes) > self._max_count
            if not sizes[folder] or too_many or sum(sizes.values()) > self._max_bytes:
                _remove(folder)
                del sizes[folder]


def without_unused(uv_cache: Path) -> Path:
    """Delete the packages that no build links to any more. uv itself would keep every release's CUDA libraries."""
    for metadata in list(uv_cache.glob("archive-*/*/*.dist-info/METADATA")):
        if metadata.stat().st_nlink == 1:
            shutil.rmtree(metadata.parents[1])
    return uv_cache


def _size_of(folder: Path) -> int:
    """0 for an unfinished build."""
    marker = folder / _MARKER
    return int(marker.read_text() or 0) if marker.exists() else 0


def _remove(folder: Path) -> None:
    (folder / _MARKER).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
