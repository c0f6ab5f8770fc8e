"""Finds the folders that release 0.1.0 named after a URL with a credential."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...project.location import git_history_name, is_url
from ...project.project import Project
from ...system.credentials import with_credentials, without_credentials
from ...system.secret_patterns import URL_IN_TEXT


def without_digest(name: str) -> str:
    return name.rpartition("-")[0]


def folder_before_renaming(project: Project) -> Path | None:
    """The folder that holds the project's results under a token's name, unless one has the right name already."""
    if not project.framework or not is_url(project.location) or project.results_dir.exists():
        return None
    old_names = [old for old, new in names_with_credentials(project).items() if new == project.history_name]
    return next(filter(Path.exists, (project.results_root / name for name in reversed(old_names))), None)


def names_with_credentials(project: Project) -> dict[str, str]:
    """The right name of each history that has a folder named after a URL with a credential.

    A digest can't be reversed, so the URL must be the one in use now, or be found in the history's old mirror or site.
    """
    framework, full_url = project.settings.framework, with_credentials(project.location)
    results_root, html_root, mirrors = project.results_root, project.html_root, project.mirrors_dir
    renames = {}
    names = {folder.name for root in (results_root, html_root, mirrors) for folder in root.glob("[!.]*-*-*")}
    for name in sorted(names):
        owner = name.partition("-")[0]
        for url in (full_url, *_urls_in(mirrors / name / "config", html_root / name / "opwatch/data/site.json")):
            if without_credentials(url) != url and git_history_name(owner, url) == name:
                renames[name] = git_history_name(owner, without_credentials(url))
    if framework and (query := re.match(r"(?s)[^?]+://[^?]*\?[^=/:]+=", full_url)):
        # A token in the query became part of the name itself, so any earlier token is recognised by what precedes it.
        start = without_digest(git_history_name(framework, query[0]))
        public_name = git_history_name(framework, without_credentials(full_url))
        renames = {name: public_name for name in sorted(names) if name.startswith(start)} | renames
    return renames


def _urls_in(*files: Path) -> Iterator[str]:
    for file in filter(Path.is_file, files):
        yield from (found[0] for found in URL_IN_TEXT.finditer(file.read_text(errors="replace")))
