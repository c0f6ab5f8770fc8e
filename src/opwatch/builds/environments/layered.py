"""One virtualenv holds a framework's dependencies. Each build is a folder that goes ahead of it on the import path."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from asv import util
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ...asv_compat.environments import CustomVirtualenv, MatrixRow, asv_variables
from ...contract import envvars
from ...project.project import Project
from ...system.console import say
from ...system.credentials import hide
from ...system.errors import BuildError, OpwatchError, stop_if_disk_is_full
from ..build import Build, digest, path_with, suite_variables
from ..bytecode import share_bytecode
from ..cache import BuildCache
from ..histories.asv_repo import AsvRepo
from ..histories.protocol import History, UnknownRevision
from ..source.commands import Commands
from ..source.reuse import RECORD, reuse_build
from ..uv import InstallRequest
from .cuda_toolkit import cupy_wheel, library_variables, toolkit_requirement
from .held_companions import HeldCompanions
from .installer import Installer
from .integrity import incomplete_packages
from .numpy_pin import own_numpy_notice, pinned_numpy
from .processes import describe_failure, run_for_asv
from .pythons import find_python, pinned_requirements

# Written in the virtualenv once the whole toolkit is there.
_TOOLKIT_MARKER = "opwatch-toolkit"


class LayeredEnvironment(CustomVirtualenv):
    def __init__(self, project: Project, row: MatrixRow) -> None:
        assert project.framework is not None
        self._framework, self._settings, self._conf = project.framework, project.settings, project.conf
        self._package = project.package
        self._interpreter = find_python(row.python)
        numpy = {"numpy": row.requirements["numpy"] if "numpy" in row.requirements else pinned_numpy(row.python)}
        # This replaces asv's own list, which leaves its runner unpinned and adds the working folder's build tools.
        self._packages = {**self._framework.requirements, **numpy, **row.requirements}
        self._packages |= {"asv_runner": version("asv_runner"), "pympler": ""}
        companions = () if project.lacks_companions else self._framework.companion_names
        self._provided_names = sorted({canonicalize_name(project.distribution), *companions})
        self._extras = self._read_extras((*project.extra_packages, *project.imported_packages))
        self._cupy_wheel = cupy_wheel(project, row.requirements)
        # The requirement for NVIDIA's wheels, if CuPy gets them.
        self.toolkit = self._cupy_wheel and toolkit_requirement(self._cupy_wheel, self._settings.cuda_toolkit)
        self._said: set[str] = set()
        # These go into the environment's name. The pinned NumPy is left out when NumPy itself is under test.
        named = row.requirements if self._package in numpy else {**numpy, **row.requirements}
        super().__init__(project.conf, project.config_folder, MatrixRow(row.python, named, row.variables))
        self._commands = Commands(project, self)
        self._installer = Installer(project, self)
        held = HeldCompanions(self._framework, self.folder, self.python, self._commands, self._extras, row.requirements)
        self._held = held if project.lacks_companions else None
        max_count = getattr(project.conf, "build_cache_size", None)
        self._builds = BuildCache(project.env_dir / "builds", self._settings.build_cache_gb * 1e9, max_count)
        self._current: tuple[History, str] | None = None

    @property
    def dir_name(self) -> str:
        extras = sorted(map(str, self._extras))
        return f"{self._plain_name}-{digest(extras)}" if extras else self._plain_name

    @property
    def _plain_name(self) -> str:
        """The folder's name without the extra packages. Builds go by this, since those packages don't change them."""
        contents = (self.python, sorted(self._packages.items()), sorted(self.build_env_vars.items()))
        for_cupy = (self.toolkit,) if self._cupy_wheel else ()
        return f"{self._framework.name}-py{self.python}-{digest((*contents, *for_cupy))}"

    @property
    def build_method(self) -> str:
        configured = digest((self._conf.build_command, self._conf.install_command, self._conf.repo_subdir))
        return self._installer.source.method(configured)

    def check_presence(self) -> bool:
        """asv only checks that Python starts. If this returns False, the environment is made again."""
        if not super().check_presence():
            return False
        wanted = [*(name.removeprefix("pip+") for name in self._pins()), *map(str, self._extras)]
        if lost := incomplete_packages(self.folder, wanted):
            say(f"The environment {self.folder} has lost files of {', '.join(lost)}, so it is made again.")
        return not lost

    def set_up(self) -> None:
        say(f"Making an environment for {self._framework.name} on Python {self.python}")
        # virtualenv carries a copy of pip, which a config's own commands may call. uv would need an index for it.
        create = [sys.executable, "-m", "virtualenv", "--no-periodic-update", "-p", self._interpreter, str(self.folder)]
        try:
            util.check_output(create, cwd=self.folder.parent, display_error=False, dots=False)
            self._commands.uv.install(InstallRequest(pinned_requirements(self._pins())))
        except (BuildError, util.ProcessError) as error:
            reason = describe_failure(error) if isinstance(error, util.ProcessError) else error
            raise OpwatchError(f"Can't make the environment: {reason}") from error
        if self._extras:
            self._install_extras()

    def _pins(self) -> dict[str, str]:
        """What is installed into the virtualenv."""
        return self._packages

    def _install_toolkit(self) -> None:
        """It waits for the first build, because listing the benchmarks needs none."""
        if self.toolkit is None or (self.folder / _TOOLKIT_MARKER).exists():
            return
        say(f"Installing the CUDA toolkit {self.toolkit.partition('==')[2]} for CuPy, which takes gigabytes of disk")
        try:
            self._commands.uv.install(InstallRequest([*pinned_requirements(self._pins()), self.toolkit]))
        except BuildError as error:
            # Not a BuildError, since no revision is at fault.
            raise OpwatchError(
                f"Can't install the CUDA toolkit: {error}\n"
                "Set `opwatch.cuda_toolkit` to another version, or to `system` for this machine's own."
            ) from error
        (self.folder / _TOOLKIT_MARKER).touch()

    def _read_extras(self, packages: tuple[str, ...]) -> list[Requirement]:
        """Beside a release, a companion is left out, because it comes with that in the version that matches."""
        extras = []
        for text in dict.fromkeys(packages):
            try:
                extras.append(Requirement(text))
            except InvalidRequirement:
                raise OpwatchError(
                    f"'{hide(text)}' is not a requirement. Write it as NAME, NAME==VERSION or 'NAME @ URL'."
                ) from None
            if self._framework.is_named(extras[-1].name):
                raise OpwatchError(f"{extras[-1].name} is the framework, so it can't also be an extra package.")
        return [one for one in extras if not self._is_provided(one.name)]

    def _is_provided(self, distribution: str) -> bool:
        return canonicalize_name(distribution) in self._provided_names or self._framework.is_named(distribution)

    def _without_framework(
        self, wanted: Sequence[Requirement], held: Iterable[str]
    ) -> tuple[InstallRequest, dict[str, str]]:
        """A request that never brings the framework, and what the virtualenv lacks of it.

        `held` names the packages that must keep their pinned versions.
        """
        pins = {name.removeprefix("pip+"): self._packages[name] for name in held}
        constraints = [f"{name}=={pin}" for name, pin in pins.items() if re.fullmatch(r"\d[\w.]*", pin)]
        # Where NumPy is the framework it is also in the virtualenv, and a package must fit that one.
        pinned = set(map(canonicalize_name, pins))
        excluded = {self._framework.name, self._framework.distribution, *self._provided_names} - pinned
        while True:
            request = InstallRequest(list(map(str, wanted)), constraints, sorted(excluded))
            missing = self._commands.uv.missing(request)
            # The framework has further names, such as cupy-cuda11x, which show only when a package asks for one.
            if not (further := set(filter(self._is_provided, missing)) - pinned - excluded):
                return request, missing
            excluded |= further

    def _install_extras(self) -> None:
        names = hide(", ".join(map(str, self._extras)))
        say(f"Installing {names}")
        try:
            request, _ = self._without_framework(self._extras, held=self._pins())
            self._commands.uv.install(request)
        except BuildError as error:
            raise OpwatchError(f"Can't install {names}: {error}") from error

    def _key(self, history: History, commit: str) -> str:
        from_source = self._installer.source.identity(history, commit)
        wheel = filter(None, [history.unusual_wheel(commit)])
        contents = self._plain_name, self._installer.method, *from_source, *wheel
        return f"{self._package}-{commit[:16]}-{digest(contents)}"

    @property
    def builds_quickly(self) -> bool:
        """Whether any revision can be built in seconds, and without a large download."""
        is_unpacked = self._framework.install_source is not None and self._conf.build_command is None
        return is_unpacked and not self._settings.package and (self._cupy_wheel is None or self._is_complete())

    def _is_complete(self) -> bool:
        return (self.folder / (_TOOLKIT_MARKER if self.toolkit else "pyvenv.cfg")).exists()

    def has_build(self, history: History, commit: str) -> bool:
        return self._is_complete() and bool(self._builds.latest(self._key(history, commit)))

    def last_built(self, history: History) -> str | None:
        """The revision of this history whose cached build was used last."""
        for folder in self._builds.latest(f"{self._package}-"):
            with suppress(UnknownRevision):
                if self.has_build(history, commit := history.resolve(folder.name.split("-")[1])):
                    return commit
        return None

    def build(self, history: History, commit: str) -> Build:
        self.create()
        self._install_toolkit()
        bare, label, key = self.bare_build(), history.label(commit), self._key(history, commit)
        if self._held:
            self._held.require_named()

        def fill(folder: Path) -> None:
            if self._held:
                self._held.mention_absent()
            alike = self._builds.latest(key.replace(commit[:16], "*"))
            if not reuse_build(history, commit, (one / RECORD for one in alike), folder):
                self._installer.install(history, commit, folder)
            (folder / "checked").mkdir()
            # A published release shares too few files with the next for this to pay.
            if history.published_version(commit) is None:
                for donor in self._builds.latest(f"{self._package}-"):
                    share_bytecode(donor / "site", folder / "site")

        try:
            folder = self._builds.get(key, fill)
            if self._held:
                self._held.require_to_import(folder / "site")
        except (BuildError, OSError) as error:
            stop_if_disk_is_full(error, f"build {label}")
            raise BuildError(f"Can't build {self._package} {label}: {error}") from error
        self._current = (history, commit)
        if self._package != "numpy":
            notice = own_numpy_notice(folder / "site", self.python, f"{self._package} {label}")
            if notice and notice not in self._said:
                self._said.add(notice)
                say(notice)
        site = str(folder / "site")
        variables = {
            "PYTHONPATH": site,
            envvars.BUILD: site,
            envvars.CHECKED: str(folder / "checked"),
            envvars.RIGHT_ANSWERS: str(self.folder / "right-answers"),
            "ASV_COMMIT": commit,
        }
        return Build(label, bare.python, {**bare.variables, **variables}, Path(site))

    def bare_build(self) -> Build:
        self.create()
        python = self.find_executable("python")
        variables = {**asv_variables(self), **self.env_vars, **suite_variables(self._settings)}
        if self._cupy_wheel:
            for_cupy = library_variables(self.folder, {**os.environ, **self.env_vars}, self.toolkit is not None)
            variables |= for_cupy | {name: value for name, value in self.env_vars.items() if name == "CUDA_PATH"}
        # Bytecode is always cached. Otherwise every new worker would compile the framework again.
        return Build(self.name, python, variables).with_variables(
            PATH=path_with(python), PYTHONPATH=None, PYTHONDONTWRITEBYTECODE=None
        )

    # asv's commands use the methods below.

    @property
    def installed_commit_hash(self) -> str | None:
        return self._current[1] if self._current else None

    def install_project(self, conf: Any, repo: AsvRepo, commit_hash: str) -> None:
        """Only notes the commit, so that a revision with nothing left to measure is never built."""
        self._current = (repo.history, commit_hash)

    def current_build(self) -> Build:
        return self.build(*self._current) if self._current else self.bare_build()

    def run(self, args: list[str], **options: Any) -> Any:
        return run_for_asv(self.current_build(), args, **options)
