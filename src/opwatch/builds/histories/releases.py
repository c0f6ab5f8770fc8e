"""A package's published releases, as a history with one branch."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from typing import Annotated

from packaging.version import InvalidVersion, Version
from pydantic import Field

from ...model.base import Record
from ...model.steps import Revision
from ...project.frameworks import Package
from ...project.location import RELEASES
from ...project.settings import Settings
from ...system.console import say
from ...system.errors import BuildError, OpwatchError
from ...system.files import FileFormat
from ...system.text import did_you_mean
from .index import Index, Listing
from .protocol import EditedFile, UnknownRevision
from .wheel_kinds import common_kind, describe_kind


class ReleaseDates(Record):
    """The releases seen so far. It lets results be published offline, and after a release has left the index."""

    dates: dict[Annotated[str, Field(pattern=r"^[\d!.]+((a|b|rc|\.?post|\.?dev)\d+)*(\+[a-z\d.]+)?$")], int]


DATES_FILE = "releases.opwatch"
DATES_FORMAT = FileFormat(ReleaseDates, version=1)
_YANKED = "yanked"


@dataclass(frozen=True)
class _Release:
    commit: str
    version: Version
    listing: Listing | None
    # Why ranges leave it out, if they do.
    left_out_because: str | None


class ReleaseHistory:
    default_branch = RELEASES

    def __init__(
        self,
        package: Package,
        settings: Settings,
        python: str,
        results_dir: Path,
        index: Index | None = None,
        before_storing: Callable[[], None] = lambda: None,
        named: Sequence[str] = (),
    ) -> None:
        """`before_storing` is called when a release's date is asked for, which comes before any result is stored.

        `named` are the revisions that the user typed. The history holds a kind of build that they all have.
        """
        self._named = named
        self._kind: str | None = None
        self._before_storing = cache(before_storing)
        self._package = package
        self._prereleases = settings.prereleases
        self._python = python
        self._index = index or Index(package, settings, python)
        self._dates_path = results_dir / DATES_FILE
        self._say_once = cache(say)

    def keep_to_kind(self, kind: str | None) -> None:
        """Hold only this kind of build, such as cpu. With None: that of the named releases, or else of the newest."""
        if kind is None or kind != self._kind:
            self._kind, self._named = kind, self._named or ["HEAD"]
            vars(self).pop("_releases", None)

    def unusual_wheel(self, commit: str) -> Version | None:
        listing = self._release(commit).listing
        if listing is None or self._kind is None or next(iter(listing.builds), None) == self._kind:
            return None
        return listing.builds.get(self._kind)

    def fetch(self) -> None:
        """Nothing to do, since each run reads the index when it first needs it."""

    def limitation(self) -> None:
        self._index.listings()  # The other methods would fall back on the releases seen before.

    def resolve(self, name: str | None) -> str:
        position = self._position_of(name or "HEAD")
        if position < 0:
            raise UnknownRevision(
                f"No release of {self._package.name} at '{name or 'HEAD'}' runs on Python {self._python}."
            )
        return self._releases[position].commit

    def in_range(self, range_spec: str) -> list[str]:
        after, last = -1, -1
        for word in range_spec.split():
            if word.endswith("^!"):
                last = max(last, self._position_of(word[:-2]))
                after = max(after, last - 1)
            elif word.startswith("^"):
                after = max(after, self._position_of(word[1:]))
            elif ".." in word:
                start, end = re.split(r"\.\.\.?", word, maxsplit=1)
                after, last = max(after, self._position_of(start)), max(last, self._position_of(end))
            else:
                last = max(last, self._position_of(word))
        releases = self._releases[after + 1 : last + 1]
        # A range of whole ids comes from opwatch itself, so the user has not asked for what lies inside it.
        if not re.fullmatch(r"(?:[0-9a-f]{40}|[.^! ])+", range_spec):
            self._say_left_out(releases)
        return _usable_newest_first(releases)

    def left_out_between(self, old: str, new: str) -> list[str]:
        """The names of the releases that a search between these two has to pass over."""
        first, last = sorted(self._positions[self.resolve(name)] for name in (old, new))
        return [str(one.version) for one in self._releases[first + 1 : last] if one.left_out_because]

    def on_branch(self, branch: str | None) -> list[str]:
        return [release.commit for release in reversed(self._releases)]

    def newer_than(self, known: Collection[str], branches: Sequence[str | None]) -> list[str]:
        newest = max((self._positions.get(commit, -1) for commit in known), default=-1)
        self._say_left_out(self._releases[newest + 1 :])
        return _usable_newest_first(self._releases[newest + 1 :])

    def positions(self, commits: Collection[str]) -> dict[str, int]:
        return {commit: position for commit, position in self._positions.items() if commit in commits}

    def is_ancestor(self, old: str, new: str) -> bool:
        return old in self._positions and self._positions[old] <= self._positions.get(new, -1)

    def fork_point(self, old: str, new: str) -> str:
        return old if self.is_ancestor(old, new) else new

    def tags(self) -> dict[str, str]:
        shown = (one for one in self._releases if not one.left_out_because or str(one.version) in self._dates)
        return {f"v{release.version}": release.commit for release in shown}

    def name(self, commit: str) -> str:
        return str(self._release(commit).version)

    def label(self, commit: str) -> str:
        return self.name(commit)

    def nickname(self, commit: str) -> str | None:
        return f"v{self.name(commit)}" if commit in self._positions else None

    def subject(self, commit: str) -> str:
        return f"{self._package.name} {self.name(commit)}"

    def date(self, commit: str) -> int:
        release = self._releases[self._position_of(commit)]
        version = str(release.version)
        self._before_storing()
        if version not in self._dates:
            assert release.listing is not None
            self._dates[version] = self._published_at(release.listing)
            DATES_FORMAT.write(self._dates_path, ReleaseDates(dates=self._dates))
        return self._dates[version]

    def describe(self, commits: Sequence[str]) -> list[Revision]:
        return [
            Revision(
                id=commit,
                name=self.name(commit),
                label=self.label(commit),
                date=self.date(commit),
                subject=self.subject(commit),
                follows=previous == self._releases[self._usable_before(self._positions[commit])].commit,
            )
            for commit, previous in zip(commits, [None, *commits], strict=False)
        ]

    def edited_files(self, commits: Sequence[str], is_wanted: Callable[[str], bool]) -> list[EditedFile]:
        return []

    def published_version(self, commit: str) -> Version:
        release = self._release(commit)
        # A yanked release can still be installed by its exact version.
        if release.left_out_because not in (None, _YANKED):
            other = release.listing and not release.listing.usable and release.listing.newest_python_with_wheel
            advice = f". Try --python {other}" if other and other != self._python else ""
            raise BuildError(f"{release.left_out_because}{advice}")
        return release.version

    def unpack_source(self, commit: str, folder: Path, needed: Sequence[Path] = ()) -> None:
        listing = self._release(commit).listing
        if listing is None:
            raise BuildError("the package index does not list it")
        self._index.unpack_source(listing, folder)

    def check_out(self, commit: str, folder: Path) -> None:
        self.unpack_source(commit, folder)

    def pack(self, commit: str) -> None:
        return None

    @cached_property
    def _dates(self) -> dict[str, int]:
        stored = DATES_FORMAT.read_or_set_aside(self._dates_path)
        return dict(stored.dates) if stored else {}

    @cached_property
    def _releases(self) -> list[_Release]:
        """The oldest first, including those that ranges leave out."""
        why_unlisted: str | None = "no longer on the index"
        try:
            listings = {listing.version: listing for listing in self._index.listings()}
        except OpwatchError as error:
            if not self._dates:
                raise
            say(f"{error} Going on with the releases seen before.")
            listings, why_unlisted = {}, None
        releases, versions = [], self._in_order({*listings, *map(Version, self._dates)}, listings)
        if self._kind is None:
            self._kind = common_kind(self._package.name, [listings[v] for v in versions if v in listings], self._named)
        for version in versions:
            listing = listings.get(version)
            # The hash depends on nothing else, so it is the same on every machine and never changes.
            commit = hashlib.sha1(f"{self._package.name}=={version}".encode()).hexdigest()
            why_left_out = self._why_left_out(listing) if listing else why_unlisted
            releases.append(_Release(commit, version, listing, why_left_out))
        return releases

    def _in_order(self, versions: Collection[Version], listings: Mapping[Version, Listing]) -> list[Version]:
        """Those that belong to this history, the oldest first."""
        return sorted(one for one in versions if self._prereleases or not one.is_prerelease or str(one) in self._dates)

    def _published_at(self, listing: Listing) -> int:
        return 1000 * int(self._index.date_of(listing).timestamp())

    def _why_left_out(self, listing: Listing) -> str | None:
        if listing.version < self._package.oldest_release or not listing.usable:
            has_wheel = self._package.install_source or listing.usable
            return f"can't run on Python {self._python} here{'' if has_wheel else ', for lack of a wheel'}"
        if self._kind is not None and listing.builds and self._kind not in listing.builds:
            return f"there is no {describe_kind(self._kind)}, which is the kind of build that the other releases are"
        return listing.why_refused or (_YANKED if all(link.is_yanked for link in listing.usable) else None)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {release.commit: position for position, release in enumerate(self._releases)}

    def _release(self, commit: str) -> _Release:
        return self._releases[self._positions[commit]]

    def _position_of(self, expression: str) -> int:
        """Reads a name followed by any of git's `^` and `~N`. Returns -1 for a place before the first release."""
        name, suffixes = re.findall(r"^(.*?)((?:\^|~\d*)*)$", expression, re.DOTALL)[0]
        position = self._position_of_name(name or "HEAD")
        steps_back = suffixes.count("^") + sum(int(count or 1) for count in re.findall(r"~(\d*)", suffixes))
        for _ in range(min(steps_back, len(self._releases))):
            position = self._usable_before(position)
        return position

    def _position_of_name(self, name: str) -> int:
        if name in ("HEAD", self.default_branch):
            newest = self._usable_before(len(self._releases))
            newer = self._releases[newest + 1 :]
            self._say_left_out(one for one in newer if one.listing and one.listing.why_refused)
            return newest
        if re.fullmatch(r"[0-9a-f]{7,40}", name):
            for commit, position in self._positions.items():
                if commit.startswith(name):
                    return position
        return self._position_of_version(name)

    def _position_of_version(self, name: str) -> int:
        # Such a name is most likely a virtual environment's, and asking the index would only delay that.
        is_other_name = not name.lower().removeprefix("v")[:1].isdigit() or not self._package.distribution
        versions = [] if is_other_name else [release.version for release in self._releases]
        try:
            return versions.index(Version(name))
        except (InvalidVersion, ValueError):
            hint = did_you_mean(name.removeprefix("v"), map(str, versions))
            raise UnknownRevision(f"'{name}' is not a release of {self._package.name}.{hint}") from None

    def _usable_before(self, position: int) -> int:
        return next((p for p in range(position - 1, -1, -1) if not self._releases[p].left_out_because), -1)

    def _say_left_out(self, releases: Iterable[_Release]) -> None:
        for reason, group in groupby(releases, lambda release: release.left_out_because):
            if reason is not None:
                run = list(group)
                versions = f"{run[0].version} to {run[-1].version}" if len(run) > 1 else run[0].version
                self._say_once(f"Leaving out {self._package.name} {versions}: {reason}.")


def _usable_newest_first(releases: Sequence[_Release]) -> list[str]:
    return [release.commit for release in reversed(releases) if not release.left_out_because]
