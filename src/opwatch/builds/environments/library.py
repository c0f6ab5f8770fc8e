"""The environment of a library: the framework is fixed and shared, and each build holds only the library."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement

from ...asv_compat.environments import MatrixRow
from ...project.project import Project
from ...system.console import say
from ...system.credentials import hide
from ...system.errors import BuildError, OpwatchError
from ..build import Build, digest
from ..cache import BuildCache
from ..histories.protocol import History
from ..histories.releases import ReleaseHistory
from .installer import Installer
from .integrity import installed_packages
from .layered import LayeredEnvironment
from .library_installer import LibraryInstaller, dependencies_in


class LibraryEnvironment(LayeredEnvironment):
    def __init__(self, project: Project, row: MatrixRow) -> None:
        assert project.framework is not None and project.settings.framework_version is not None
        name, self._version = project.framework.name, project.settings.framework_version
        if any(project.framework.is_named(one.removeprefix("pip+")) for one in row.requirements):
            raise OpwatchError(f"Take {name} out of the config's `matrix`: `opwatch.framework_version` chooses it.")
        self._library_project = project
        # As a requirement, the version is in the environment's name, so each version gets its own series.
        super().__init__(project, MatrixRow(row.python, {**row.requirements, name: self._version}, row.variables))
        self._installer = Installer(project, self, LibraryInstaller(project, self, self._folders_with))
        limit = self._settings.build_cache_gb * 1e9
        self._frameworks = BuildCache(project.env_dir / "frameworks", limit)
        self._layers = BuildCache(project.env_dir / "dependencies", limit, in_use=4)

    def _pins(self) -> dict[str, str]:
        # NumPy is in every virtualenv anyway. The others are installed as their releases are; see `_framework_site`.
        return {name: pin for name, pin in self._packages.items() if name != self._framework.name or name == "numpy"}

    def build(self, history: History, commit: str) -> Build:
        build = super().build(history, commit)
        assert build.root is not None
        try:
            folders = [build.root, *self._folders_with(dependencies_in(build.root))]
        except BuildError as error:
            raise BuildError(f"Can't build {self._package} {build.label}: {error}") from error
        return build.with_variables(PYTHONPATH=os.pathsep.join(map(str, folders)))

    def _folders_with(self, requirements: Sequence[Requirement]) -> list[Path]:
        """The folders that add these requirements and the framework to the virtualenv."""
        framework = [] if self._framework.name in self._pins() else [self._framework_site]
        # A commit is measured on the fixed framework, whichever versions it names.
        wanted = [one for one in requirements if not self._is_provided(one.name)]
        return [self._layer_with(wanted), *framework] if wanted else framework

    @cached_property
    def _framework_site(self) -> Path:
        """It lies outside the virtualenv, so that those which differ in other packages share the one copy."""
        settings, name = self._settings, self._framework.name

        def fill(folder: Path) -> None:
            releases = ReleaseHistory(self._framework, settings, self.python, folder)
            Installer(self._library_project, self).install(releases, releases.resolve(self._version), folder)

        # A release that refuses the pinned NumPy brings another, so the folder depends on the pin.
        contents = self.python, settings.index_url, settings.distribution, self._packages.get("numpy")
        key = f"{name}-{self._version}-{digest(contents)}"
        try:
            return self._frameworks.get(key, fill) / "site"
        except (OpwatchError, OSError) as error:
            # Not a BuildError, since no commit is at fault and none would fare better.
            raise OpwatchError(
                f"Can't install {name} {self._version}: {error}\nCheck `opwatch.framework_version` in the config."
            ) from error

    def _layer_with(self, wanted: Sequence[Requirement]) -> Path:
        """A folder with what these need beyond the environment. Commits that ask for the same share it."""
        names = sorted(set(map(str, wanted)))

        def fill(folder: Path) -> None:
            try:
                request, missing = self._without_framework(wanted, held=["numpy"])
                if missing:
                    say(hide(f"Installing {', '.join(names)}"))
                    present = installed_packages(self.folder).keys() - missing.keys()
                    rest = replace(
                        request, requirements=[*names, *missing.values()], excluded=[*request.excluded, *present]
                    )
                    self._commands.uv.install(rest, folder / "site-packages")
            except BuildError as error:
                raise BuildError(hide(f"{', '.join(names)} can't be installed: {error}")) from error

        return self._layers.get(digest((self.dir_name, names)), fill) / "site-packages"
