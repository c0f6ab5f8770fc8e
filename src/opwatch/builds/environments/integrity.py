"""Finds the packages that a virtualenv has lost, as happens when a cache is restored in part."""

import os
from collections.abc import Iterable
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name


def installed_packages(virtualenv: Path) -> dict[str, Path]:
    """The folder of each package's metadata, by its canonical name."""
    folders = [*virtualenv.glob("lib/*/site-packages/*.dist-info"), *virtualenv.glob("Lib/site-packages/*.dist-info")]
    return {canonicalize_name(folder.name.partition("-")[0]): folder for folder in folders}


def incomplete_packages(virtualenv: Path, wanted: Iterable[str]) -> list[str]:
    """The wanted packages that are not installed, and any installed package that lacks some of its code."""
    installed = installed_packages(virtualenv)
    missing = {name for name in map(_name_of, wanted) if name and name not in installed}
    return sorted(missing | {name for name, metadata in installed.items() if not _has_its_code(metadata)})


def _name_of(requirement: str) -> str | None:
    """None for a URL or a path, and for a package that only some platforms get."""
    try:
        parsed = Requirement(requirement)
    except InvalidRequirement:
        return None
    return None if parsed.marker or parsed.name.endswith((".whl", ".gz", ".zip")) else canonicalize_name(parsed.name)


class _WithLostFiles(PathDistribution):
    """From Python 3.12 on, `files` leaves out those that can't be located, which are the ones that we look for."""

    def locate_file(self, path: object) -> Path:
        return Path(os.sep)


def _has_its_code(metadata: Path) -> bool:
    try:
        files = _WithLostFiles(metadata).files
    except (TypeError, ValueError):
        return False  # The list of files is itself damaged.
    code = (one for one in files or () if one.suffix in (".py", ".pyd", ".dylib") or ".so" in one.suffixes)
    return files is not None and all(os.path.exists(metadata.parent / one) for one in code)
