"""The environment of any package: uv resolves what each revision needs, and the rest stays the same for all."""

import os
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ...asv_compat.environments import MatrixRow, environment_name
from ...contract import envvars
from ...project.frameworks import FRAMEWORKS
from ...project.project import Project
from ...system.console import say
from ...system.errors import BuildError, OpwatchError, stop_if_disk_is_full
from ..build import Build, digest, path_with
from ..cache import BuildCache
from ..contents import extras_of, installed_at
from ..histories.protocol import History
from ..source import toolchain
from ..source.reuse import RECORD, WatchedBuild, reuse_build
from ..source.variables import build_variables
from ..source.workspace import Workspace, outdate_build_output
from ..uv import InstallRequest, Pins
from ..virtualenvs import Virtualenvs, version_in
from .pythons import find_python, pinned_requirements

# What is released with a package, as jaxlib is with jax, may be uploaded a little later.
_SAME_DAY, _YEAR = timedelta(days=1), timedelta(days=365)
# Python 3.8, the oldest that we run on, came out then.
_FIRST_WHEELS = datetime(2019, 10, 14, tzinfo=timezone.utc)


class ResolvedEnvironment:
    """A release gets a virtualenv. A commit gets a folder, ahead of a virtualenv with its dependencies."""

    build_method = ""

    def __init__(self, project: Project, row: MatrixRow) -> None:
        self.name, self.python, self.requirements = environment_name(row), row.python, row.requirements
        self.env_vars = {name: value for (_, name), value in row.variables.items()}
        self._build_variables = {name: value for (use, name), value in row.variables.items() if use == "build"}
        self._project, self._package = project, project.package
        self._virtualenvs = Virtualenvs(project, find_python(row.python), row.python)
        self._commits = BuildCache(project.env_dir / "builds", project.settings.build_cache_gb * 1e9)
        self._shared: Pins | None = None
        # By request, since most commits ask for the same.
        self._pins: dict[str, Pins] = {}

    def bare_build(self) -> None:
        return None

    def share_between(self, old: tuple[History, str], new: tuple[History, str]) -> None:
        """Choose the versions of all other packages. Each revision keeps them as far as it can.

        They are those of the older revision's day, because a package seldom declares that it will break with a later
        NumPy. They rise only as far as the newer revision demands.
        """
        self._pins.clear()
        earlier, later = self._request(*old), self._request(*new)
        then = self._versions_of_its_day(*old)
        pins = self._resolve(*new, later, then)
        raised = {name: version_in(pin) for name, pin in then.items() if pins.get(name, pin) != pin}
        if floors := [f"{name}>={version}" for name, version in raised.items() if version and name != self._package]:
            others = {name: pin for name, pin in pins.items() if name not in raised}
            with suppress(BuildError):
                pins = self._virtualenvs.resolve(replace(later, constraints=floors, prefers_oldest=True), others)
        self._pins[repr(earlier)] = pins if earlier == later else self._resolve(*old, earlier, {**then, **pins})
        self._shared = {**pins, **self._pins[repr(earlier)]}

    def build(self, history: History, commit: str) -> Build:
        if self._shared is None:
            self.share_between((history, commit), (history, commit))
        label = history.label(commit)
        request = self._request(history, commit)
        if repr(request) not in self._pins:
            self._pins[repr(request)] = self._resolve(history, commit, request, self._shared or {})
        site = None if history.published_version(commit) else self._built(history, commit)
        title = f"what {self._package} needs" if site else f"{self._package} {label}"
        python = self._virtualenvs.with_exactly(self._pins[repr(request)], title)
        place = str(site) if site else None
        variables = {"PATH": path_with(python), "PYTHONPATH": place, envvars.BUILD: place}
        return Build(label, python, {**self.env_vars, **variables, "PYTHONDONTWRITEBYTECODE": None}, site)

    @property
    def _imported(self) -> tuple[str, ...]:
        """A framework may import more than it declares."""
        framework = FRAMEWORKS.get(self._package)
        return (*self._project.imported_packages, *(framework.requirements if framework else ()))

    def _request(self, history: History, commit: str) -> InstallRequest:
        project = self._project
        others = [*self._imported, *project.extra_packages, *pinned_requirements(self.requirements)]
        own = self._own_request(history, commit)
        return replace(own, requirements=[*own.requirements, *others])

    def _own_request(self, history: History, commit: str) -> InstallRequest:
        """With the package's extras that are asked for, as in --with 'dask[array]'."""
        asked = list(map(Requirement, self._project.extra_packages))
        try:
            if version := history.published_version(commit):
                extras = ",".join(sorted(extras_of(self._package, asked)))
                return InstallRequest([f"{self._package}{f'[{extras}]' * bool(extras)}=={version}"])
        except BuildError as error:
            raise BuildError(f"Can't install {self._package} {history.label(commit)}: {error}.") from error
        built = installed_at([self._built(history, commit)])
        python = f"{self.python}.0"
        needed = (one for name, own in built.items() for one in own.requirements(python, extras_of(name, asked)))
        return InstallRequest(list(map(str, needed)), excluded=list(built))

    def _resolve(self, history: History, commit: str, request: InstallRequest, preferred: Pins) -> Pins:
        try:
            return self._virtualenvs.resolve(request, preferred)
        except BuildError as error:
            raise BuildError(f"Can't install {self._package} {history.label(commit)}: {error}") from error

    def _versions_of_its_day(self, history: History, commit: str) -> Pins:
        """Or of a later year, if there were no wheels for this Python yet. Empty if the index gives no dates."""
        own = self._own_request(history, commit)
        request = replace(own, requirements=[*own.requirements, *self._imported])
        with suppress(OpwatchError):
            day = datetime.fromtimestamp(history.date(commit) / 1000, timezone.utc) + _SAME_DAY
            while day < datetime.now(timezone.utc):
                with suppress(BuildError):
                    return self._virtualenvs.resolve(request, day=day.isoformat())
                day = max(day + _YEAR, _FIRST_WHEELS)
        return {}

    def _built(self, history: History, commit: str) -> Path:
        """The folder with what the commit itself installs."""
        label, environ = history.label(commit), {**os.environ, **self._build_variables}

        def fill(folder: Path) -> None:
            alike = self._commits.latest(f"{self._package}-*-{self._surroundings}")
            if reuse_build(history, commit, (one / RECORD for one in alike), folder):
                return
            say(f"Building {label}")
            with (workspace := self._workspace).held():
                history.check_out(commit, workspace.checkout)
                outdate_build_output(workspace.source)
                uv = replace(self._virtualenvs.uv, environ=toolchain.with_compiler_cache(environ, workspace.tools))
                # uv would take another commit at the same path for one that it has built before.
                request = InstallRequest(
                    [workspace.source.resolve().as_uri()], with_dependencies=False, is_cached=False
                )
                watched = WatchedBuild(history, commit, workspace.checkout)
                with watched.reads:
                    uv.install(request, folder / "site")
                watched.record(folder / RECORD, folder / "site")

        try:
            return self._commits.get(f"{self._package}-{commit[:16]}-{self._surroundings}", fill) / "site"
        except (BuildError, OSError) as error:
            stop_if_disk_is_full(error, f"build {label}")
            raise BuildError(f"Can't build {self._package} {label}: {error}") from error

    @cached_property
    def _surroundings(self) -> str:
        environ, python = {**os.environ, **self._build_variables}, os.path.realpath(self._virtualenvs.python)
        return digest(
            (python, self._project.conf.repo_subdir, toolchain.fingerprint(environ), build_variables(environ))
        )

    @property
    def _workspace(self) -> Workspace:
        name = f"{canonicalize_name(self._project.history_name)}-{self.python}"
        return Workspace(self._project.env_dir / "workspaces" / name, self._project.conf.repo_subdir)
