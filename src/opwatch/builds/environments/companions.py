"""Chooses the release of a companion, such as torchvision, by what its own metadata requires of the framework.

A resolver would read every newer release first, and if none fits it would settle for an ancient one that accepts any
framework. A binary search reads about five small wheels.
"""

from collections.abc import Callable, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version


def newest_fitting(
    candidates: Sequence[Version], release: Version, required_by: Callable[[Version], SpecifierSet]
) -> Version | None:
    """`candidates` are in order. A later one never accepts an older release than an earlier one does."""
    low, high = 0, len(candidates)
    while low < high:
        middle = (low + high) // 2
        if _needs_later(required_by(candidates[middle]), release):
            high = middle
        else:
            low = middle + 1
    fits = low > 0 and _without_local(required_by(candidates[low - 1])).contains(release, prereleases=True)
    return candidates[low - 1] if fits else None


def _needs_later(required: SpecifierSet, release: Version) -> bool:
    unmet = (one for one in _without_local(required) if not one.contains(release, prereleases=True))
    floors = (one.version.removesuffix(".*") for one in unmet if one.operator in ("==", ">=", "~=", ">"))
    return any(Version(floor) >= release for floor in floors)


def _without_local(required: SpecifierSet) -> SpecifierSet:
    """A release stands for all of its builds, such as +cpu. An import shows later whether the builds match."""
    return SpecifierSet(",".join(str(one).partition("+")[0] for one in required))
