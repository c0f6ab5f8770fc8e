"""Lists the files that each of many commits edits, in a few calls of git."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from .git_command import git_bytes
from .partial_clones import download_blobs, download_trees
from .protocol import EditedFile

_REGULAR_FILE = "100"


def edited_files(repository: Path, commits: Sequence[str], is_wanted: Callable[[str], bool]) -> Iterator[EditedFile]:
    download_trees(repository, commits)
    pairs = "".join(f"{new} {old}\n" for old, new in pairwise(commits)).encode()
    listing = git_bytes(repository, "diff-tree", "--stdin", "-r", "-z", "--no-renames", "--no-abbrev", stdin=pairs)
    fields = map(os.fsdecode, listing.split(b"\0"))
    commit, rows = "", []
    for field in fields:
        if not field.startswith(":"):
            commit = field
        elif is_wanted(path := next(fields)):
            *modes, old, new, _ = field[1:].split()
            blobs = [
                blob if mode.startswith(_REGULAR_FILE) else None for mode, blob in zip(modes, (old, new), strict=True)
            ]
            rows.append((commit, path, blobs))
    wanted = {blob for *_, blobs in rows for blob in blobs if blob}
    download_blobs(repository, commits, only=wanted)
    contents = _read_blobs(repository, wanted)
    for commit, path, blobs in rows:
        yield EditedFile(commit, path, *(contents.get(blob or "", b"") for blob in blobs))


def _read_blobs(repository: Path, blobs: set[str]) -> dict[str, bytes]:
    """Leaves out those that the repository lacks."""
    answer = io.BytesIO(
        git_bytes(repository, "cat-file", "--batch", stdin="".join(f"{one}\n" for one in blobs).encode())
    )
    contents = {}
    while header := answer.readline().split():
        if header[1] == b"blob":
            contents[header[0].decode()] = answer.read(int(header[2]) + 1)[:-1]
    return contents
