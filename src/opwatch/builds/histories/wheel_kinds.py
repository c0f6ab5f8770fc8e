"""Chooses one kind of build for a run. A step from a CPU wheel to a CUDA wheel says nothing about the code."""

from collections.abc import Sequence
from contextlib import suppress

from packaging.version import InvalidVersion, Version

from ...system.errors import OpwatchError
from .index import Listing


def common_kind(package: str, listings: Sequence[Listing], named: Sequence[str]) -> str | None:
    """The kind that pip likes best, among those that all the named releases have. None if no release is named."""
    builds = {listing.version: listing.builds for listing in listings if listing.builds}
    versions = []
    for name in named:
        with suppress(InvalidVersion):
            versions += list(builds)[-1:] if name == "HEAD" else [Version(name)]
    kinds = {version: list(builds[version]) for version in versions if version in builds}
    if not kinds:
        return None
    common = [kind for kind in next(iter(kinds.values())) if all(kind in own for own in kinds.values())]
    if not common:
        each = "; ".join(f"{version} has a {', a '.join(map(describe_kind, own))}" for version, own in kinds.items())
        raise OpwatchError(
            f"These releases of {package} share no kind of build: {each}. "
            "To compare them all the same, install each in a virtual environment, and name those."
        )
    return common[0]


def describe_kind(kind: str) -> str:
    return f"+{kind} wheel" if kind else "default wheel"
