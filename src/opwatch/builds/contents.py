"""What a build has installed: its Python, and each package with its version, files and requirements."""

import csv
import json
import os
import subprocess
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..system.errors import OpwatchError
from ..system.python_versions import OLDEST_PYTHON, abi_of, is_free_threaded, markers_for, written
from .build import Build

_CODE = (".py", ".so", ".pyd")
# Any Python can run these, so that one which is too old can say so. A worker finds no module in the working folder.
_PRELUDE = "import json, sys; sys.path = list(filter(None, sys.path)); "
_FACTS = "print(json.dumps([sys.version_info[:3], getattr(sys, 'abiflags', ''), sys.path]))"
_MISSING = "import importlib.util as u; print(json.dumps([one for one in sys.argv[1:] if not u.find_spec(one)]))"


@dataclass(frozen=True)
class Installed:
    name: str
    distribution: Distribution

    @cached_property
    def version(self) -> str:
        return self.distribution.version

    @cached_property
    def site(self) -> Path:
        return Path(str(self.distribution.locate_file("")))

    @cached_property
    def files(self) -> dict[str, str]:
        """The hash of each file, by its path from `site`. An installer that lists no files gives no hashes."""
        if record := self.distribution.read_text("RECORD"):
            return {row[0]: row[1] for row in csv.reader(record.splitlines()) if len(row) > 1}
        tops = [*(self.distribution.read_text("top_level.txt") or "").split(), self.name.replace("-", "_")]
        patterns = (pattern for top in tops for pattern in (f"{top}/**/*", f"{top}.*", f"{top}-*-info/*"))
        found = (path for pattern in patterns for path in self.site.glob(pattern) if path.is_file())
        return {str(path.relative_to(self.site)): "" for path in found}

    @cached_property
    def modules(self) -> frozenset[str]:
        """The top-level names that it is imported by."""
        tops = {file.partition("/")[0].partition(".")[0] for file in self.files if file.endswith(_CODE)}
        if self.is_editable:
            tops = set((self.distribution.read_text("top_level.txt") or self.name.replace("-", "_")).split())
        return frozenset(filter(str.isidentifier, tops))

    @cached_property
    def origin(self) -> str | None:
        """Its `direct_url.json`, if it does not come from an index."""
        return self.distribution.read_text("direct_url.json")

    @property
    def is_editable(self) -> bool:
        return bool(json.loads(self.origin or "{}").get("dir_info", {}).get("editable"))

    def suits(self, python: str, installed_for: str) -> bool:
        """Whether another Python can load these files. A free-threaded one lacks even the stable ABI."""
        is_same_kind = is_free_threaded(python) == is_free_threaded(installed_for)
        bound = (file for file in self.files if file.endswith(".so") and (".cpython-" in file or not is_same_kind))
        return abi_of(python) == abi_of(installed_for) or not any(bound)

    def is_same_as(self, other: "Installed") -> bool:
        """One version may have been built in two ways, or be installed from two checkouts."""
        if self.version != other.version:
            return False
        if self.is_editable or other.is_editable:
            return self.origin == other.origin
        # What is compiled for two Pythons always differs, and that is Python's doing.
        shared = (file for file in self.files.keys() & other.files.keys() if not file.startswith(".."))
        return all(self.files[file] == other.files[file] for file in shared if file.endswith(_CODE))

    def requirements(self, python: str, extras: Collection[str] = ()) -> list[Requirement]:
        """Those that hold on this version of Python. An extra may include others of the same package."""
        markers = markers_for(python)
        needed = []
        for line in self.distribution.requires or ():
            with suppress(InvalidRequirement):
                one = Requirement(line)
                if not one.marker or one.marker.evaluate({**markers, "extra": ""}):
                    needed.append(one)
                elif any(one.marker.evaluate({**markers, "extra": extra}) for extra in extras):
                    # An installer would not know whose extra the marker means.
                    one.marker = None
                    needed.append(one)
        included = extras_of(self.name, needed).union(extras)
        return needed if included == set(extras) else self.requirements(python, included)


@dataclass(frozen=True)
class Contents:
    python: str
    # Such as 3.11.7, or 3.14.2t.
    python_version: str
    import_path: tuple[str, ...]

    @classmethod
    def of(cls, build: Build) -> "Contents":
        """Raises an error if it is no Python that a worker can run on."""
        numbers, abi_flags, import_path = _ask(build, _FACTS)
        version = written(numbers, abi_flags)
        if tuple(numbers) < OLDEST_PYTHON:
            oldest = ".".join(map(str, OLDEST_PYTHON))
            raise OpwatchError(f"{build.label} is Python {version}, and opwatch runs code on {oldest} or later.")
        return cls(build.python, version, tuple(import_path))

    @cached_property
    def packages(self) -> Mapping[str, Installed]:
        return installed_at(self.import_path)

    def differing_from(self, other: "Contents") -> list[str]:
        ours, theirs = self.packages, other.packages
        shared = ours.keys() & theirs.keys()
        return sorted((ours.keys() | theirs.keys()) - {name for name in shared if ours[name].is_same_as(theirs[name])})

    def owners_of(self, files: Collection[str]) -> set[str]:
        """The packages that these files belong to. An editable one lists no files, so it counts as an owner."""
        owners = set()
        for site in {one.site for one in self.packages.values()}:
            inside = {os.path.relpath(file, root) for root in {site, site.resolve()} for file in files}
            of_site = (one for one in self.packages.values() if one.site == site)
            owners |= {one.name for one in of_site if one.is_editable or not inside.isdisjoint(one.files)}
        return owners


def extras_of(name: str, requirements: Iterable[Requirement]) -> set[str]:
    """The extras of this package that the requirements ask for."""
    return {extra for one in requirements if canonicalize_name(one.name) == name for extra in one.extras}


def installed_at(folders: Iterable[str | Path]) -> dict[str, Installed]:
    """By canonical name. A package hides one of the same name in a later folder."""
    found: dict[str, Installed] = {}
    for one in distributions(path=list(map(str, folders))):
        if name := canonicalize_name(one.metadata.json.get("name") or ""):  # type: ignore[arg-type]
            found.setdefault(name, Installed(name, one))
    return found


def missing_modules(build: Build, modules: Iterable[str]) -> list[str]:
    return _ask(build, _MISSING, *modules)


def _ask(build: Build, code: str, *arguments: str) -> list:
    command = [build.python, "-c", _PRELUDE + code, *arguments]
    try:
        done = subprocess.run(command, env=build.environ(), stdin=subprocess.DEVNULL, capture_output=True)
        return list(json.loads(done.stdout.splitlines()[-1]))
    except (OSError, IndexError, ValueError, TypeError):
        raise OpwatchError(f"{build.label} is not a Python interpreter.") from None
