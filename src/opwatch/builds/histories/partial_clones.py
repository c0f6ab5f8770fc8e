"""Downloads the files that a partial clone lacks. Git itself would ask for them one at a time, or not at all."""

from collections.abc import Collection, Sequence
from pathlib import Path

from ...system.console import say
from .git_command import GitError, adding_objects, git

# The last is what git itself asks for. It leaves out only blobs that are not named.
_FETCH = ("--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no", "--filter=blob:none")


def download_trees(repository: Path, commits: Sequence[str]) -> None:
    """After this, the files of these commits can be listed. Raises GitError."""
    if remotes := _promisor_remotes(repository):
        trees = git(repository, "rev-list", "--no-walk", "--stdin", "--format=%T", stdin=_lines(commits)).split("\n")
        _download(repository, remotes, _missing(repository, commits, "--filter=tree:1").intersection(trees))


def download_blobs(repository: Path, commits: Sequence[str], only: Collection[str] | None = None) -> None:
    """After this, the files of these commits can be read. It needs their trees. Raises GitError."""
    if remotes := _promisor_remotes(repository):
        missing = _missing(repository, commits)
        _download(repository, remotes, missing if only is None else missing.intersection(only))


def _promisor_remotes(repository: Path) -> list[str]:
    """The remotes that have what the clone left out. A whole clone has none."""
    settings = (entry.partition("\n") for entry in git(repository, "config", "--list", "-z").split("\0"))
    remotes = []
    for key, _, value in settings:
        if key == "extensions.partialclone":
            remotes.append(value)
        elif key.startswith("remote.") and key.endswith(".promisor") and value == "true":
            remotes.append(key.removeprefix("remote.").removesuffix(".promisor"))
    return list(dict.fromkeys(remotes))


def _missing(repository: Path, commits: Sequence[str], *options: str) -> set[str]:
    listing = ("rev-list", "--objects", "--no-walk", "--quiet", "--missing=print", *options, "--stdin")
    return {line.removeprefix("?") for line in git(repository, *listing, stdin=_lines(commits)).split()}


def _download(repository: Path, remotes: Sequence[str], objects: Collection[str]) -> None:
    if not objects:
        return
    say("Downloading files that the partial clone lacks")
    failures = []
    for remote in remotes:
        fetch = ("-c", "fetch.negotiationAlgorithm=noop", "fetch", *_FETCH, "--stdin", "--", remote)
        try:
            git(repository, *fetch, stdin=_lines(objects), variables=adding_objects(repository))
            return
        except GitError as error:
            failures.append(f"{remote}: {error}")
    raise GitError(f"{repository} is a partial clone, and can't download them from {'; '.join(failures)}")


def _lines(names: Collection[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
