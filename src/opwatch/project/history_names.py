"""Names the folder of a git history, and finds the folders that release 0.1.0 named after a URL with a credential."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from ..system.credentials import without_credentials
from ..system.secret_patterns import URL_IN_TEXT

_DIGEST_LENGTH = 6


def git_history_name(framework: str, location: str) -> str:
    location = location.rstrip("/").removesuffix(".git")
    name = re.sub(r"\W+", "_", unquote(re.split(r"[/\\:]", location)[-1]))
    return f"{framework}-{name}-{hashlib.sha256(os.fsencode(location)).hexdigest()[:_DIGEST_LENGTH]}"


def without_digest(name: str) -> str:
    return name[:-_DIGEST_LENGTH]


def names_with_credentials(
    framework: str | None, full_url: str, results_root: Path, html_root: Path, mirrors: Path
) -> dict[str, str]:
    """The right name of each history that has a folder named after a URL with a credential.

    A digest can't be reversed, so the URL must be the one in use now, or be found in the history's old mirror or site.
    """
    renames = {}
    names = {folder.name for root in (results_root, html_root, mirrors) for folder in root.glob("[!.]*-*-*")}
    for name in sorted(names):
        owner = name.partition("-")[0]
        for url in (full_url, *_urls_in(mirrors / name / "config", html_root / name / "opwatch/data/site.json")):
            if without_credentials(url) != url and git_history_name(owner, url) == name:
                renames[name] = git_history_name(owner, without_credentials(url))
    if framework and (query := re.match(r"(?s)[^?]+://[^?]*\?[^=/:]+=", full_url)):
        # A token in the query became part of the name itself, so any earlier token is recognised by what precedes it.
        start = without_digest(git_history_name(framework, query[0])).removesuffix("-")
        public_name = git_history_name(framework, without_credentials(full_url))
        renames = {name: public_name for name in sorted(names) if name.startswith(start)} | renames
    return renames


def _urls_in(*files: Path) -> Iterator[str]:
    for file in filter(Path.is_file, files):
        yield from (found[0] for found in URL_IN_TEXT.finditer(file.read_text(errors="replace")))
