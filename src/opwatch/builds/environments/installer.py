"""Installs one revision of a framework into a folder of its own."""

import os
import shutil
from pathlib import Path
from typing import Any

from asv import util
from packaging.version import Version

from ...asv_compat.environments import CustomVirtualenv, asv_variables
from ...project.project import Project
from ...system.console import say
from ...system.errors import BuildError
from ..build import path_with
from ..histories.protocol import History
from .processes import describe_failure

_DEFAULT_BUILD_COMMAND = ["python -m pip wheel --no-deps -w {build_cache_dir} {build_dir}"]


class Installer:
    def __init__(self, project: Project, environment: CustomVirtualenv) -> None:
        assert project.framework is not None
        self._framework, self._settings, self._conf = project.framework, project.settings, project.conf
        self._environment = environment

    @property
    def method(self) -> tuple[Any, ...]:
        """The settings that decide what a build contains. A cached build is reused only if they are the same."""
        conf, settings = self._conf, self._settings
        return conf.build_command, conf.install_command, conf.repo_subdir, settings.index_url, settings.distribution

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
        distribution, index_url = self._settings.distribution or self._framework.distribution, self._settings.index_url
        say(f"Installing {distribution} {version}")
        options = ["--only-binary", distribution, *(["--index-url", index_url] if index_url else [])]
        self._pip_install(site, scratch, *options, f"{distribution}=={version}")
        for companion in self._framework.companions(version):
            try:
                self._pip_install(site, scratch, *options, "--no-deps", companion)
            except util.ProcessError as error:
                # Any other failure may be temporary, so a build without the companion must not be cached.
                if "No matching distribution" not in error.stderr:
                    raise
                say(f"{companion} can't be installed, so its cases will be skipped.")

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

    def _pip_install(self, site: Path, scratch: Path, *arguments: str) -> None:
        command = ["python", "-m", "pip", "install", "--no-compile", "--target", str(site), *arguments]
        # pip stages the files in TMPDIR, where PyTorch's 5 GB may not fit.
        self._run(command, {"TMPDIR": str(scratch)}, cwd=str(scratch))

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
