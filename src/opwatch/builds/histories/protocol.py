"""What every kind of history offers."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from asv.repo import NoSuchNameError
from packaging.version import Version

from ...model.steps import Revision
from ...system.errors import OpwatchError


class UnknownRevision(OpwatchError, NoSuchNameError):
    pass


class EditedFile(NamedTuple):
    commit: str
    path: str
    # Empty where the file does not exist.
    before: bytes
    after: bytes


class History(Protocol):
    """Revisions in order. As in asv, each is identified by a `commit`: a hash, which a release is given too."""

    # The name of the branch that is meant when none is given.
    default_branch: str

    def fetch(self) -> None:
        """Get any new revisions from the source."""

    def limitation(self) -> str | None:
        """Why older revisions are missing, if they are. Raises an error if the source can't be reached."""

    def resolve(self, name: str | None) -> str:
        """The commit that a name means. None means the newest. Raises UnknownRevision."""

    def in_range(self, range_spec: str) -> list[str]:
        """The commits of a range in git's syntax, the newest first."""

    def on_branch(self, branch: str | None) -> list[str]:
        """All commits of a branch, the newest first."""

    def newer_than(self, known: Collection[str], branches: Sequence[str | None]) -> list[str]:
        """The commits after the newest known one on each branch, the newest first."""

    def positions(self, commits: Collection[str]) -> dict[str, int]:
        """A number for each commit, which is larger for a newer one.

        A commit that is gone never comes after the head. If not even its date is known, its number is negative.
        """

    def is_ancestor(self, old: str, new: str) -> bool:
        """Whether `new` is `old` or descends from it. False if either is missing. It is cheap to ask often."""

    def fork_point(self, old: str, new: str) -> str | None:
        """The newest commit that `old` contains among `new` and its first parents, or None if there is none.

        It is `old` itself unless that lies on a side branch.
        """

    def tags(self) -> dict[str, str]:
        """The commit of each tag, the oldest first."""

    def name(self, commit: str) -> str:
        """What to type to get this revision: a commit's hash, or a release's version."""

    def label(self, commit: str) -> str:
        """A short form of the name."""

    def nickname(self, commit: str) -> str | None:
        """A name based on a tag or branch, which asv shows beside the hash."""

    def subject(self, commit: str) -> str: ...

    def date(self, commit: str) -> int:
        """In milliseconds since 1970."""

    def describe(self, commits: Sequence[str]) -> list[Revision]:
        """A commit that the repository lacks is marked as gone, and has a date of 0 and no subject."""

    def edited_files(self, commits: Sequence[str], is_wanted: Callable[[str], bool]) -> Iterable[EditedFile]:
        """The files in which each commit differs from the one listed before it. A history of releases gives none."""

    def published_version(self, commit: str) -> Version | None:
        """The version to ask the package index for, or None if the revision must be built from source."""

    def unusual_wheel(self, commit: str) -> Version | None:
        """The release's wheel of the kind that this history keeps to, if pip would choose another."""

    def unpack_source(self, commit: str, folder: Path, needed: Sequence[Path] = ()) -> None:
        """Write the revision's source files into a new folder. It may leave out all but any `needed` paths there."""

    def check_out(self, commit: str, folder: Path) -> None:
        """Like `unpack_source`, but with everything that a build may need, such as git's own data."""

    def pack(self, commit: str) -> bytes | None:
        """What another machine needs to build the revision, or None if it can get the revision by itself."""
