"""Finds the packages that a virtualenv has lost, as happens when a cache is restored in part."""

import csv
import os
from collections.abc import Iterable
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name


def incomplete_packages(virtualenv: Path, wanted: Iterable[str]) -> list[str]:
    """The wanted packages that are not installed, and any installed package that lacks some of its code."""
    records = [*virtualenv.glob("lib/*/site-packages/*.dist-info"), *virtualenv.glob("Lib/site-packages/*.dist-info")]
    installed = {canonicalize_name(record.name.partition("-")[0]): record for record in records}
    # pip's older ways of installing leave no list of files.
    unlisted = {canonicalize_name(path.stem.partition("-")[0]) for path in virtualenv.glob("*/*/site-packages/*.egg-*")}
    missing = {name for name in map(_name_of, wanted) if name and name not in installed and name not in unlisted}
    return sorted(missing | {name for name, record in installed.items() if not _has_its_code(record)})


def _name_of(requirement: str) -> str | None:
    """None for a URL or a path, and for a package that only some platforms get."""
    try:
        parsed = Requirement(requirement)
    except InvalidRequirement:
        return None
    return None if parsed.marker or parsed.name.endswith((".whl", ".gz", ".zip")) else canonicalize_name(parsed.name)


def _has_its_code(record: Path) -> bool:
    try:
        rows = csv.reader((record / "RECORD").read_text("utf-8", errors="replace").splitlines())
    except OSError:
        return False
    code = (row[0] for row in rows if row and (row[0].endswith((".py", ".pyd", ".dylib")) or ".so" in row[0]))
    return all(os.path.exists(os.path.join(record.parent, name)) for name in code if not name.endswith(".pyc"))
