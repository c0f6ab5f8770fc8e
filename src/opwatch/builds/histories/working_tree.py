"""Commits a working tree as it is, without changing any branch, the index or any file."""

import os
import tempfile
from pathlib import Path

from .git_command import adding_objects, git, git_bytes
from .submodules import SUBMODULE_MODE

# With a fixed author and date, the same edits give the same commit, and so reuse the cached build.
_WHO = {"NAME": "opwatch", "EMAIL": "opwatch@localhost", "DATE": "2000-01-01T00:00:00Z"}
_AUTHORSHIP = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _WHO.items()}


def commit_working_tree(folder: Path) -> str:
    """New files and the working trees of submodules are included. Raises GitError."""
    return _commit(folder, _write_tree(folder))


def _write_tree(folder: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": str(Path(scratch, "index")), **adding_objects(folder)}
        # What is staged counts too: an ignored file that was added by force, or the pointer of an absent submodule.
        staged = git_bytes(folder, "ls-files", "--stage", "-z")
        git(folder, "update-index", "-z", "--index-info", stdin=staged, variables=index)
        git(folder, "add", "--all", variables=index)
        entries = os.fsdecode(git_bytes(folder, "ls-files", "--stage", "-z", variables=index)).split("\0")
        for path in (entry.split("\t", 1)[1] for entry in entries if entry.startswith(SUBMODULE_MODE)):
            if (folder / path / ".git").exists():
                link = (SUBMODULE_MODE, _submodule_commit(folder / path), path)
                git(folder, "update-index", "--cacheinfo", *link, variables=index)
        return git(folder, "write-tree", variables=index)


def _submodule_commit(folder: Path) -> str:
    tree, (head, heads_tree) = _write_tree(folder), git(folder, "rev-parse", "HEAD", "HEAD^{tree}").split()
    return head if tree == heads_tree else _commit(folder, tree)


def _commit(folder: Path, tree: str) -> str:
    variables = _AUTHORSHIP | adding_objects(folder)
    return git(folder, "commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", "Working tree", tree, variables=variables)
