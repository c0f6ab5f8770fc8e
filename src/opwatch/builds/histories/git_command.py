"""Runs git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from ...system.errors import OpwatchError


class GitError(OpwatchError):
    """Its message is git's own."""


def git_bytes(folder: Path, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None) -> bytes:
    # Without the ceiling, git would use a repository above `folder` if this one is damaged.
    environ = {**os.environ, "GIT_CEILING_DIRECTORIES": str(folder.absolute().parent), **(variables or {})}
    try:
        done = subprocess.run(["git", "-C", folder, *args], input=stdin, env=environ, capture_output=True)
    except FileNotFoundError:
        raise OpwatchError("git is not on PATH. Install it to work with a repository.") from None
    if done.returncode != 0:
        lines = done.stderr.decode(errors="replace").strip().splitlines() or [f"`git {args[0]}` failed"]
        raise GitError(next((line for line in lines if line.startswith("fatal:")), lines[-1]))
    return done.stdout


def git(folder: Path, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None) -> str:
    return git_bytes(folder, *args, stdin=stdin, variables=variables).decode(errors="replace").strip()
