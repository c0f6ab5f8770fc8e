"""Finds the submodules of a commit, and for each a repository on this machine that holds its files."""

import contextlib
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...system.console import say
from ...system.errors import BuildError
from .git_command import GitError, commits_named, config_value, git_bytes, shared_git_dir
from .mirrors import Remote, fetch_commit
from .partial_clones import download_blobs, download_trees

SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Part:
    """A commit, or one of its submodules at any depth."""

    # Where its files go, from the top of the whole tree.
    place: Path
    repository: Path
    commit: str
    remote: Remote


@dataclass(frozen=True)
class _Declaration:
    """A section of `.gitmodules`."""

    name: str
    url: str
    is_optional: bool


def parts_of(part: Part, downloads: Path) -> Iterator[Part]:
    """The part itself, and then its submodules. Their files are fetched if need be, a submodule's into `downloads`."""
    download_trees(part.repository, [part.commit])
    download_blobs(part.repository, [part.commit])
    yield part
    links = _links(part.repository, part.commit)
    declared = _declarations(part) if links else {}
    for path, commit in links.items():
        declaration = declared.get(path)
        remote = _remote_of(declaration, part) if declaration else part.remote
        download = downloads / hashlib.sha256(os.fsencode(remote.url)).hexdigest()[:16]
        modules = [shared_git_dir(part.repository) / "modules" / declaration.name] if declaration else []
        # A worker that was sent a pack has the submodules' commits in the same repository. That comes last, because a
        # partial clone asks its server for any commit that it lacks.
        places = (part.repository / path, *modules, download, part.repository)
        repository = next((place for place in places if _holds(place, commit)), None)
        if repository is None:
            if declaration is None or declaration.is_optional:
                continue  # Git leaves these empty too.
            say(f"Fetching the submodule {part.place / path}")
            try:
                fetch_commit(remote, repository := download, commit)
            except GitError as error:
                raise BuildError(
                    f"its submodule {part.place / path} at {commit[:8]} can't be fetched from {remote.url}: {error}"
                ) from error
        yield from parts_of(Part(part.place / path, repository, commit, remote), downloads)


def _links(repository: Path, commit: str) -> dict[str, str]:
    """The commit of each submodule, by its path."""
    entries = os.fsdecode(git_bytes(repository, "ls-tree", "-r", "-d", "-z", commit)).split("\0")
    rows = (entry.split("\t", 1) for entry in entries if entry.startswith(SUBMODULE_MODE))
    return {path: facts.split()[2] for facts, path in rows}


def _declarations(part: Part) -> dict[str, _Declaration]:
    """By path."""
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    if not git_bytes(part.repository, "ls-tree", part.commit, ".gitmodules"):
        return {}
    try:
        listed = git_bytes(part.repository, "config", "--blob", f"{part.commit}:.gitmodules", "--list", "-z")
    except GitError as error:
        raise BuildError(f"its {part.place / '.gitmodules'} can't be read: {error}") from error
    for name, key, value in re.findall(r"(?:^|\0)submodule\.([^\n\0]+)\.(\w+)\n([^\0]*)", os.fsdecode(listed)):
        sections[name][key] = value
    return {
        section["path"].rstrip("/"): _Declaration(name, section.get("url", ""), section.get("update") == "none")
        for name, section in sections.items()
        if "path" in section
    }


def _remote_of(declaration: _Declaration, parent: Part) -> Remote:
    """As in git, the repository's config overrides `.gitmodules`, and a relative URL starts at the parent's."""
    url = config_value(parent.repository, f"submodule.{declaration.name}.url") or declaration.url
    if url.startswith(("./", "../")):
        steps, url = url.split("/"), parent.remote.url.rstrip("/")
        for step in steps:
            if step == "..":
                url = re.sub(r"/?[^/:]*$", "", url, count=1)
            elif step not in ("", "."):
                url += step if url.endswith(":") else f"/{step}"
    return parent.remote.beside(url)


def _holds(folder: Path, commit: str) -> bool:
    # Git fails if the folder is no repository, as with a submodule that was never initialised.
    with contextlib.suppress(GitError):
        return folder.is_dir() and bool(commits_named(folder, [commit]))
    return False
