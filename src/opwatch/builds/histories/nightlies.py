"""A framework's nightly wheels, as a history that is apart from its releases."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime, time, timezone
from functools import cached_property
from pathlib import Path

from packaging.version import Version

from ...project.location import NIGHTLIES, RELEASES
from ...project.nightlies import DAY, UPSTREAMS, day_of, dev_version, variant_of
from ...project.project import Project
from ...system.errors import BuildError, OpwatchError
from .index import Index, Listing
from .protocol import UnknownRevision
from .ranges import names_in
from .releases import DATES_FILE, DATES_FORMAT, ReleaseHistory

_WHY_UNDATED_IS_NO_REVISION = "has no date, and each new build overwrites it"


def use_nightlies_if_named(project: Project, arguments: Iterable[str]) -> None:
    """A date or a dev version among the revisions and ranges that the user typed asks for nightlies."""
    if not project.tracks_releases or project.nightly_variant:
        return
    names = [name for one in arguments if not os.path.exists(one) for name in names_in(one)]
    versions = list(filter(None, map(dev_version, names)))
    if project.location == RELEASES:
        # A history of releases may hold dev versions already, and their series must go on.
        known = _stored_versions([project.results_dir]) if versions else set()
        versions = [] if project.settings.prereleases else [one for one in versions if one not in known]
    if len(variants := sorted({variant for one in versions if (variant := variant_of(one))})) > 1:
        raise OpwatchError(
            f"+{variants[0]} and +{variants[1]} are different kinds of build, so no history holds both. "
            "To compare them, install each in a virtual environment, and name those."
        )
    if versions or any(map(DAY.fullmatch, names)):
        project.use_nightlies(next(iter(variants), None))


def _stored_versions(folders: Iterable[Path]) -> set[Version]:
    stored = (DATES_FORMAT.read_or_leave_out(folder / DATES_FILE) for folder in folders)
    return {Version(version) for one in stored if one for version in one.dates}


class NightlyIndex(Index):
    """Lists the nightlies of one variant, each under its whole version."""

    variant: str | None = None

    def choose_variant(self, project: Project) -> None:
        """A step between two kinds of build would say nothing about the code, so a history holds only one."""
        self.variant = project.nightly_variant
        if self.variant is None:
            try:
                versions = {listing.version for listing in self._dated() if listing.usable}
            except OpwatchError:
                # The history reports the error, and goes on with what it has seen before.
                versions = _stored_versions(project.results_root.glob(f"{project.plain_history_name}*"))
            # A wheel without a label does not count, since pip would install one with a label in its place.
            if len(variants := sorted(set(filter(None, map(variant_of, versions))))) > 1:
                raise OpwatchError(
                    f"There are several kinds of nightly of {self._distribution}: {', '.join(variants)}. "
                    f"Choose one, as in --repo {NIGHTLIES}+{variants[0]}."
                )
            self.variant = next(iter(variants), None)
        project.use_nightlies(self.variant)

    def listings(self) -> list[Listing]:
        dated = self._dated()
        if chosen := [listing for listing in dated if variant_of(listing.version) == self.variant]:
            return chosen
        others = ", ".join(sorted({variant for one in dated if (variant := variant_of(one.version))}))
        if self.variant is None:
            raise OpwatchError(f"No nightly of {self._distribution} runs on Python {self._python} here.")
        raise OpwatchError(
            f"The package index has no +{self.variant} nightlies of {self._distribution}. "
            + (f"It has {others}." if others else "Those that it has are of one kind, with no label.")
        )

    def _dated(self) -> list[Listing]:
        listings = super().listings()
        if dated := [listing for listing in listings if day_of(listing.version)]:
            return dated
        if undated := [listing.version for listing in listings if listing.version.is_devrelease]:
            raise OpwatchError(
                f"The package index keeps no history of nightlies: {self._distribution} {undated[-1]} "
                f"{_WHY_UNDATED_IS_NO_REVISION}. To compare it, install it in a virtual environment, and name that. "
                "To search, pass --repo with the git repository."
            )
        raise OpwatchError(
            f"The package index has no nightlies of {self._distribution}. "
            "Name an index that has, in the config's `index_url` or in PIP_EXTRA_INDEX_URL."
        )

    def _release_of(self, version: Version) -> Version:
        return version


class NightlyHistory(ReleaseHistory):
    default_branch = NIGHTLIES

    def resolve(self, name: str | None) -> str:
        if self._position_of(name or "HEAD") < 0 and (kept := self._what_the_index_keeps()):
            raise UnknownRevision(f"There is no nightly of {self._package.name} at '{name or 'HEAD'}'.{kept}")
        return super().resolve(name)

    def published_version(self, commit: str) -> Version:
        release = self._release(commit)
        if release.left_out_because and release.listing is None:
            raise BuildError(f"{release.left_out_because}.{self._what_the_index_keeps()}")
        return super().published_version(commit)

    def _in_order(self, versions: Collection[Version], listings: Mapping[Version, Listing]) -> list[Version]:
        """NumPy's versions of one day differ only in a hash, which says nothing about their order."""
        days = {version: day for version in versions if (day := day_of(version))}
        counts = Counter(days.values())
        for version, day in days.items():
            if counts[day] > 1:
                self._uploads[version] = self._dates.get(str(version)) or super()._published_at(listings[version])
        return sorted(days, key=lambda version: (days[version], self._uploads.get(version, 0), version))

    @cached_property
    def _uploads(self) -> dict[Version, int]:
        """When each nightly was uploaded, for those that share their day with another."""
        return {}

    def _published_at(self, listing: Listing) -> int:
        day = day_of(listing.version)
        assert day is not None
        return self._uploads.get(listing.version) or 1000 * int(datetime.combine(day, time(), timezone.utc).timestamp())

    def _position_of_version(self, name: str) -> int:
        """Reads a day, or a version with or without the part after its plus sign."""
        title, version = self._package.name, dev_version(name)
        if version is None and not DAY.fullmatch(name):
            raise UnknownRevision(
                f"'{name}' is not a nightly of {title}. Write a day as YYYY-MM-DD, or a dev version. "
                "One run can't mix nightlies with releases."
            )
        try:
            day = day_of(version) if version else date.fromisoformat(name)
        except ValueError as error:
            raise UnknownRevision(f"'{name}' is not a date: {error}.") from None
        if day is None:
            raise UnknownRevision(f"{title} {name} {_WHY_UNDATED_IS_NO_REVISION}. Write a day as YYYY-MM-DD.")
        matches = [
            release
            for release in self._releases
            if day_of(release.version) == day and version in (None, release.version, Version(release.version.public))
        ]
        matches = [release for release in matches if not release.left_out_because] or matches
        if len(matches) > 1:
            choices = " or ".join(str(release.version) for release in matches)
            raise UnknownRevision(f"'{name}' is ambiguous. Write {choices}.")
        if not matches:
            raise UnknownRevision(f"There is no nightly of {title} for {name}.{self._nearest_to(day)}")
        return self._positions[matches[0].commit]

    def _nearest_to(self, day: date) -> str:
        """Neither is taken in its place, since the change that is looked for may lie just there."""
        usable = [(day_of(one.version) or day, str(one.version)) for one in self._releases if not one.left_out_because]
        earlier, later = [name for at, name in usable if at <= day], [name for at, name in usable if at > day]
        if earlier and later:
            return f" The nearest are {earlier[-1]} and {later[0]}."
        return self._what_the_index_keeps(with_advice=not earlier)

    def _what_the_index_keeps(self, with_advice: bool = True) -> str:
        """An index drops its old nightlies, as PyTorch's does beyond the newest 60. Empty if it lists none to use."""
        kept = [str(one.version) for one in self._releases if one.listing and not one.left_out_because]
        if not kept:
            return ""
        span = f"{len(kept)}, from {kept[0]} to {kept[-1]}" if len(kept) > 1 else f"only {kept[0]}"
        upstream = UPSTREAMS.get(self._package.name)
        repository = upstream.repository if upstream else "ITS_REPOSITORY"
        advice = f" For an earlier change, search the releases, or the commits with --repo {repository}"
        return f" The index has {span}.{advice * with_advice}"
