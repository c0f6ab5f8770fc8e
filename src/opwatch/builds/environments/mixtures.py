"""Environments between two others: the old one, with some packages of the new one or another release of one.

They link to the files that the two have installed. So they take a moment to make, hold exactly what was measured, and
can include a private or editable package.
"""

import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ...project.pip_settings import PipSettings
from ...project.project import Project
from ...system.errors import BuildError
from ..build import Build, path_with
from ..contents import Contents, Installed
from ..histories.protocol import History
from ..uv import InstallRequest
from ..virtualenvs import Virtualenvs, python_in, version_in

# Among the names of packages, this stands for the interpreter.
PYTHON = "python"
_LARGEST_LAUNCHER = 10_000


@dataclass
class Mixtures:
    """A mixture is named by the packages that it takes from the new environment."""

    project: Project
    old: Contents
    new: Contents
    # The packages that the code loads.
    loaded: Collection[str]
    # It replaces the user's settings for pip.
    pip: PipSettings | None = None
    _made: dict[object, str] = field(default_factory=dict)

    @cached_property
    def differing(self) -> list[str]:
        return self.old.differing_from(self.new) + [PYTHON] * (self.old.python_version != self.new.python_version)

    @property
    def count(self) -> int:
        """How many have been made."""
        return len(self._made)

    def versions_of(self, name: str) -> tuple[str | None, str | None]:
        """In the old environment and in the new. None where it is absent."""
        if name == PYTHON:
            return self.old.python_version, self.new.python_version
        old, new = (one.version if (one := side.packages.get(name)) else None for side in (self.old, self.new))
        return old, new

    def completed(self, names: Collection[str]) -> frozenset[str]:
        """With all that has to move too. A requirement that its own environment did not meet is ignored."""
        chosen = frozenset(names)
        while more := set(self._unmet(chosen)).intersection(self.differing) - chosen:
            chosen |= more
        return chosen

    def loaded_unasked(self, chosen: Collection[str]) -> set[str]:
        """The loaded packages from an index that no other one requires, such as an optional backend."""
        packages = {name: one for name, one in self._packages(chosen).items() if name in self.loaded}
        pythons = {name: self._home(name, chosen).python_version for name in packages}
        required = {needed for name, one in packages.items() for needed, _ in _needs(one, pythons[name])}
        return {name for name, one in packages.items() if name not in required and not one.origin}

    def python_with(self, chosen: frozenset[str], release: tuple[str, Version] | None = None) -> str:
        """With `release`, that package has this version, and whatever it then needs. Raises BuildError."""
        if (chosen, release) not in self._made:
            home, packages = self._home(PYTHON, chosen), self._packages(chosen)
            virtualenvs = Virtualenvs(self.project, home.python, home.python_version, pip=self.pip)
            pins = self._pins_for(*release, packages, virtualenvs) if release else {}
            python = home.python_version
            for name, one in list(packages.items()):
                if not one.suits(python, installed_for=self._home(name, chosen).python_version):
                    del packages[name]
                    if name in self.loaded and one.origin:
                        raise BuildError(f"{name} is not from an index, so it can't be had for Python {python}")
                    if name in self.loaded:
                        pins.setdefault(name, f"{name}=={one.version}")
            folder = Path(tempfile.mkdtemp(prefix="mixture-"))
            virtualenvs.make(
                folder, InstallRequest(list(pins.values()), only_binary=[":all:"], with_dependencies=False)
            )
            (site,) = folder.glob("lib/python*/site-packages")
            for one in (one for name, one in packages.items() if name not in pins):
                _link(one, site, folder)
            self._link_strays(site)
            self._made[chosen, release] = python_in(folder)
        return self._made[chosen, release]

    def _home(self, name: str, chosen: Collection[str]) -> Contents:
        return self.new if (name if name in self.differing else PYTHON) in chosen else self.old

    def _packages(self, chosen: Collection[str]) -> dict[str, Installed]:
        names = sorted({*self.old.packages, *self.new.packages})
        return {name: one for name in names if (one := self._home(name, chosen).packages.get(name))}

    def _unmet(self, chosen: frozenset[str]) -> Iterator[str]:
        """Both parties to each requirement that this mixture breaks."""
        for name, one in self._packages(chosen).items():
            home = self._home(name, chosen)
            for needed, versions in _needs(one, home.python_version):
                here, at_home = (self.versions_of(needed)[is_new] for is_new in (needed in chosen, name in chosen))
                if _accepts(versions, at_home) and not _accepts(versions, here):
                    yield from (name, needed)

    def _pins_for(
        self, name: str, version: Version, packages: Mapping[str, Installed], virtualenvs: Virtualenvs
    ) -> dict[str, str]:
        """The release, and the packages that have to move for it. None goes past the two environments' versions."""
        python = virtualenvs.python_version
        refusing = [
            other
            for other, one in packages.items()
            if other in self.loaded and other != name
            if any(needed == name and not _accepts(versions, str(version)) for needed, versions in _needs(one, python))
        ]
        public = {other: found for other, one in packages.items() if (found := _public(one.version))}
        newest = {other: _public(one.version) for other, one in self.new.packages.items() if other in public}
        limits = [f"{other}<={max(top, public[other])}" for other, top in newest.items() if top and other != name]
        private = [other for other, one in packages.items() if one.origin and other != name]
        request = InstallRequest([f"{name}=={version}", *refusing], limits, excluded=private)
        pins = virtualenvs.resolve(request, {other: f"{other}=={found}" for other, found in public.items()})
        return {other: pin for other, pin in pins.items() if _public(str(version_in(pin))) != public.get(other)}

    def _link_strays(self, site: Path) -> None:
        """The old environment's files that belong to no package, such as a sitecustomize.py."""
        owned = {file.partition("/")[0] for one in self.old.packages.values() for file in one.files}
        for folder in (Path(one) for one in self.old.import_path if one.endswith("site-packages")):
            for path in folder.glob("*"):
                if path.name not in {*owned, "__pycache__"} and not os.path.lexists(site / path.name):
                    (site / path.name).symlink_to(path)


