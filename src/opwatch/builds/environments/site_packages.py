"""Reads and removes the packages in a folder that they were installed into."""

import shutil
from collections.abc import Iterable
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ...system.python_versions import markers_for


def installed_in(site: Path, name: str) -> Distribution | None:
    return next(iter(distributions(name=name, path=[str(site)])), None)


def requirements_in(site: Path) -> list[str]:
    """What the packages in the folder require, as their metadata writes it."""
    return [line for one in distributions(path=[str(site)]) for line in one.requires or ()]


def versions_required(name: str, requirements: Iterable[str], python: str) -> SpecifierSet:
    """The versions of one package that these lines of metadata allow, on this Python and without extras."""
    markers = {**markers_for(python), "extra": ""}
    allowed = SpecifierSet()
    for line in requirements:
        try:
            one = Requirement(line)
        except InvalidRequirement:
            continue
        if canonicalize_name(one.name) == name and (not one.marker or one.marker.evaluate(markers)):
            allowed &= one.specifier
    return allowed


def remove_from(site: Path, name: str) -> None:
    """For a package that shares no top-level folder with another. Its programs in `bin` are left."""
    found = installed_in(site, name)
    for top in {file.parts[0] for file in (found.files if found else None) or ()} - {"..", "bin", "/"}:
        if (site / top).is_dir():
            shutil.rmtree(site / top)
        else:
            (site / top).unlink(missing_ok=True)
