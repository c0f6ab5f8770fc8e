"""Installs one revision of a framework into a folder of its own."""

import shutil
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from asv import util
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ...asv_compat.environments import CustomVirtualenv
from ...project.pip_settings import PipSettings
from ...project.project import Project
from ...project.release_sources import SOURCE_FILE, SOURCE_FORMAT, current_source
from ...system.console import say
from ...system.errors import BuildError, OpwatchError
from ...system.text import one_line
from ..cache import without_unused
from ..histories.index import Index, kind_of
from ..histories.protocol import History
from ..source.commands import Commands
from ..source.installer import SourceInstaller
from ..uv import InstallRequest
from .companions import newest_fitting
from .numpy_pin import numpy_required, own_numpy_notice, stand_in
from .processes import describe_failure
from .site_packages import installed_in, remove_from, requirements_in, versions_required

_LARGE_BUILD_GB = 1
_SIZE_WARNING = (
    ". With its CUDA libraries, this can download several gigabytes and take {:g} GB of disk. "
    "For a smaller build, set `index_url` to an index of CPU wheels."
)


class Installer:
    def __init__(self, project: Project, environment: CustomVirtualenv, source: SourceInstaller | None = None) -> None:
        assert project.framework is not None
        self._framework, self._settings, self._conf = project.framework, project.settings, project.conf
        self._project, self._environment = project, environment
        self._index = Index(self._framework, self._settings, environment.python)
        self._commands = Commands(project, environment)
        # Builds the revisions that are not published.
        self.source = source or SourceInstaller(project, environment)

    @cached_property
    def method(self) -> tuple[Any, ...]:
        """The settings that decide what a build contains. A cached build is reused only if they are the same."""
        conf, settings = self._conf, self._settings
        commands = conf.build_command, conf.install_command, conf.repo_subdir
        if not self._project.tracks_releases:
            return *commands, settings.index_url, settings.distribution
        source = current_source(self._project.distribution, settings.index_url, self._index.pip)
        # A run that measures has already made sure that its index serves the builds that its history records.
        stored = SOURCE_FORMAT.read(self._project.results_dir / SOURCE_FILE)
        return *commands, (
            stored if stored and (self._project.is_measuring or stored.includes(source)) else source
        ).identity

    def install(self, history: History, commit: str, folder: Path) -> None:
        """The packages go into `folder / "site"`."""
        site, scratch = folder / "site", folder / "scratch"
        site.mkdir()
        scratch.mkdir()
        version, install_source = history.published_version(commit), self._framework.install_source
        try:
            if version is None:
                self.source.mention_changed_variables()
                self.source.install(history, commit, site, scratch)
            elif install_source:
                history.unpack_source(commit, scratch / "source")
                install_source(scratch / "source", site)
            else:
                self._install_wheels(version, history.unusual_wheel(commit), site, scratch)
            self._keep_numpy(site)
            if version is not None:
                for companion in self._framework.companion_names:
                    self._remove_unless_it_imports(companion, site)
        except util.ProcessError as error:
            raise BuildError(describe_failure(error)) from error
        if not any(site.iterdir()):
            raise BuildError("install_command put nothing in {site_dir}")
        shutil.rmtree(scratch, ignore_errors=True)

    def _install_wheels(self, release: Version, wheel: Version | None, site: Path, scratch: Path) -> None:
        """Without `wheel`, it takes the one that pip would."""
        distribution = self._project.distribution
        try:
            usual = (own for one in self._index.listings() if one.version == release for own in one.builds.values())
            version = wheel or next(usual, release)
            # Chosen first, so that an index that fails for a moment does not waste a long download.
            companions = {name: self._companion(name, version, scratch) for name in self._framework.companion_names}
        except OpwatchError as error:
            raise BuildError(str(error)) from error
        is_large = self._framework.build_gb >= _LARGE_BUILD_GB and kind_of(version) != "cpu"
        say(f"Installing {distribution} {version}{_SIZE_WARNING.format(self._framework.build_gb) * is_large}")
        self._install_alone(distribution, version, site, is_cached=False)
        uv = self._commands.uv
        if is_large:
            uv = replace(uv, own_cache=without_unused(self._project.env_dir / "downloads"))
        uv.add_dependencies(site, self._pip_settings)
        for name, chosen in companions.items():
            if chosen:
                self._install_alone(name, chosen, site)

    def _install_alone(self, name: str, version: Version, site: Path, is_cached: bool = True) -> None:
        """A wheel without its dependencies, from where the releases are listed."""
        pip = self._pip_settings
        if self._settings.index_url:
            # A higher local version on one of pip's other indexes would be preferred, so they are left out.
            pip = replace(pip, extra_index_urls=(), find_links=(), no_index=False)
        request = InstallRequest(
            [f"{name}==={version}"], only_binary=[name], with_dependencies=False, is_cached=is_cached
        )
        self._commands.uv.install(request, site, pip)

    @property
    def _pip_settings(self) -> PipSettings:
        pip = self._commands.uv.pip
        return replace(pip, index_url=self._settings.index_url or pip.index_url)

    def _companion(self, name: str, release: Version, scratch: Path) -> Version | None:
        """The newest that accepts this release. If there is none, the user is told."""
        python, distribution = self._environment.python, self._project.distribution
        index = Index(self._framework, self._settings.model_copy(update={"distribution": name}), python)
        try:
            listings = index.listings()
        except OpwatchError:
            # This raises in turn, unless the index answers that it lacks the package.
            index.why_unavailable(Requirement(name))
            listings = []
        candidates = [
            one.builds.get(kind_of(release)) or next(iter(one.builds.values()))
            for one in listings
            if one.builds and not all(link.is_yanked for link in one.usable)
            if release.is_prerelease or not one.version.is_prerelease
        ]

        @cache
        def required_by(version: Version) -> SpecifierSet:
            self._install_alone(name, version, folder := scratch / f"{name}-{version}")
            return versions_required(distribution, requirements_in(folder), python)

        chosen = newest_fitting(candidates, release, required_by)
        if chosen is None:
            refusal = next((f", and {one.why_refused}" for one in listings if one.why_refused), "")
            say(
                f"{name} can't be installed, so its cases will be skipped: the index has no wheel of it for "
                f"{distribution} {release} and Python {python} here{refusal}."
            )
        return chosen

    def _remove_unless_it_imports(self, companion: str, site: Path) -> None:
        """It may have been made for another build of the framework. Packages that look for it would then fail too."""
        if (found := installed_in(site, companion)) is None:
            return
        try:
            self._commands.run(["python", "-c", f"import {companion}"], {}, layers=[site], cwd=str(site))
        except util.ProcessError as error:
            cause = one_line(error.stderr.strip().rpartition("\n")[2])
            say(f"{companion} {found.version} can't be imported here, so its cases will be skipped: {cause}")
            remove_from(site, companion)

    def _keep_numpy(self, site: Path) -> None:
        """An install into a folder ignores the virtualenv and brings the newest NumPy, which hides the pinned one."""
        if self._framework.name == "numpy" or (brought := installed_in(site, "numpy")) is None:
            return
        python = self._environment.python
        required = numpy_required(site, python)
        if required.contains(self._numpy_of_environment(), prereleases=True):
            remove_from(site, "numpy")
        elif (pin := stand_in(required, python)) and pin != brought.version:
            remove_from(site, "numpy")
            request = InstallRequest([f"numpy=={pin}"], only_binary=["numpy"], with_dependencies=False)
            self._commands.uv.install(request, site, self._pip_settings)
        # The environment reports it for each build that is used, but a library's builds don't hold the framework.
        if self._project.is_library and (notice := own_numpy_notice(site, python, self._framework.name)):
            say(notice)

    def _numpy_of_environment(self) -> str:
        code = "from importlib.metadata import version; print(version('numpy'))"
        command = [self._environment.find_executable("python"), "-I", "-c", code]
        return str(util.check_output(command, display_error=False, dots=False)).strip()
