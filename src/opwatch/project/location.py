"""Where a history comes from: the package index, a URL or a local repository."""

import os
import re
from pathlib import Path

# The value of `repo` that means "the framework's published releases".
RELEASES = "releases"


def is_url(location: str) -> bool:
    return bool(re.match(r"\w+://|[\w.-]+@[\w.-]+:", location))


def is_path(location: str) -> bool:
    return location != RELEASES and not is_url(location)


def is_git_repository(location: str | Path) -> bool:
    """Whether this is a working tree or a bare repository."""
    return Path(location, ".git").exists() or Path(location, "objects").is_dir()


def absolute(location: str) -> str:
    """Make a path absolute, and leave any other location as it is."""
    return os.path.abspath(os.path.expanduser(location)) if is_path(location) else location
