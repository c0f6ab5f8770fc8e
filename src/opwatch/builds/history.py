"""What both kinds of history, releases and git commits, have in common."""

from collections.abc import Sequence
from typing import Any

from asv.repo import NoSuchNameError, Repo

from ..errors import OpwatchError

MAX_REVISIONS = 200_000


class UnknownRevision(OpwatchError, NoSuchNameError):
    pass


class ProjectHistory(Repo):
    """asv makes a repository object from `conf.repo`, where we put the project. This hands it our history."""

    dvcs = "opwatch"

    def __new__(cls, project: Any, mirror_path: str) -> Any:
        return project.history

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False


def with_start(history: Any, range_spec: str) -> list[str]:
    """The revisions of a range, oldest first, with the A of `A..B` before them."""
    commits = list(reversed(history.get_hashes_from_range(range_spec)))
    if ".." in range_spec and len(range_spec.split()) == 1:
        start = range_spec.partition("..")[0] or "HEAD"
        if commits or not history.get_hashes_from_range("..".join(reversed(range_spec.split("..")))):
            commits[:0] = _itself(history, start)
    if not commits:
        raise OpwatchError(f"The range '{range_spec}' holds no revisions. Write the older one first: OLD..NEW.")
    require_limit(commits)
    return commits


def require_limit(commits: Sequence[str]) -> None:
    if len(commits) > MAX_REVISIONS:
        raise OpwatchError(f"The range holds {len(commits):,} revisions, and the limit is {MAX_REVISIONS:,}.")


def _itself(history: Any, name: str) -> list[str]:
    """Nothing where the start lies before the first release, or can't run here."""
    return list(history.get_hashes_from_range(f"{name}^!"))


def descriptions(history: Any, commits: Sequence[str], facts: Sequence[tuple[int, str, str]]) -> list[dict[str, Any]]:
    """From each commit's date, subject and parent. `follows` says that no commit lies between it and the one before."""
    return [
        {
            "id": commit,
            "name": history.full_name(commit),
            "label": history.label(commit),
            "date": date,
            "subject": subject,
            "follows": parent == before,
        }
        for commit, before, (date, subject, parent) in zip(commits, [None, *commits], facts, strict=False)
    ]
