"""Installs one revision of a framework into a folder of its own."""

import shutil
import tempfile
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from asv import util
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from ...asv_compat.environments import CustomVirtualenv
from ...project.project import Project
from ...project.release_sources import SOURCE_FILE, SOURCE_FORMAT, current_source
from ...system.console import say
from ...system.credentials import with_credentials
from ...system.errors import BuildError, OpwatchError
from ...system.text import one_line
from ..histories.index import Index
from ..histories.protocol import History
from ..source.commands import Commands
from ..source.installer import SourceInstaller
from .companions import newest_fitting, required_in_wheel
from .numpy_pin import numpy_required, own_numpy_notice, stand_in
from .processes import describe_failure
from .site_packages import installed_in, remove_from

_LARGE_BUILD_GB = 1


class Installer:
    def __init__(self, project: Project, environment: CustomVirtualenv, source: SourceInstaller | None = None) -> None:
        assert project.framework is not None
        self._framework, self._settings, self._conf = project.framework, project.settings, project.conf
        self._project, self._environment = project, environment
        self._index = Index(self._framework, self._settings, environment.python)
        self._commands = Commands(environment, project.conf.install_timeout)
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
                self._install_wheels(version, site, scratch)
            self._keep_numpy(site, scratch)
            if version is not None:
                for companion in self._framework.companion_names:
                    self._remove_unless_it_imports(companion, site)
        except util.ProcessError as error:
            raise BuildError(describe_failure(error)) from error
        if not any(site.iterdir()):
            raise BuildError("install_command put nothing in {site_dir}")
        shutil.rmtree(scratch, ignore_errors=True)

    def _install_wheels(self, version: Version, site: Path, scratch: Path) -> None:
        distribution = self._project.distribution
        try:
            # Chosen first, so that an index that fails for a moment does not waste a long download.
            companions = [self._companion_wheel(name, version, scratch) for name in self._framework.companion_names]
            say(f"Installing {distribution} {version}{self._size_warning(version)}")
        except OpwatchError as error:
            raise BuildError(str(error)) from error
        if self._settings.index_url:
            wanted = [str(self._download(distribution, version, scratch))]
        else:
            wanted = ["--only-binary", distribution, f"{distribution}=={version}"]
        self._commands.pip_install(site, scratch, *wanted, variables=self._index_variables())
        for wheel in filter(None, companions):
            self._commands.pip_install(site, scratch, "--no-deps", str(wheel))

    def _companion_wheel(self, name: str, release: Version, scratch: Path) -> Path | None:
        """The newest that accepts this release. If there is none, the user is told."""
        python, distribution = self._environment.python, self._project.distribution
        index = Index(self._framework, self._settings.model_copy(update={"distribution": name}), python)
        try:
            listings = index.listings()
        except OpwatchError:
            # This raises in turn, unless the index answers that it lacks the package.
            index.why_unavailable(Requirement(name))
            listings = []
        variant = release.local or next(
            (one.local_version for one in self._index.listings() if one.version == release), None
        )
        candidates = []
        for one in listings:
            builds = {parse_wheel_filename(link.filename)[1] for link in one.usable if not link.is_yanked}
            if builds and not one.why_refused and (release.is_prerelease or not one.version.is_prerelease):
                candidates.append(next((build for build in builds if build.local == variant), one.version))

        @cache
        def wheel(version: Version) -> Path:
            return self._download(name, version, scratch)

        chosen = newest_fitting(candidates, release, lambda one: required_in_wheel(wheel(one), distribution, python))
        if chosen is None:
            refusal = next((f", and {one.why_refused}" for one in listings if one.why_refused), "")
            say(
                f"{name} can't be installed, so its cases will be skipped: the index has no wheel of it for "
                f"{distribution} {release} and Python {python} here{refusal}."
            )
        return wheel(chosen) if chosen else None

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

    def _keep_numpy(self, site: Path, scratch: Path) -> None:
        """`pip install --target` ignores the virtualenv, so it brings the newest NumPy, which hides the pinned one."""
        if self._framework.name == "numpy" or (brought := installed_in(site, "numpy")) is None:
            return
        python = self._environment.python
        required = numpy_required(site, python)
        if required.contains(self._numpy_of_environment(), prereleases=True):
            remove_from(site, "numpy")
        elif (pin := stand_in(required, python)) and pin != brought.version:
            remove_from(site, "numpy")
            options = ("--no-deps", "--only-binary", "numpy", f"numpy=={pin}")
            self._commands.pip_install(site, scratch, *options, variables=self._index_variables())
        # The environment reports it for each build that is used, but a library's builds don't hold the framework.
        if self._project.is_library and (notice := own_numpy_notice(site, python, self._framework.name)):
            say(notice)

    def _numpy_of_environment(self) -> str:
        code = "from importlib.metadata import version; print(version('numpy'))"
        command = [self._environment.find_executable("python"), "-I", "-c", code]
        return str(util.check_output(command, display_error=False, dots=False)).strip()

    def _size_warning(self, version: Version) -> str:
        size = self._framework.build_gb
        if size < _LARGE_BUILD_GB or version.local == "cpu":
            return ""
        if any(one.version == version and one.local_version == "cpu" for one in self._index.listings()):
            return ""
        return (
            f". With its CUDA libraries, this can download several gigabytes and take {size:g} GB of disk. "
            "For a smaller build, set `index_url` to an index of CPU wheels."
        )

    def _index_variables(self) -> dict[str, str]:
        """In a variable, the credentials stay out of the list of processes."""
        return {"PIP_INDEX_URL": with_credentials(self._settings.index_url)} if self._settings.index_url else {}

    def _download(self, name: str, version: Version, scratch: Path) -> Path:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        if index := self._index_variables():
            # pip would prefer a higher local version from one of its extra indexes, so they are left out.
            index |= {"PIP_EXTRA_INDEX_URL": index["PIP_INDEX_URL"], "PIP_FIND_LINKS": folder.as_uri()}
            index["PIP_NO_INDEX"] = "0"
        wanted = ["--no-deps", "--only-binary", name, f"{name}=={version}"]
        download = ["python", "-m", "pip", "download", "--dest", str(folder), *wanted]
        self._commands.run(download, index | {"TMPDIR": str(scratch)}, cwd=str(scratch))
        return next(folder.glob("*.whl"))
