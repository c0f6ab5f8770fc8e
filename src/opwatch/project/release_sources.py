"""Keeps the releases of different indexes or distributions in different history folders.

The first source to store a result gets the folder with the plain name. Each folder records its source in a file.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from ..model.base import Record
from ..system.files import FileFormat
from .pip_settings import PipSettings

SOURCE_FILE = "source.opwatch"
# Marks an index that comes from pip's settings, and not from the project's config.
_FROM_PIP = "pip: "


class ReleaseSource(Record):
    distribution: str
    # Digests of their URLs, since some indexes have a token in the path. The history began on the first, and the others
    # serve the same files.
    indexes: tuple[str, ...] = Field(min_length=1)
    # For each release, a digest of its files.
    releases: dict[str, str] = Field(default_factory=dict)

    @property
    def identity(self) -> str:
        return hashlib.sha256(f"{self.distribution} {self.indexes[0]}".encode()).hexdigest()[:6]

    def includes(self, other: "ReleaseSource") -> bool:
        return self.distribution == other.distribution and other.indexes[0] in self.indexes


SOURCE_FORMAT = FileFormat(ReleaseSource, version=1)


def current_source(distribution: str, index_url: str | None, pip: PipSettings | None = None) -> ReleaseSource:
    places = index_url.rstrip("/") if index_url else (pip or PipSettings.read()).places
    digest = hashlib.sha256(places.encode()).hexdigest()[:12]
    return ReleaseSource(distribution=distribution, indexes=(digest if index_url else _FROM_PIP + digest,))


def stored_sources(results_root: Path, plain_name: str) -> dict[str, ReleaseSource]:
    """By folder name, the plain one first."""
    folders = [results_root / plain_name, *sorted(results_root.glob(f"{plain_name}-{'[0-9a-f]' * 6}"))]
    return {folder.name: source for folder in folders if (source := SOURCE_FORMAT.read(folder / SOURCE_FILE))}


def name_for(source: ReleaseSource, stored: Mapping[str, ReleaseSource], plain_name: str) -> str:
    """A plain folder without a recorded source is new, or comes from release 0.1.0. Either way, it is used."""
    known = next((name for name, one in stored.items() if one.includes(source)), None)
    return known or (f"{plain_name}-{source.identity}" if plain_name in stored else plain_name)


def name_to_read(results_root: Path, plain_name: str, distribution: str, index_url: str | None) -> str:
    """Results must open on a machine whose pip has other settings, so there any folder that pip has filled will do."""
    stored = stored_sources(results_root, plain_name)
    if not stored:
        return plain_name
    from_pip = [
        name
        for name, one in stored.items()
        if not index_url and one.distribution == distribution and any(i.startswith(_FROM_PIP) for i in one.indexes)
    ]
    if len(from_pip) == 1:
        return from_pip[0]
    name = name_for(current_source(distribution, index_url), stored, plain_name)
    return from_pip[0] if from_pip and name not in stored else name
