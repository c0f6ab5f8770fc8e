"""Lists and downloads releases from the package index that pip uses."""

import hashlib
import platform
import re
import ssl
import sys
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any

from httpx2 import HTTPError, Response, codes
from packaging.requirements import Requirement
from packaging.version import Version
from unearth import Link, PackageFinder, TargetPython, UnpackError
from unearth import Package as PackageFile
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import PyPIClient

from ...project.frameworks import Package
from ...project.pip_settings import PipSettings
from ...project.settings import Settings
from ...system.console import say
from ...system.credentials import protect, with_credentials, without_credentials
from ...system.errors import BuildError, OpwatchError
from ...system.python_versions import OLDEST_PYTHON, abi_of, numbers_of

_ACCELERATOR = re.compile(r"cpu|xpu|cu\d+|rocm[\d.]+")


def kind_of(version: Version) -> str:
    """The kind of build that a wheel's version names, such as cpu or cu124. It is empty for the default kind."""
    found = _ACCELERATOR.match(version.local or "")
    return found[0] if found else ""


@dataclass(frozen=True)
class Listing:
    """The files of one release."""

    version: Version
    files: list[Link]
    # The files that can be installed on this machine and Python.
    usable: list[Link]
    # Set if pip's constraints allow none of those.
    why_refused: str | None = None
    # The whole version of each kind of build that can be installed. The one that pip would choose comes first.
    builds: Mapping[str, Version] = field(default_factory=dict)

    @property
    def newest_python_with_wheel(self) -> str | None:
        """On this kind of machine, among those that can run a worker."""
        wheels = (link.filename for link in self.files if link.is_wheel)
        found = (re.search(rf"-cp3(\d+)-[^-]*linux[^-]*{platform.machine()}\.whl$", name) for name in wheels)
        minor = max((int(one[1]) for one in found if one), default=0)
        return f"3.{minor}" if (3, minor) >= OLDEST_PYTHON else None

    @property
    def fingerprint(self) -> str:
        """The same on every mirror. A file whose hash the index does not give is known by its address."""
        hashes = ((link.hash_option or {}).get("sha256") for link in self.files)
        places = (without_credentials(link.url_without_fragment) for link in self.files)
        files = {found[0] if found else place for found, place in zip(hashes, places, strict=True)}
        return hashlib.sha256(" ".join(sorted(files)).encode()).hexdigest()[:12]


class Index:
    def __init__(self, package: Package, settings: Settings, python: str) -> None:
        self._distribution = settings.distribution or package.distribution
        self._wants_wheels = package.install_source is None
        self._python = python
        self._index_url = settings.index_url and protect(settings.index_url)
        # The final answer to each page that the last search asked for.
        self._answers: dict[str, int] = {}
        self._listings: list[Listing] = []

    @cached_property
    def pip(self) -> PipSettings:
        return PipSettings.read()

    def listings(self) -> list[Listing]:
        """The oldest first. A file with a local version, such as 2.13.0+cpu, belongs to the release 2.13.0."""
        self._listings = self._listings or self._read_listings(self._distribution)
        if self._listings:
            return self._listings
        raise OpwatchError(
            self._describe_refusal(self._distribution)
            or f"The package index has no releases of {self._distribution}. Check its spelling, and the index."
        )

    def why_unavailable(self, requirement: Requirement) -> str | None:
        """Why pip can't install a package. Raises an error if the index fails, since that may be temporary."""
        for listing in self._read_listings(requirement.name):
            if listing.usable and requirement.specifier.contains(listing.version, prereleases=True):
                return listing.why_refused
        # An index that is served from a storage bucket answers 403 for a package that it lacks.
        if refusal := self._describe_refusal(requirement.name, ignored=HTTPStatus.FORBIDDEN):
            raise OpwatchError(refusal)
        return f"the index has no wheel of it for Python {self._python} here"

    def _read_listings(self, distribution: str) -> list[Listing]:
        try:
            packages = self._find(distribution)
            if HTTPStatus.UNAUTHORIZED in self._answers.values():
                # unearth sends a token without a password only from its second request on.
                packages = self._find(distribution)
        except (HTTPError, OSError, ValueError, EOFError) as error:
            raise OpwatchError(
                f"Can't list {distribution} on the package index: {error}. Check the network and the index's URL."
            ) from error
        if packages and (refusal := self._describe_refusal(distribution, ignored=HTTPStatus.FORBIDDEN)):
            say(f"{refusal} Going on with the other indexes.")
        target = TargetPython(py_ver=numbers_of(self._python), abis=[f"cp{abi_of(self._python).replace('.', '')}"])
        evaluator = PackageFinder(target_python=target).build_evaluator(distribution, allow_yanked=True)
        # Sources are unpacked without pip, so its constraints apply only to wheels.
        constraints = self.pip.constraints_on(distribution, self._python) if self._wants_wheels else []
        releases = defaultdict(list)
        for package in packages:
            version = Version(package.version or "0")
            releases[self._release_of(version)].append((version, package.link))
        listings = []
        for release, files in sorted(releases.items()):
            usable = [one for one in files if one[1].is_wheel == self._wants_wheels and evaluator.evaluate_link(one[1])]
            allowed, why_refused = [version for version, _ in usable], None
            for constraint in constraints:
                allowed = [version for version in allowed if constraint.versions.contains(version, prereleases=True)]
                if usable and not allowed and not why_refused:
                    why_refused = f"pip's constraints in {constraint.file} ask for {distribution}{constraint.versions}"
            builds: dict[str, Version] = {}
            for version in sorted(allowed, reverse=True):
                builds.setdefault(kind_of(version), version)
            links, usable_links = [link for _, link in files], [link for _, link in usable]
            listings.append(Listing(release, links, usable_links, why_refused, builds))
        return listings

    def _release_of(self, version: Version) -> Version:
        return Version(version.public)

    def _find(self, distribution: str) -> list[PackageFile]:
        self._answers.clear()
        return list(self._finder.find_all_packages(distribution, allow_yanked=True))

    def _note_answer(self, response: Response) -> None:
        """unearth takes any failed request for an empty page, so the causes are collected here."""
        self._answers[without_credentials(str(response.request.url))] = response.status_code

    def _describe_refusal(self, distribution: str, ignored: int | None = None) -> str | None:
        for url, status in self._answers.items():
            if status >= HTTPStatus.BAD_REQUEST and status not in (HTTPStatus.NOT_FOUND, ignored):
                if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                    remedy = "It refuses the login: check the credentials in the index's URL, or in ~/.netrc."
                else:
                    remedy = "The index is unavailable: try again later, or choose another."
                return f"Can't list {distribution}: {url} answered {status} {codes.get_reason_phrase(status)}. {remedy}"
        return None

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
        pip = self.pip
        urls, links = [self._index_url or ""], []
        if not self._index_url:
            urls = [] if pip.no_index else [pip.index_url or PackageFinder().sources[0]["url"], *pip.extra_index_urls]
            links = list(pip.find_links)
            if not urls and not links:
                raise OpwatchError("pip is set to use no index, and has no find-links either.")
        urls, links = list(map(with_credentials, urls)), list(map(with_credentials, links))
        session: Any = PyPIClient(
            trusted_hosts=pip.trusted_hosts,
            verify=ssl.create_default_context(cafile=pip.cert) if pip.cert else True,
            timeout=60,
            follow_redirects=True,
            event_hooks={"response": [self._note_answer]},
        )
        session.auth = MultiDomainBasicAuth(prompting=bool(sys.stdin and sys.stdin.isatty()), index_urls=urls)
        return PackageFinder(session, index_urls=urls, find_links=links, ignore_compatibility=True)
