"""Installs one revision into a folder of its own."""

import os
import shutil
from pathlib import Path
from typing import Any

from asv import util

from ..console import say
from ..errors import BuildError
from .recipes import Recipe
from .releases import Releases

_DEFAULT_BUILD = ["python -m pip wheel --no-deps -w {build_cache_dir} {build_dir}"]


class Installer:
    def __init__(self, environment: Any, conf: Any, recipe: Recipe) -> None:
        self._environment = environment
        self._conf = conf
        self._recipe = recipe

    @property
    def method(self) -> tuple[Any, ...]:
        """A cached build made another way is not reused."""
        conf, settings = self._conf, self._conf.opwatch
        return (
            conf.build_command,
            conf.install_command,
            conf.repo_subdir,
            settings.index_url,
            settings.distribution,
        )

    def install(self, history: Any, commit: str, folder: Path) -> None:
        site, scratch = folder / "site", folder / "scratch"
        site.mkdir()
        scratch.mkdir()
        try:
            if isinstance(history, Releases):
                self._install_release(history, commit, site, scratch)
            else:
                self._install_commit(history, commit, site, scratch)
        except util.ProcessError as error:
            raise BuildError(failure_of(error)) from error
        if not any(site.iterdir()):
            raise BuildError("install_command put nothing in {site_dir}")
        shutil.rmtree(scratch, ignore_errors=True)

    def _install_release(self, history: Releases, commit: str, site: Path, scratch: Path) -> None:
        release = history.release(commit)
        if release.unusable not in (None, "yanked"):
            raise BuildError(f"{release.unusable}")
        if self._recipe.unpack:
            history.unpack_source(commit, scratch / "source")
            self._recipe.unpack(scratch / "source", site)
            return
        say(f"Installing {history.index.distribution} {release.version}")
        index_url = self._conf.opwatch.index_url
        options = [
            "--only-binary",
            history.index.distribution,
            *(["--index-url", index_url] if index_url else []),
        ]
        self._pip(site, scratch, *options, f"{history.index.distribution}=={release.version}")
        for companion in self._recipe.companions(release.version):
            try:
                self._pip(site, scratch, *options, "--no-deps", companion)
            except util.ProcessError as error:
                # After any other failure, the build would stay in the cache without it.
                if "No matching distribution" not in error.stderr:
                    raise
                say(f"{companion} can't be installed, so its cases will be skipped.")

    def _install_commit(self, history: Any, commit: str, site: Path, scratch: Path) -> None:
        conf, unpack = self._conf, self._recipe.unpack
        tree, wheels = scratch / "source", scratch / "wheels"
        source = tree / conf.repo_subdir
        wheels.mkdir()
        if unpack and conf.build_command is None:
            history.unpack_source(commit, tree)
        else:
            say(f"Building {history.label(commit)}")
            history.checkout(str(tree), commit)
        variables = {"build_dir": source, "build_cache_dir": wheels, "site_dir": site, "commit": commit}
        default_build = [] if unpack else _DEFAULT_BUILD
        self._run(default_build if conf.build_command is None else conf.build_command, variables, {})
        built = sorted(wheels.glob("*.whl"))
        if conf.install_command is not None:
            variables |= {"wheel_file": built[0]} if built else {}
            self._run(conf.install_command, variables, {"PIP_TARGET": str(site)})
        elif built:
            # The environment has the dependencies of a framework that can be unpacked, pinned.
            self._pip(site, scratch, *(["--no-deps"] if unpack else []), *map(str, built))
        elif unpack:
            unpack(source, site)
        else:
            raise BuildError("build_command left no wheel in {build_cache_dir}")

    def _pip(self, site: Path, scratch: Path, *arguments: str) -> None:
        command = ["python", "-m", "pip", "install", "--no-compile", "--target", str(site), *arguments]
        # pip stages the files in TMPDIR, where PyTorch's 5 GB may not fit.
        self._execute(command, {"TMPDIR": str(scratch)}, cwd=str(scratch))

    def _run(self, commands: list[str] | str, variables: dict[str, Any], environ: dict[str, str]) -> None:
        """Run commands written in asv's syntax, with asv's variables."""
        shared = self._environment._global_env_vars
        values = {name[4:].lower(): value for name, value in shared.items() if name.startswith("ASV_")}
        values |= {name: str(value) for name, value in variables.items()}
        environ = environ | {f"ASV_{name.upper()}": value for name, value in values.items()}
        for line in [commands] if isinstance(commands, str) else commands:
            command, own, return_codes, cwd = util.interpolate_command(line, values)
            self._execute(command, environ | own, cwd=cwd or values["build_dir"], valid_return_codes=return_codes)

    def _execute(self, command: list[str], environ: dict[str, str], **options: Any) -> None:
        environment = self._environment
        search_path = [str(Path(environment.find_executable("python")).parent), os.environ.get("PATH", "")]
        environ = os.environ | environment.build_env_vars | environ | {"PATH": os.pathsep.join(search_path)}
        environ.pop("PYTHONPATH", None)
        timeout = self._conf.install_timeout
        util.check_output(command, env=environ, timeout=timeout, display_error=False, dots=False, **options)


def failure_of(error: util.ProcessError) -> str:
    lines = [line for line in f"{error.stdout}\n{error.stderr}".splitlines() if line.strip()]
    ending = "timed out" if error.retcode == util.TIMEOUT_RETCODE else f"exited with {error.retcode}"
    command = " ".join([Path(error.args[0]).name, *error.args[1:4]])
    return "\n  ".join([f"`{command}` {ending}", *lines[-12:]])
