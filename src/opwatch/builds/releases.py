"""Published releases, presented to asv as a repository with one straight branch."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from asv.repo import Repo
from packaging.version import InvalidVersion, Version

from ..console import say
from ..errors import BuildError, OpwatchError, did_you_mean
from ..files import read_versioned, write_versioned
from ..formats import ReleaseDates
from ..settings import Settings
from .history import UnknownRevision, descriptions
from .index import Index, Listing
from .recipes import RECIPES

RECORD, FORMAT = "releases.opwatch", 1
_NEWEST = ("HEAD", "releases")


@dataclass(frozen=True)
class Release:
    id: str
    version: Version
    listing: Listing | None
    # Why ranges leave it out, if they do.
    unusable: str | None


def release_id(framework: str, version: Version) -> str:
    """Depends on nothing else, so it is the same on every machine and at every time."""
    return hashlib.sha1(f"{framework}=={version}".encode()).hexdigest()


class Releases(Repo):
    dvcs = "opwatch-releases"
    _default_branch = "releases"

    def __init__(self, settings: Settings, python: str, results_dir: Path) -> None:
        assert settings.framework is not None
        self._framework = settings.framework
        self._prereleases = settings.prereleases
        self._recipe = RECIPES[settings.framework]
        self._python = python
        distribution = settings.distribution or self._recipe.distribution
        self.index = Index(distribution, self._recipe, python, settings.index_url)
        # Keeps results publishable offline, and after a release has left the index.
        self._record = results_dir / RECORD
        self._dates: dict[str, int] = read_versioned(self._record, FORMAT, ReleaseDates).get("dates", {})

    @cached_property
    def _releases(self) -> list[Release]:
        """Oldest first, those that ranges leave out included."""
        missing: str | None = "no longer on the index"
        try:
            listings = {one.version: one for one in self.index.listings()}
        except OpwatchError as error:
            if not self._dates:
                raise
            say(f"{error} Going on with the releases seen before.")
            listings, missing = {}, None
        releases = []
        for version in sorted({*listings, *map(Version, self._dates)}):
            if self._prereleases or not version.is_prerelease or str(version) in self._dates:
                listing = listings.get(version)
                unusable = self._why_unusable(listing) if listing else missing
                releases.append(Release(release_id(self._framework, version), version, listing, unusable))
        return releases

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {release.id: position for position, release in enumerate(self._releases)}

    def _why_unusable(self, listing: Listing) -> str | None:
        if listing.version < self._recipe.oldest or not listing.usable:
            return f"can't run on Python {self._python} here"
        return "yanked" if all(link.is_yanked for link in listing.usable) else None

    def release(self, commit: str) -> Release:
        return self._releases[self._positions[commit]]

    def _find(self, name: str) -> int:
        if name in _NEWEST:
            return self._previous(len(self._releases))
        if re.fullmatch(r"[0-9a-f]{7,40}", name):
            for commit, position in self._positions.items():
                if commit.startswith(name):
                    return position
        versions = [release.version for release in self._releases]
        try:
            return versions.index(Version(name))
        except (InvalidVersion, ValueError):
            hint = did_you_mean(name.removeprefix("v"), map(str, versions))
            raise UnknownRevision(f"'{name}' is not a release of {self._framework}.{hint}") from None

    def _previous(self, position: int) -> int:
        """The usable release before this one, or -1."""
        return next((p for p in range(position - 1, -1, -1) if not self._releases[p].unusable), -1)

    def _position(self, expression: str) -> int:
        name, steps = re.findall(r"^(.*?)((?:\^|~\d*)*)$", expression, re.DOTALL)[0]
        position = self._find(name or "HEAD")
        back = steps.count("^") + sum(int(count or 1) for count in re.findall(r"~(\d*)", steps))
        for _ in range(min(back, len(self._releases))):
            position = self._previous(position)
        return position

    def _span(self, range_spec: str) -> list[Release]:
        after, last = -1, -1
        for word in range_spec.split():
            if word.endswith("^!"):
                last = max(last, self._position(word[:-2]))
                after = max(after, last - 1)
            elif word.startswith("^"):
                after = max(after, self._position(word[1:]))
            elif ".." in word:
                start, end = re.split(r"\.\.\.?", word, maxsplit=1)
                after, last = max(after, self._position(start)), max(last, self._position(end))
            else:
                last = max(last, self._position(word))
        return self._releases[after + 1 : last + 1]

    def _usable(self, releases: Iterable[Release]) -> list[str]:
        """Newest first, as git lists commits."""
        commits = []
        for reason, group in groupby(releases, lambda release: release.unusable):
            run = list(group)
            if reason is None:
                commits += [release.id for release in run]
            else:
                span = f"{run[0].version} to {run[-1].version}" if len(run) > 1 else run[0].version
                self._say_once(f"Leaving out {self._framework} {span}: {reason}.")
        return commits[::-1]

    @cached_property
    def _say_once(self) -> Callable[[str], None]:
        return cache(say)

    def unpack_source(self, commit: str, folder: Path) -> None:
        listing = self.release(commit).listing
        if listing is None:
            raise BuildError("the package index does not list it")
        self.index.unpack_source(listing, folder)

    def label(self, commit: str) -> str:
        return str(self.release(commit).version)

    def describe(self, commits: Sequence[str]) -> list[dict[str, Any]]:
        parents = [self._releases[self._previous(self._positions[commit])].id for commit in commits]
        facts = [
            (self.get_date(commit), self.subject(commit), parent)
            for commit, parent in zip(commits, parents, strict=True)
        ]
        return descriptions(self, commits, facts)

    def subject(self, commit: str) -> str:
        return f"{self._framework} {self.label(commit)}"

    def full_name(self, commit: str) -> str:
        return self.label(commit)

    def pull(self) -> None:
        """The index is read once in each run."""

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    def get_hash_from_name(self, name: str | None) -> str:
        position = self._position(name or "HEAD")
        if position < 0:
            raise UnknownRevision(
                f"No release of {self._framework} at '{name or 'HEAD'}' runs on Python {self._python}."
            )
        return self._releases[position].id

    def get_hash_from_parent(self, name: str) -> str:
        return self.get_hash_from_name(f"{name}^")

    def get_hashes_from_range(self, range_spec: str) -> list[str]:
        return self._usable(self._span(range_spec))

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{commit_a}..{commit_b}"

    def get_new_range_spec(self, latest_result: str, branch: str | None = None) -> str:
        return f"{latest_result}..HEAD"

    def get_branch_commits(self, branch: str | None) -> list[str]:
        return [release.id for release in reversed(self._releases)]

    def get_new_branch_commits(self, branches: list[str | None], existing: Collection[str]) -> list[str]:
        newest = max((self._positions.get(commit, -1) for commit in existing), default=-1)
        return self._usable(self._releases[newest + 1 :])

    def get_name_from_hash(self, commit: str) -> str | None:
        return f"v{self.label(commit)}" if commit in self._positions else None

    def get_tags(self) -> dict[str, str]:
        shown = (one for one in self._releases if not one.unusable or str(one.version) in self._dates)
        return {f"v{release.version}": release.id for release in shown}

    def get_revisions(self, commits: Collection[str]) -> dict[str, int]:
        return {commit: position for commit, position in self._positions.items() if commit in commits}

    def get_date(self, hash: str) -> int:
        release = self._releases[self._position(hash)]
        version = str(release.version)
        if version not in self._dates:
            assert release.listing is not None
            self._dates[version] = 1000 * int(self.index.date_of(release.listing).timestamp())
            write_versioned(self._record, FORMAT, {"dates": self._dates})
        return self._dates[version]

    def get_date_from_name(self, name: str) -> int:
        return self.get_date(name)
