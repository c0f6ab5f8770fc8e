"""Finds the commit of the framework's repository that a wheel was built from."""

import contextlib
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ...project.nightlies import UPSTREAMS, Upstream
from ...project.project import Project
from ...system.console import say
from .git_command import GitError, git, git_environment
from .protocol import History, UnknownRevision

_SECONDS_TO_FETCH = 30


def recorded_commit(upstream: Upstream, site: Path) -> str | None:
    """The file is read and not run, since the wheel may be one that can't be imported."""
    path = site / upstream.version_file
    text = path.read_text("utf-8", errors="replace") if path.is_file() else ""
    found = re.search(rf"""(?m)^{upstream.commit_variable}(?:: *\w+)? *= *(["'])([0-9a-f]{{40}})\1""", text)
    return found[2] if found else None


def fetch_originals(upstream: Upstream, commits: Sequence[str]) -> list[str] | None:
    """The commits that these are nightly copies of, or None if the repository does not answer.

    Only the commits themselves are fetched, with no parents or files, since a clone would take gigabytes.
    """
    with tempfile.TemporaryDirectory(prefix="opwatch-commits-") as name:
        folder = Path(name)
        fetch = ["git", "fetch", "--depth=1", "--filter=tree:0", "--no-tags", "origin", *commits]
        try:
            git(folder, "init", "--bare", "--quiet")
            git(folder, "remote", "add", "origin", upstream.repository)
            subprocess.run(
                fetch,
                cwd=folder,
                env=git_environment(folder) | {"GIT_TERMINAL_PROMPT": "0"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_SECONDS_TO_FETCH,
                check=True,
            )
            subjects = [git(folder, "log", "-1", "--no-show-signature", "--format=%s", one) for one in commits]
        except (OSError, subprocess.SubprocessError, GitError):
            return None
    return [upstream.original_of(subject) or commit for commit, subject in zip(commits, subjects, strict=True)]


def ends_on_main(project: Project, history: History, old_name: str, new_name: str) -> tuple[str, str]:
    """Replace two nightly copies by their originals. They have the same files, and the day's commits between them."""
    upstream = UPSTREAMS.get(project.package)
    if project.tracks_releases or not (project.framework and upstream and upstream.original_in_subject):
        return old_name, new_name
    old, new = (upstream.original_of(history.subject(history.resolve(name))) for name in (old_name, new_name))
    if old and new:
        # A clone of the nightly branch alone lacks the originals.
        with contextlib.suppress(UnknownRevision):
            old, new = history.resolve(old), history.resolve(new)
            say(f"Searching {history.label(old)}..{history.label(new)}, which these two nightlies were cut from.")
            return old, new
    return old_name, new_name
