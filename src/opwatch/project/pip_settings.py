"""What pip is set to do on this machine: where it looks for packages, and which versions it may install."""

import ast
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ..system.credentials import protect
from ..system.errors import OpwatchError


@dataclass(frozen=True)
class Constraint:
    versions: SpecifierSet
    file: Path


@dataclass(frozen=True)
class PipSettings:
    """Its URLs are in their public form."""

    # None for pip's default.
    index_url: str | None
    extra_index_urls: tuple[str, ...]
    find_links: tuple[str, ...]
    no_index: bool
    trusted_hosts: tuple[str, ...]
    cert: str | None
    constraint_files: tuple[str, ...]

    @classmethod
    def read(cls) -> "PipSettings":
        """The options that `pip install` would use, from pip's config files and environment variables."""
        listed = subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True)
        entries = dict(line.split("=", 1) for line in listed.stdout.splitlines() if "=" in line)
        options = {
            key.removeprefix(section): ast.literal_eval(value)
            for section in ("global.", "install.", ":env:.")
            for key, value in entries.items()
            if key.startswith(section)
        }

        def urls(key: str) -> tuple[str, ...]:
            # The project's own `index_url` may name the same index, and its credentials come first.
            return tuple(protect(url, replace=False) for url in options.get(key, "").split())

        return cls(
            index_url=next(iter(urls("index-url")), None),
            extra_index_urls=urls("extra-index-url"),
            find_links=urls("find-links"),
            no_index=options.get("no-index", "").lower() in ("1", "true", "yes", "on"),
            trusted_hosts=tuple(options.get("trusted-host", "").split()),
            cert=options.get("cert"),
            constraint_files=urls("constraint"),
        )

    @property
    def places(self) -> str:
        """Everywhere that pip looks, as one line."""
        indexes = () if self.no_index else (self.index_url or "default", *self.extra_index_urls)
        return " ".join(place.rstrip("/") for place in (*indexes, *self.find_links))

    def constraints_on(self, distribution: str, python: str) -> list[Constraint]:
        """A constraints file on a server is not read, though pip still applies it."""
        platform = {"python_version": ".".join(python.split(".")[:2])}
        seen: set[Path] = set()
        return [
            Constraint(requirement.specifier, file)
            for name in self.constraint_files
            for requirement, file in _requirements_in(name, Path(), seen)
            if canonicalize_name(requirement.name) == canonicalize_name(distribution)
            and (requirement.marker is None or requirement.marker.evaluate(platform))
        ]


def _requirements_in(name: str, folder: Path, seen: set[Path]) -> Iterator[tuple[Requirement, Path]]:
    """Follows the files that this one includes."""
    name = url2pathname(urlsplit(name).path) if name.startswith("file:") else name
    if "://" in name or (file := (folder / name).resolve()) in seen:
        return
    seen.add(file)
    try:
        text = file.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise OpwatchError(f"Can't read pip's constraints file {file}: {error.strerror}.") from error
    for line in text.replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if included := re.fullmatch(r"(?:-[cr]|--constraint|--requirement)[\s=]*(.+)", line):
            yield from _requirements_in(included[1], file.parent, seen)
            continue
        try:
            yield Requirement(line.partition(" --")[0]), file
        except InvalidRequirement:
            continue  # A blank line, or an option that limits no version.
