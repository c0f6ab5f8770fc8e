"""Installs one revision of a framework into a folder of its own."""

import os
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

from asv import util
from packaging.requirements import Requirement
from packaging.version import Version

from ...asv_compat.environments import CustomVirtualenv, asv_variables
from ...project.project import Project
from ...project.release_sources import SOURCE_FILE, SOURCE_FORMAT, current_source
from ...system.console import say
from ...system.credentials import with_credentials
from ...system.errors import BuildError, OpwatchError
from ..build import path_with
from ..histories.index import Index
from ..histories.protocol import History
from .processes import describe_failure

_LARGE_BUILD_GB = 1
_DEFAULT_BUILD_COMMAND = ["python -m pip wheel --no-deps -w {build_cache_dir} {build_dir}"]


class Installer:
    def __init__(self, project: Project, environment: CustomVirtualenv) -> None:
        assert project.framework is not None
        self._framework, self._settings, self._conf = project.framework, project.settings, project.conf
        self._project, self._environment = project, environment
        self._index = Index(self._framework, self._settings, environment.python)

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
                self._build_and_install(history, commit, site, scratch)
            elif install_source:
                history.unpack_source(commit, scratch / "source")
                install_source(scratch / "source", site)
            else:
                self._install_wheels(version, site, scratch)
        except util.ProcessError as error:
            raise BuildError(describe_failure(error)) from error
        if not any(site.iterdir()):
            raise BuildError("install_command put nothing in {site_dir}")
        shutil.rmtree(scratch, ignore_errors=True)

    def _install_wheels(self, version: Version, site: Path, scratch: Path) -> None:
        distribution = self._project.distribution
        try:
            # Asked first, so that an index that fails for a moment does not waste a long download.
            companions = [one for one in self._framework.companions(version) if self._is_available(Requirement(one))]
            say(f"Installing {distribution} {version}{self._size_warning(version)}")
        except OpwatchError as error:
            raise BuildError(str(error)) from error
        self._install_wheel(Requirement(f"{distribution}=={version}"), site, scratch)
        for companion in companions:
            self._install_wheel(Requirement(companion), site, scratch, "--no-deps")

    def _is_available(self, companion: Requirement) -> bool:
        if reason := self._index.why_unavailable(companion):
            say(f"{companion} can't be installed, so its cases will be skipped: {reason}.")
        return reason is None

    def _size_warning(self, version: Version) -> str:
        size = self._framework.build_gb
        if size < _LARGE_BUILD_GB:
            return ""
        if any(one.version == version and one.local_version == "cpu" for one in self._index.listings()):
            return ""
        return (
            f". With its CUDA libraries, this can download several gigabytes and take {size:g} GB of disk. "
            "For a smaller build, set `index_url` to an index of CPU wheels."
        )

    def _install_wheel(self, requirement: Requirement, site: Path, scratch: Path, *options: str) -> None:
        wanted = ["--only-binary", requirement.name, str(requirement)]
        if not self._settings.index_url:
            self._pip_install(site, scratch, *options, *wanted)
            return
        # pip would prefer a higher local version from one of its extra indexes, so the wheel is fetched without them.
        folder = scratch / requirement.name
        folder.mkdir()
        # In variables, the credentials stay out of the list of processes.
        index = {"PIP_INDEX_URL": with_credentials(self._settings.index_url)}
        others = {"PIP_EXTRA_INDEX_URL": index["PIP_INDEX_URL"], "PIP_FIND_LINKS": folder.as_uri(), "PIP_NO_INDEX": "0"}
        download = ["python", "-m", "pip", "download", "--no-deps", "--dest", str(folder), *wanted]
        self._run(download, index | others | {"TMPDIR": str(scratch)}, cwd=str(scratch))
        self._pip_install(site, scratch, *options, *map(str, folder.glob("*.whl")), variables=index)

    def _build_and_install(self, history: History, commit: str, site: Path, scratch: Path) -> None:
        conf, install_source = self._conf, self._framework.install_source
        tree, wheel_folder = scratch / "source", scratch / "wheels"
        source = tree / conf.repo_subdir
        wheel_folder.mkdir()
        if install_source and conf.build_command is None:
            history.unpack_source(commit, tree)
        else:
            say(f"Building {history.label(commit)}")
            history.check_out(commit, tree)
        placeholders = {"build_dir": source, "build_cache_dir": wheel_folder, "site_dir": site, "commit": commit}
        default_command = [] if install_source else _DEFAULT_BUILD_COMMAND
        self._run_commands(default_command if conf.build_command is None else conf.build_command, placeholders, {})
        wheels = sorted(wheel_folder.glob("*.whl"))
        if conf.install_command is not None:
            placeholders |= {"wheel_file": wheels[0]} if wheels else {}
            self._run_commands(conf.install_command, placeholders, {"PIP_TARGET": str(site)})
        elif wheels:
            # A framework that installs from source has its dependencies pinned in the environment.
            self._pip_install(site, scratch, *(["--no-deps"] if install_source else []), *map(str, wheels))
        elif install_source:
            install_source(source, site)
        else:
            raise BuildError("build_command left no wheel in {build_cache_dir}")

    def _pip_install(self, site: Path, scratch: Path, *arguments: str, variables: dict[str, str] | None = None) -> None:
        command = ["python", "-m", "pip", "install", "--no-compile", "--target", str(site), *arguments]
        # pip stages the files in TMPDIR, where PyTorch's 5 GB may not fit.
        self._run(command, {"TMPDIR": str(scratch), **(variables or {})}, cwd=str(scratch))

    def _run_commands(self, commands: list[str] | str, placeholders: dict[str, Any], variables: dict[str, str]) -> None:
        """Run commands in asv's syntax. As in asv, each placeholder is also passed as an ASV_* variable."""
        from_asv = asv_variables(self._environment)
        values = {name[4:].lower(): value for name, value in from_asv.items() if name.startswith("ASV_")}
        values |= {name: str(value) for name, value in placeholders.items()}
        variables = variables | {f"ASV_{name.upper()}": value for name, value in values.items()}
        for line in [commands] if isinstance(commands, str) else commands:
            command, own_variables, return_codes, cwd = util.interpolate_command(line, values)
            self._run(
                command, variables | own_variables, cwd=cwd or values["build_dir"], valid_return_codes=return_codes
            )

    def _run(self, command: list[str], variables: dict[str, str], **options: Any) -> None:
        path = path_with(self._environment.find_executable("python"))
        environ = os.environ | self._environment.build_env_vars | variables | {"PATH": path}
        environ.pop("PYTHONPATH", None)
        timeout = self._conf.install_timeout
        util.check_output(command, env=environ, timeout=timeout, display_error=False, dots=False, **options)
