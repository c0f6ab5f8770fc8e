"""Where a history comes from: the package index, a URL or a local repository."""

import hashlib
import os
import re
from pathlib import Path
from urllib.parse import unquote

from asv.config import Config

from ..system.credentials import hide_in_link, protect

# The value of `repo` that means "the framework's published releases".
RELEASES = "releases"
# And the one for its nightly wheels. It may end in a kind of build, as in "nightlies+cpu".
NIGHTLIES = "nightlies"


def is_on_index(location: str) -> bool:
    return location == RELEASES or bool(re.fullmatch(rf"{NIGHTLIES}(\+[a-z0-9]+(\.[a-z0-9]+)*)?", location))


def is_url(location: str) -> bool:
    return bool(re.match(r"\w+://|[\w.-]+@[\w.-]+:", location))


def is_path(location: str) -> bool:
    return not is_on_index(location) and not is_url(location)


def is_git_repository(location: str | Path) -> bool:
    """Whether this is a working tree or a bare repository."""
    return Path(location, ".git").exists() or Path(location, "objects").is_dir()


def local_folder(location: str, start: Path) -> Path | None:
    """The folder that a location names, if it does. A repository that is named like the nightlies keeps its meaning."""
    folder = start / os.path.expanduser(location)
    is_named_like_nightlies = is_on_index(location) and location != RELEASES and is_git_repository(folder)
    return folder if is_path(location) or is_named_like_nightlies else None


def absolute(location: str) -> str:
    """The form of a location that may be written down: an absolute path, or a URL without its credentials."""
    location = protect(location)
    return os.path.abspath(folder) if (folder := local_folder(location, Path())) else location


def repository_name(location: str) -> str:
    """The last part of a path or URL, without `.git`."""
    return re.split("[/:]", location.rstrip("/").removesuffix(".git"))[-1]


def git_history_name(owner: str, location: str) -> str:
    """The name of the folders for a git repository's results, site and mirror."""
    location = location.rstrip("/").removesuffix(".git")
    name = re.sub(r"\W+", "_", unquote(re.split(r"[/\\:]", location)[-1]))
    return f"{owner}-{name}-{hashlib.sha256(os.fsencode(location)).hexdigest()[:6]}"


def protect_links(conf: Config) -> None:
    """These two keys are published on the site, and are easily copied from `repo` with its credentials."""
    for key in ("project_url", "show_commit_url"):
        if isinstance(url := getattr(conf, key), str):
            setattr(conf, key, hide_in_link(url))
