"""Resolves requirements with uv, and keeps a virtualenv for each set of versions."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from packaging.version import Version

from ..project.frameworks import Package
from ..project.pip_settings import PipSettings, local_path
from ..project.project import Project
from ..project.settings import Settings
from ..system.console import say
from ..system.errors import BuildError, OpwatchError, stop_if_disk_is_full
from ..system.text import counted
from .build import digest
from .cache import BuildCache
from .histories.index import Index
from .uv import InstallRequest, Pins, Uv

_NEEDS_SOURCE = re.compile(r"Wheels are required for `([\w.-]+)`")


@dataclass(frozen=True)
class Virtualenvs:
    """For one interpreter. A failure raises BuildError."""

    project: Project
    python: str
    python_version: str
    # Relative paths in requirements start here.
    folder: Path | None = None
    # It replaces the user's settings for pip.
    pip: PipSettings | None = None

    @cached_property
    def uv(self) -> Uv:
        return Uv(self.python, timeout=self.project.conf.install_timeout, cwd=self.folder, own_cache=self._caches[1])

    @property
    def _caches(self) -> tuple[BuildCache, Path]:
        return _caches_in(self.project.env_dir, self.project.settings.build_cache_gb * 1e9)

    def resolve(self, request: InstallRequest, preferred: Pins | None = None, day: str | None = None) -> Pins:
        """With `day`, only files that were published before it count.

        Compiling an old release can take an hour and then fail, so only wheels are taken. The exceptions are what is
        named by its URL, and packages that have never had a compiled wheel.
        """
        pip = self.pip or self.uv.pip
        pip = replace(pip, uploaded_prior_to=day or pip.uploaded_prior_to)
        by_url = [found[1] for line in request.requirements if (found := re.match(r"\s*([\w.-]+)[^@;]*@", line))]
        request = replace(request, only_binary=[":all:"])
        from_source: list[str] = []
        while True:
            try:
                allowed = replace(pip, no_binary=(*pip.no_binary, *from_source, *_not_wheels(request, by_url)))
                return self.uv.resolve(request, preferred or {}, allowed)
            except BuildError as error:
                lacking = set(_NEEDS_SOURCE.findall(str(error))) - set(from_source)
                if not (pure := [name for name in sorted(lacking) if self._is_pure_python(name)]):
                    raise BuildError(_without_hint(error, sorted(lacking), self.python_version)) from None
                from_source += pure
                for name in pure:
                    _say_once(f"{name} has no wheel, so it is built from its source.")

    def with_exactly(self, pins: Pins, label: str, request: InstallRequest | None = None) -> str:
        """The Python of a virtualenv with these packages. A `request` that leads to them has its hashes checked."""
        pip = self.pip or self.uv.pip

        def fill(folder: Path) -> None:
            say(f"Installing {label}: {counted(len(pins), 'package')}")
            self.make(folder / "venv", request or InstallRequest(list(pins.values()), with_dependencies=False))

        places = pip.index_url, pip.extra_index_urls, pip.find_links, pip.no_binary
        hashed = [line for line in request.requirements if "--hash" in line] if request else []
        key = digest((os.path.realpath(self.python), sorted(pins.values()), hashed, places, _local_files(pins, pip)))
        try:
            return python_in(self._caches[0].get(f"py{self.python_version}-{key}", fill) / "venv")
        except (BuildError, OSError) as error:
            stop_if_disk_is_full(error, f"install {label}")
            raise BuildError(f"Can't install {label}: {error}") from error

    def make(self, folder: Path, request: InstallRequest) -> None:
        """A new virtualenv that is not kept for later commands."""
        made = subprocess.run(
            [self.python, "-I", "-m", "venv", "--without-pip", folder], capture_output=True, text=True
        )
        if made.returncode:
            raise BuildError(f"{self.python} can't make a virtualenv: {(made.stderr or made.stdout).strip()}")
        if request.requirements:
            replace(self.uv, python=python_in(folder)).install(request, pip=self.pip)

    def _is_pure_python(self, name: str) -> bool:
        try:
            listings = Index(Package(name, name), Settings(), self.python_version).listings()
        except OpwatchError:
            return False
        wheels = (link.filename for listing in listings for link in listing.files if link.is_wheel)
        return all(wheel.endswith("-any.whl") for wheel in wheels)


def python_in(virtualenv: Path) -> str:
    return str(virtualenv / "bin/python")


def version_in(pin: str) -> Version | None:
    """None for a package that is named by its URL."""
    found = re.fullmatch(r"[\w.-]+==(\S+)", pin)
    return Version(found[1]) if found else None


@cache
def _caches_in(env_dir: Path, max_bytes: float) -> tuple[BuildCache, Path]:
    """Virtualenvs link to the files in uv's cache, so that cache is ours alone, and is emptied when it is too large."""
    downloads = env_dir / "uv"
    # Only compiled code is large, and looking at every file would take seconds.
    if sum(entry.stat().st_size for entry in downloads.glob("archive-*/**/*.so*") if entry.is_file()) > max_bytes:
        shutil.rmtree(downloads)
    # A search goes back to any of its environments, and deleting one would not free its linked files.
    return BuildCache(env_dir / "virtualenvs", max_bytes, in_use=None), downloads


_say_once = cache(say)


def _not_wheels(request: InstallRequest, names: list[str]) -> list[str]:
    wheels = [line for line in request.requirements if ".whl" in line]
    return [name for name in names if not any(line.lstrip().startswith(name) for line in wheels)]


def _local_files(pins: Mapping[str, str], pip: PipSettings) -> list[tuple[str, int, int]]:
    """A wheel on this machine may be built again under the same name."""
    named = [path for pin in pins.values() if (path := local_path(pin.partition(" @ ")[2] or "https://"))]
    folders = filter(None, map(local_path, pip.find_links))
    named += [path for folder in folders for name in pins for path in folder.glob(f"{name.replace('-', '_')}-*.whl")]
    return sorted((str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in named if path.is_file())


def _without_hint(error: BuildError, lacking: list[str], python: str) -> str:
    """uv's hint names an option of its own."""
    lines = [line for line in str(error).splitlines() if not _NEEDS_SOURCE.search(line)]
    advice = f"  {', '.join(lacking)} has no wheel for Python {python} here. To compile it, set PIP_NO_BINARY=NAME."
    return "\n".join([*lines, *[advice] * bool(lacking)])
