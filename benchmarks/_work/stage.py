"""A stand-in for the user's folder, so that every run finds the files as the user left them."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .work import Work, WorkFailed

# How much is copied of what the code names, and of the other files. The rest is linked.
_NAMED_BYTES, _OTHER_BYTES = 512 << 20, 16 << 20
# Each file counts as at least this much, which limits their number too.
_LEAST_FILE_BYTES = 64 << 10


def make_stage(work: Work, scratch: Path) -> Path:
    """Replaces what an earlier run has left in `scratch`."""
    folder, root, text = Path(work.folder), scratch / "stage", work.text
    shutil.rmtree(root, ignore_errors=True)
    stage = root / (folder.name or "root")
    stage.mkdir(parents=True)
    # For a path such as ../data.
    with contextlib.suppress(PermissionError):
        for neighbour in folder.parent.iterdir():
            if neighbour.name != stage.name and neighbour.name in text:
                (root / neighbour.name).symlink_to(neighbour)
    room = {True: _NAMED_BYTES, False: _OTHER_BYTES}
    for entry in folder.iterdir():
        # A checkout of the code under test would hide the build.
        if entry.name in (work.package, f"{work.package}.py", "__pycache__"):
            continue
        is_named = entry.name in text
        is_data = entry.suffix != ".py" and (is_named or entry.is_file())
        if is_data and (size := _size_up_to(entry, room[is_named])) <= room[is_named]:
            with contextlib.suppress(OSError):
                shutil.copytree(entry, stage / entry.name) if entry.is_dir() else shutil.copy2(entry, stage)
                room[is_named] -= size
        if not (stage / entry.name).exists():
            (stage / entry.name).symlink_to(entry)
    return stage


def enter_stage(work: Work, stage: Path) -> None:
    """Make this process look as it would after `python SCRIPT ARGUMENTS` in that folder."""
    os.chdir(stage)
    sys.path.insert(0, str(stage))
    sys.argv = [Path(work.script or "-c").name, *work.arguments]
    # `plt.show()` must not wait for a window to be closed.
    os.environ["MPLBACKEND"] = "Agg"


def _size_up_to(path: Path, limit: int) -> int:
    total = 0
    for file in _files_in(path):
        total += max(file.stat().st_size, _LEAST_FILE_BYTES) if file.is_file() else limit + 1
        if total > limit:
            break
    return total


def _files_in(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for parent, folders, names in os.walk(path):
        yield from (Path(parent, name) for name in names)
        yield from (Path(parent, name) for name in folders if Path(parent, name).is_symlink())


class FileWatch:
    """For the files that the code names and the stage has no copy of. It slows `open`, so it is never timed."""

    def __init__(self, work: Work, stage: Path) -> None:
        self.written: list[str] = []
        self._read: set[str] = set()
        self._text, self._stage = work.text, os.path.realpath(stage)
        sys.addaudithook(self._note)

    def facts(self) -> dict[str, list[str]]:
        return {"written": self.written, "read": sorted(self._read)}

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not isinstance(arguments[0], (str, os.PathLike)):
            return
        name = os.fsdecode(arguments[0])
        if os.path.basename(name) not in self._text or name.endswith(".py"):
            return
        path, flags = os.path.realpath(name), arguments[2]
        if path.startswith((self._stage, "/dev/", "/proc/")) or path in self.written:
            return
        if flags & (os.O_WRONLY | os.O_RDWR):
            if path in self._read or (flags & os.O_RDWR and not flags & os.O_TRUNC and os.path.isfile(path)):
                raise WorkFailed(f"it would change {path}, which it also reads, so no two runs would do the same work")
            self.written.append(path)
        elif os.path.isfile(path):
            self._read.add(path)
