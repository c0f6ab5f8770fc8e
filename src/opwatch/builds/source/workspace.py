"""The checkout, build folder, build tools and last wheel that a history keeps between commits."""

import os
import posixpath
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from ...model.base import Record
from ...system.files import write_atomically
from ...system.lock import acquire
from ..histories.git_command import git_bytes
from ..histories.git_files import Blob

_SETUPTOOLS_STAGING = ("build/lib", "build/lib.*", "build/temp.*", "build/bdist.*")


class Built(Record):
    """What the build folder and the wheel were made from."""

    commit: str
    # A digest of the settings and the compilers.
    identity: str
    # By path from the folder that is built.
    files: dict[str, Blob]
    # The files and folders that builds have read since the checkout was made, besides packaging them. None if unknown.
    read: frozenset[str] | None


class Workspace:
    def __init__(self, folder: Path, subdir: str) -> None:
        """`subdir` is the folder of the repository that is built."""
        self.folder, self._subdir = folder, subdir or "."
        self.checkout, self.tools, self.wheels = folder / "checkout", folder / "tools", folder / "wheel"
        self.source, self.log = self.checkout / self._subdir, folder / "build.log"
        self._record = folder / "built.json"

    @contextmanager
    def held(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with acquire(FileLock(self.folder / "lock"), "another build of this history"):
            yield

    @property
    def wheel(self) -> Path | None:
        return next(self.wheels.glob("*.whl"), None)

    def take_record(self) -> tuple[Built | None, int]:
        """The last build, and when it ended by the disk's clock, in nanoseconds.

        The record is removed until `put_record`, so a build that fails or is killed leaves nothing that is trusted.
        """
        try:
            return Built.model_validate_json(self._record.read_bytes()), self._record.stat().st_mtime_ns
        except (FileNotFoundError, ValidationError):
            return None, 0
        finally:
            self._record.unlink(missing_ok=True)

    def put_record(self, built: Built, ended: int | None = None) -> None:
        write_atomically(self._record, built.model_dump_json())
        if ended:
            os.utime(self._record, ns=(ended, ended))

    def from_source(self, files: Mapping[str, Blob]) -> dict[str, Blob]:
        """Paths from the top of the repository become paths from `source`. Bytes that are not UTF-8 are replaced."""
        named = {os.fsencode(path).decode(errors="backslashreplace"): blob for path, blob in files.items()}
        if self._subdir == ".":
            return named
        return {posixpath.relpath(path, self._subdir): blob for path, blob in named.items()}

    def remove_untracked(self, pathspecs: tuple[str, ...]) -> None:
        if pathspecs:
            listing = ("-C", self._subdir, "ls-files", "--others", "-z", "--", *pathspecs)
            for name in os.fsdecode(git_bytes(self.checkout, *listing)).split("\0")[:-1]:
                (self.source / name).unlink()

    def empty_wheels(self) -> None:
        shutil.rmtree(self.wheels, ignore_errors=True)
        self.wheels.mkdir()


def outdate_build_output(source: Path) -> None:
    """A working tree may hold the output of the user's own builds. In a new checkout, that would look up to date."""
    for pattern in _SETUPTOOLS_STAGING:
        for folder in filter(Path.is_dir, source.glob(pattern)):
            shutil.rmtree(folder)
    generated = [path.with_suffix(suffix) for path in source.rglob("*.pyx") for suffix in (".c", ".cpp")]
    compiled = [path for path in source.rglob("*") if path.suffix in (".o", ".a", ".so")]
    for hours_ago, paths in enumerate((generated, compiled), 1):
        then = time.time() - 3600 * hours_ago
        for path in (path for path in paths if path.is_file() and not path.is_symlink()):
            os.utime(path, (then, then))
