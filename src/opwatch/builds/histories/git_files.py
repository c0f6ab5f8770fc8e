"""Gets the files of a commit and its submodules out of git: unpacked, checked out, or packed for another machine."""

import contextlib
import os
import shutil
import subprocess
import tarfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...system.errors import BuildError
from .git_command import (
    GitError,
    commits_named,
    git,
    git_bytes,
    git_environment,
    object_stores,
    reading_from,
    shared_git_dir,
)
from .submodules import Part


def unpack(parts: Iterable[Part], folder: Path, needed: Sequence[Path]) -> None:
    starts = tuple(f"{path}{os.sep}" for path in needed or [folder])
    for part in parts:
        command, environ = ["git", "-c", "tar.umask=user", "archive", part.commit], git_environment(part.repository)
        with subprocess.Popen(command, cwd=part.repository, env=environ, stdout=subprocess.PIPE) as process:
            try:
                with tarfile.open(fileobj=process.stdout, mode="r|") as archive:
                    top = folder / part.place
                    members = (one for one in archive if f"{top / one.name}{os.sep}".startswith(starts))
                    # Git has checked the paths, as for a checkout. Not every Python has `extractall(filter=...)`.
                    archive.extraction_filter = lambda member, _: member
                    archive.extractall(top, members)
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
        clone = (folder / part.place).absolute()
        _make_clone(clone, part.repository)
        _switch(clone, part)


def _make_clone(clone: Path, repository: Path) -> None:
    """Like `git clone --shared`, which can't take a shallow or partial source, nor the `.git` of a `safe.directory`."""
    clone.mkdir(parents=True, exist_ok=True)
    source, object_format = shared_git_dir(repository), git(repository, "rev-parse", "--show-object-format")
    formats = {"GIT_DEFAULT_HASH": object_format, "GIT_DEFAULT_REF_FORMAT": "files"}
    git(clone, "init", "--quiet", "--template=", variables=formats)
    git(clone, "remote", "add", "origin", str(source))
    refs = git_bytes(repository, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags")
    (clone / ".git/packed-refs").write_bytes(refs.replace(b" refs/heads/", b" refs/remotes/origin/"))
    if (source / "shallow").exists():
        shutil.copyfile(source / "shallow", clone / ".git/shallow")


def move(parts: Iterable[Part], folder: Path) -> None:
    """Bring an earlier checkout to another commit. Files that are the same in both keep their times."""
    for part in parts:
        _switch((folder / part.place).absolute(), part)


def _switch(clone: Path, part: Part) -> None:
    stores = b"".join(os.fsencode(store) + b"\n" for store in object_stores(part.repository))
    (clone / ".git/objects/info/alternates").write_bytes(stores)
    if not commits_named(clone, [f"{part.commit}^"]):
        with (clone / ".git/shallow").open("a") as shallow:
            shallow.write(f"{part.commit}\n")
    # Git would write again each file that a build has only touched, and all that includes it would be compiled.
    git(clone, "update-index", "-q", "--refresh")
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
    variables = reading_from(store for part in parts for store in object_stores(part.repository))
    return git_bytes(parts[0].repository, "pack-objects", "--quiet", "--stdout", stdin=objects, variables=variables)
