"""What pip is set to do on this machine: where it looks for packages, and which versions it may install."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ..system.credentials import protect
from ..system.errors import OpwatchError
from ..system.python_versions import markers_for
from .pip_config import pip_config


@dataclass(frozen=True)
class Constraint:
    versions: SpecifierSet
    file: Path


@dataclass(frozen=True)
class PipSettings:
    """Its URLs are in their public form."""

    # None for pip's default.
    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    constraint_files: tuple[str, ...] = ()
    # For the tools that build a package from its source.
    build_constraint_files: tuple[str, ...] = ()
    # Whether pre-releases may be installed.
    pre: bool = False
    # Names of packages, or ":all:".
    only_binary: tuple[str, ...] = ()
    no_binary: tuple[str, ...] = ()
    uploaded_prior_to: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    cert: str | None = None
    client_cert: str | None = None
    proxy: str | None = None
    uses_keyring: bool = True
    timeout: float | None = None
    retries: str | None = None
    no_cache: bool = False

    @classmethod
    def read(cls, environ: Mapping[str, str] = os.environ) -> "PipSettings":
        """The options that `pip install` would use, from pip's config files and these environment variables."""
        options = _install_options(environ)

        def urls(key: str) -> tuple[str, ...]:
            # The project's own `index_url` may name the same index, and its credentials come first.
            return tuple(protect(url, replace=False) for url in options.get(key, "").split())

        def names(key: str) -> tuple[str, ...]:
            return tuple(options.get(key, "").replace(",", " ").split())

        def is_on(key: str) -> bool:
            return options.get(key, "").lower() in ("1", "true", "yes", "on", "y", "t")

        def file(key: str) -> str | None:
            return os.path.abspath(os.path.expanduser(options[key])) if key in options else None

        return cls(
            index_url=next(iter(urls("index-url")), None),
            extra_index_urls=urls("extra-index-url"),
            find_links=urls("find-links"),
            no_index=is_on("no-index"),
            constraint_files=urls("constraint"),
            build_constraint_files=urls("build-constraint"),
            pre=is_on("pre"),
            only_binary=names("only-binary"),
            no_binary=names("no-binary"),
            uploaded_prior_to=options.get("uploaded-prior-to"),
            trusted_hosts=names("trusted-host"),
            cert=file("cert"),
            client_cert=file("client-cert"),
            proxy=next(iter(urls("proxy")), None),
            uses_keyring=options.get("keyring-provider") != "disabled",
            timeout=float(options["timeout"]) if "timeout" in options else None,
            retries=options.get("retries"),
            # pip takes any value for yes.
            no_cache="no-cache-dir" in options,
        )

    @property
    def places(self) -> str:
        """Everywhere that pip looks, as one line."""
        indexes = () if self.no_index else (self.index_url or "default", *self.extra_index_urls)
        return " ".join(place.rstrip("/") for place in (*indexes, *self.find_links))

    def constraints_on(self, distribution: str, python: str) -> list[Constraint]:
        """A constraints file on a server is not read, though it still applies when packages are installed."""
        seen: set[Path] = set()
        return [
            Constraint(requirement.specifier, file)
            for name in self.constraint_files
            for requirement, file in _requirements_in(name, Path(), seen)
            if canonicalize_name(requirement.name) == canonicalize_name(distribution)
            and (requirement.marker is None or requirement.marker.evaluate(markers_for(python)))
        ]


def local_path(place: str) -> Path | None:
    """The file or folder that one of pip's settings names. None if it is on a server."""
    if place.startswith("file:"):
        return Path(url2pathname(urlsplit(place).path))
    return None if "://" in place else Path(os.path.expanduser(place))


def _install_options(environ: Mapping[str, str]) -> dict[str, str]:
    entries = pip_config(environ)
    # A later section overrides an earlier one, though not with an empty value.
    return {
        key.removeprefix(section).replace("default-timeout", "timeout"): value
        for section in ("global.", "install.", ":env:.")
        for key, value in entries.items()
        if key.startswith(section) and value
    }


def _requirements_in(name: str, folder: Path, seen: set[Path]) -> Iterator[tuple[Requirement, Path]]:
    """Follows the files that this one includes."""
    if (path := local_path(name)) is None or (file := (folder / path).resolve()) in seen:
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
