"""Gets the files of a commit and its submodules out of git: unpacked, checked out, or packed for another machine."""

import contextlib
import json
import os
import shutil
import subprocess
import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...system.errors import BuildError
from .git_command import GitError, commits_named, git, git_bytes, git_environment, shared_git_dir
from .submodules import Part


def unpack(parts: Iterable[Part], folder: Path, needed: Sequence[Path]) -> None:
    starts = tuple(f"{path}{os.sep}" for path in needed or [folder])
    for part in parts:
        command, environ = ["git", "archive", part.commit], git_environment(part.repository)
        with subprocess.Popen(command, cwd=part.repository, env=environ, stdout=subprocess.PIPE) as process:
            try:
                with tarfile.open(fileobj=process.stdout, mode="r|") as archive:
                    top = folder / part.place
                    members = (one for one in archive if f"{top / one.name}{os.sep}".startswith(starts))
                    archive.extractall(top, members, filter="data")
            except tarfile.TarError as error:
                raise BuildError(f"its files can't be unpacked: {error}") from error
            process.communicate()
        if process.returncode != 0:
            raise BuildError(f"its files can't be unpacked: `git archive` exited with {process.returncode}")


def check_out(parts: Iterable[Part], folder: Path) -> None:
    """Replaces the folder. Each part becomes a clone, so that a build can ask git for its version."""
    if folder.exists():
        shutil.rmtree(folder)
    for part in parts:
        clone, source = (folder / part.place).absolute(), shared_git_dir(part.repository)
        clone.mkdir(parents=True, exist_ok=True)
        git(clone, "clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", "--", str(source), ".")
        _switch(clone, part)


def move(parts: Iterable[Part], folder: Path) -> None:
    """Bring an earlier checkout to another commit. Files that are the same in both keep their times."""
    for part in parts:
        _switch((folder / part.place).absolute(), part)


def _switch(clone: Path, part: Part) -> None:
    # Git ignores --shared for a shallow source, and would then lack the commits that no branch holds.
    objects = shared_git_dir(part.repository) / "objects"
    (clone / ".git/objects/info/alternates").write_bytes(os.fsencode(objects) + b"\n")
    if not commits_named(clone, [f"{part.commit}^"]):
        with (clone / ".git/shallow").open("a") as shallow:
            shallow.write(f"{part.commit}\n")
    git(clone, "checkout", "--quiet", "--force", "--detach", part.commit)
    # Some builds check `git submodule status`. This fails for a link that `.gitmodules` does not declare.
    if (clone / ".gitmodules").exists():
        with contextlib.suppress(GitError):
            git(clone, "submodule", "init")


class Blob(NamedTuple):
    mode: str
    id: str


def list_files(parts: Iterable[Part]) -> dict[str, Blob]:
    """Every file of the commit and its submodules, by its path from the top."""
    files = {}
    for part in parts:
        for entry in os.fsdecode(git_bytes(part.repository, "ls-tree", "-r", "-z", part.commit)).split("\0")[:-1]:
            facts, path = entry.split("\t", 1)
            mode, kind, object_id = facts.split()
            if kind == "blob":
                files[(part.place / path).as_posix()] = Blob(mode, object_id)
    return files


def pack(parts: Sequence[Part]) -> bytes:
    """The commits and their files in git's pack format, without their history."""
    listing = ("rev-list", "--objects", "--no-walk", "--no-object-names")
    objects = b"".join(git_bytes(part.repository, *listing, part.commit) for part in parts)
    # The quotes let a path hold the separator.
    stores = (json.dumps(str(shared_git_dir(part.repository) / "objects"), ensure_ascii=False) for part in parts[1:])
    variables = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.pathsep.join(stores)}
    return git_bytes(parts[0].repository, "pack-objects", "--quiet", "--stdout", stdin=objects, variables=variables)
