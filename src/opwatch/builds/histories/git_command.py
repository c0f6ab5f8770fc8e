"""Runs git, also in a repository that another user owns."""

import contextlib
import functools
import hashlib
import json
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from platformdirs import user_cache_path

from ...project.location import is_git_repository
from ...system.errors import OpwatchError

# Git sets these for its hooks. They would make it work on the hook's repository instead of the one that we name.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitError(OpwatchError):
    """Its message is git's own."""


def git_environment(folder: Path) -> dict[str, str]:
    environ = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    # Without the ceiling, git would use a repository above `folder` if this one is damaged.
    environ["GIT_CEILING_DIRECTORIES"] = str(folder.absolute().parent)
    if _is_inside_safe_directory(folder.resolve()):
        # Git trusts the submodules of a `safe.directory`, and opens them in this way too.
        environ["GIT_DIR"] = ".git" if (folder / ".git").exists() else "."
    if (store := _store_in_cache(folder)).is_dir():
        environ |= reading_from([store])
    return environ


@functools.cache
def _is_inside_safe_directory(folder: Path) -> bool:
    """Whether this is another user's repository, inside one of theirs that git accepts."""
    if is_git_repository(folder) and (owner := folder.stat().st_uid) != os.geteuid():
        for outer in (one for one in folder.parents if (one / ".git").exists() and one.stat().st_uid == owner):
            with contextlib.suppress(GitError):
                return bool(shared_git_dir(outer))
    return False


def git_bytes(folder: Path, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None) -> bytes:
    environ = {**git_environment(folder), **(variables or {})}
    try:
        done = subprocess.run(["git", "-C", folder, *args], input=stdin, env=environ, capture_output=True)
    except FileNotFoundError:
        raise OpwatchError("git is not on PATH. Install it to work with a repository.") from None
    if done.returncode != 0:
        lines = done.stderr.decode(errors="replace").strip().splitlines() or [f"git exited with {done.returncode}"]
        if any("safe.directory" in line for line in lines):
            raise GitError(" ".join(" ".join(lines).split()))  # The last line is the command that mends it.
        raise GitError(next((line for line in lines if line.startswith("fatal:")), lines[-1]))
    return done.stdout


def git(folder: Path, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None) -> str:
    return git_bytes(folder, *args, stdin=stdin, variables=variables).decode(errors="replace").strip()


def commits_named(folder: Path, names: Sequence[str]) -> dict[str, str]:
    """The commit that each name means, for those that mean one. It takes one call of git."""
    names = [name for name in names if "\n" not in name]
    queries = os.fsencode("".join(f"{name}^{{commit}}\n" for name in names))
    answers = git(folder, "cat-file", "--batch-check=%(objectname)", stdin=queries).split("\n")
    # For any other name, git answers with the name and a word such as "missing".
    return {name: answer for name, answer in zip(names, answers, strict=False) if " " not in answer}


def config_value(folder: Path, key: str) -> str:
    return git(folder, "config", "--default=", "--get", key)


def shared_git_dir(folder: Path) -> Path:
    """The folder that holds a repository's objects. All of its working trees share it."""
    return (folder / os.fsdecode(git_bytes(folder, "rev-parse", "--git-common-dir").removesuffix(b"\n"))).resolve()


def object_stores(folder: Path) -> list[Path]:
    """Every folder that holds objects of a repository."""
    return [store for store in (shared_git_dir(folder) / "objects", _store_in_cache(folder)) if store.is_dir()]


def reading_from(stores: Iterable[Path]) -> dict[str, str]:
    """Variables that let git read these folders of objects too."""
    # The quotes let a path hold the separator.
    quoted = (json.dumps(str(store), ensure_ascii=False) for store in stores)
    return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.pathsep.join(quoted)}


def adding_objects(folder: Path) -> dict[str, str]:
    """Variables for a command that adds objects to the user's repository, and changes no ref.

    If it is read-only or another user's, they go to our cache. Folders that root made there would lock its owner out.
    """
    own_store = shared_git_dir(folder) / "objects"
    if own_store.stat().st_uid == os.geteuid() and os.access(own_store, os.W_OK):
        return {}
    (store := _store_in_cache(folder)).mkdir(parents=True, exist_ok=True)
    return {"GIT_OBJECT_DIRECTORY": str(store), **reading_from([own_store])}


def _store_in_cache(folder: Path) -> Path:
    return user_cache_path("opwatch") / "git-objects" / hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
