"""Where a history comes from: the package index, a URL or a local repository."""

import os
import re
from pathlib import Path

from asv.config import Config

from ..system.credentials import hide_in_link, protect

# The value of `repo` that means "the framework's published releases".
RELEASES = "releases"
# And the one for its nightly wheels. It may end in a kind of build, as in "nightlies+cpu".
NIGHTLIES = "nightlies"


def is_nightlies(location: str) -> bool:
    """A repository in a folder of that name keeps its meaning."""
    return bool(re.fullmatch(rf"{NIGHTLIES}(\+[a-z0-9]+(\.[a-z0-9]+)*)?", location)) and not is_git_repository(location)


def is_on_index(location: str) -> bool:
    return location == RELEASES or is_nightlies(location)


def is_url(location: str) -> bool:
    return bool(re.match(r"\w+://|[\w.-]+@[\w.-]+:", location))


def is_path(location: str) -> bool:
    return not is_on_index(location) and not is_url(location)


def is_git_repository(location: str | Path) -> bool:
    """Whether this is a working tree or a bare repository."""
    return Path(location, ".git").exists() or Path(location, "objects").is_dir()


def absolute(location: str) -> str:
    """The form of a location that may be written down: an absolute path, or a URL without its credentials."""
    location = protect(location)
    return os.path.abspath(os.path.expanduser(location)) if is_path(location) else location


def protect_links(conf: Config) -> None:
    """These two keys are published on the site, and are easily copied from `repo` with its credentials."""
    for key in ("project_url", "show_commit_url"):
        if isinstance(url := getattr(conf, key), str):
            setattr(conf, key, hide_in_link(url))