class MixtureEnvironment:
    """Builds the releases of one package into a mixture."""

    build_method = ""

    def __init__(self, mixtures: Mixtures, chosen: frozenset[str], package: str) -> None:
        self._mixtures, self._chosen, self._package = mixtures, chosen - {package}, package
        self.python = mixtures.versions_of(PYTHON)[PYTHON in chosen] or ""
        self.name = f"mixture-py{self.python}"
        self.requirements: Mapping[str, str] = {}
        self.env_vars: Mapping[str, str] = {}

    def bare_build(self) -> None:
        return None

    def build(self, history: History, commit: str) -> Build:
        mixtures, package, label = self._mixtures, self._package, history.label(commit)
        old, new = (_public(one or "") for one in mixtures.versions_of(package))
        try:
            if Version(history.name(commit)) in (old, new):
                is_new = Version(history.name(commit)) == new
                python = mixtures.python_with(mixtures.completed({*self._chosen, *[package] * is_new}))
            else:
                version = history.published_version(commit)
                assert version is not None
                python = mixtures.python_with(self._chosen, (package, version))
        except BuildError as error:
            raise BuildError(f"Can't install {package} {label}: {error}") from error
        return Build(label, python, {"PATH": path_with(python)})


def _needs(package: Installed, python: str) -> Iterator[tuple[str, SpecifierSet]]:
    with suppress(InvalidSpecifier):
        yield PYTHON, SpecifierSet(str(package.distribution.metadata.json.get("requires_python", "")))
    yield from ((canonicalize_name(one.name), one.specifier) for one in package.requirements(python))


def _accepts(versions: SpecifierSet, version: str | None) -> bool:
    return version is not None and (_public(version) is None or versions.contains(version, prereleases=True))


def _public(version: str) -> Version | None:
    """Without a label such as +cpu. None if it is no valid version."""
    try:
        return Version(Version(version).public)
    except InvalidVersion:
        return None


def _link(package: Installed, site: Path, virtualenv: Path) -> None:
    """File by file, since packages share folders, and a library finds others by a path from its own."""
    for file in package.files:
        link, original = (Path(os.path.normpath(folder / file)) for folder in (site, package.site))
        if not link.is_relative_to(virtualenv) or os.path.lexists(link):
            continue
        link.parent.mkdir(parents=True, exist_ok=True)
        if link.parent == virtualenv / "bin" and original.is_file() and original.stat().st_size < _LARGEST_LAUNCHER:
            # It names the Python that it was installed with.
            its_python = re.escape(os.fsencode(original.parent / "python")) + rb"[\d.]*"
            link.write_bytes(re.sub(its_python, lambda _: os.fsencode(python_in(virtualenv)), original.read_bytes()))
            link.chmod(original.stat().st_mode)
        else:
            link.symlink_to(original)
