"""Runs git."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...system.errors import OpwatchError

# Git sets these for its hooks. They would make it work on the hook's repository instead of the one that we name.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitError(OpwatchError):
    """Its message is git's own."""


def git_environment(folder: Path) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    # Without the ceiling, git would use a repository above `folder` if this one is damaged.
    return {**inherited, "GIT_CEILING_DIRECTORIES": str(folder.absolute().parent)}


def git_bytes(folder: Path, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None) -> bytes:
    environ = {**git_environment(folder), **(variables or {})}
    try:
        done = subprocess.run(["git", "-C", folder, *args], input=stdin, env=environ, capture_output=True)
    except FileNotFoundError:
        raise OpwatchError("git is not on PATH. Install it to work with a repository.") from None
    if done.returncode != 0:
        lines = done.stderr.decode(errors="replace").strip().splitlines() or [f"git exited with {done.returncode}"]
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
