"""Lists and downloads releases from the package index that pip uses."""

import ast
import ssl
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from httpx2 import HTTPError
from packaging.version import Version
from unearth import Link, PackageFinder, TargetPython, UnpackError
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from ...project.frameworks import Framework
from ...project.settings import Settings
from ...system.errors import BuildError, OpwatchError


@dataclass(frozen=True)
class Listing:
    """The files of one release."""

    version: Version
    files: list[Link]
    # The files that can be installed on this machine and Python.
    usable: list[Link]


class Index:
    def __init__(self, framework: Framework, settings: Settings, python: str) -> None:
        self._distribution = settings.distribution or framework.distribution
        self._wants_wheels = framework.install_source is None
        self._python = TargetPython(py_ver=Version(python).release)
        self._index_url = settings.index_url

    def listings(self) -> list[Listing]:
        """The oldest first. A file with a local version, such as 2.13.0+cpu, belongs to the release 2.13.0."""
        try:
            packages = list(self._finder.find_all_packages(self._distribution, allow_yanked=True))
        except (HTTPError, OSError, ValueError) as error:
            raise OpwatchError(f"Can't list {self._distribution} on the package index: {error}.") from error
        if not packages:
            raise OpwatchError(f"The package index has no releases of {self._distribution}.")
        files = defaultdict(list)
        for package in packages:
            files[Version(Version(package.version or "0").public)].append(package.link)
        evaluator = PackageFinder(target_python=self._python).build_evaluator(self._distribution, allow_yanked=True)

        def is_usable(link: Link) -> bool:
            return link.is_wheel == self._wants_wheels and bool(evaluator.evaluate_link(link))

        return [Listing(version, links, list(filter(is_usable, links))) for version, links in sorted(files.items())]

    def date_of(self, listing: Listing) -> datetime:
        if uploads := [link.upload_time for link in listing.files if link.upload_time]:
            return min(uploads)
        # An index of plain HTML gives no dates, so ask for the date of a file.
        try:
            with self._finder.session.get_stream(listing.files[0].url_without_fragment) as response:
                return parsedate_to_datetime(response.headers["Last-Modified"])
        except (HTTPError, KeyError, ValueError) as error:
            raise OpwatchError(f"The package index gives no date for {listing.files[0].filename}.") from error

    def unpack_source(self, listing: Listing, folder: Path) -> None:
        try:
            self._finder.download_and_unpack(listing.usable[0], folder)
        except (HTTPError, UnpackError) as error:
            raise BuildError(f"downloading {listing.usable[0].filename} failed: {error}") from error

    @cached_property
    def _finder(self) -> PackageFinder:
        pip = _pip_options()
        urls, links = [self._index_url or ""], []
        if self._index_url is None:
            urls = [pip.get("index-url") or PackageFinder().sources[0]["url"]]
            urls += pip.get("extra-index-url", "").split()
            links = pip.get("find-links", "").split()
            if pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
                urls = []
                if not links:
                    raise OpwatchError("pip is set to use no index, and has no find-links either.")
        session: Any = PyPIClient(
            trusted_hosts=pip.get("trusted-host", "").split(),
            verify=ssl.create_default_context(cafile=pip["cert"]) if "cert" in pip else True,
            timeout=60,
            follow_redirects=True,
        )
        session.auth = MultiDomainBasicAuth(index_urls=urls)
        return PackageFinder(session, index_urls=urls, find_links=links, ignore_compatibility=True)


def _pip_options() -> dict[str, str]:
    """The options that `pip install` would use, from pip's config files and environment variables."""
    listed = subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True)
    entries = dict(line.split("=", 1) for line in listed.stdout.splitlines() if "=" in line)
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")
        for key, value in entries.items()
        if key.startswith(section)
    }
