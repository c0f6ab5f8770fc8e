"""The environment of a project with its own benchmarks. asv creates it, and builds with the project's commands."""

import copy
import hashlib
import logging
import os
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from asv.console import log
from asv.util import ProcessError

from ...asv_compat.config_folder import paths_from
from ...asv_compat.environments import (
    asv_environments,
    asv_variables,
    folder_of,
    forget_builds,
    wheel_cache_of,
    wrap_builds,
)
from ...project.project import Project
from ...system.console import say
from ...system.errors import BuildError, OpwatchError, stop_if_disk_is_full
from ..build import Build, digest, path_with
from ..histories.asv_repo import AsvRepo
from ..histories.protocol import History
from ..source import toolchain
from ..source.reuse import RECORD, WatchedBuild, reuse_build
from ..source.variables import note_variables
from .processes import describe_failure
from .protocol import CannotInstall


class AsvManagedEnvironment:
    """asv installs a project into the environment itself, so each side gets its own copy of the environment."""

    def __init__(self, project: Project, asv_environment: Any) -> None:
        self._project = project
        self._original = asv_environment
        self.name: str = asv_environment.name
        self.python: str = asv_environment.python
        self.requirements: Mapping[str, str] = asv_environment.requirements
        self.env_vars: Mapping[str, str] = asv_environment.env_vars
        # asv's own commands store results here too, and do not record how they built.
        self.build_method = ""

    def bare_build(self) -> None:
        return None

    def build(self, history: History, commit: str) -> Build:
        if not self._original.can_install_project():
            raise CannotInstall
        # Use the copy that already has this commit, or else the one that was used longer ago.
        if self._copies[-1].installed_commit_hash != commit:
            self._copies.reverse()
        environment, label = self._copies[-1], history.label(commit)
        if not folder_of(environment).exists():
            say(f"Making the environment {self.name}")
        with log.set_level(logging.CRITICAL), paths_from(self._project.config_folder):
            try:
                environment.create()
            except ProcessError as error:
                raise OpwatchError(f"Can't make the environment: {describe_failure(error)}") from error
            try:
                environment.install_project(self._project.conf, AsvRepo(history), commit)
            except ProcessError as error:
                # The other copy holds a build that is in use, so the next build must go into this copy again.
                self._copies.reverse()
                stop_if_disk_is_full(describe_failure(error), f"build {label}")
                raise BuildError(f"Can't build {label}: {describe_failure(error)}") from error
        python = environment.find_executable("python")
        variables = _variables_of(environment, python)
        return Build(label, python, variables, Path(str(variables["ASV_ENV_DIR"])))

    @cached_property
    def _copies(self) -> list[Any]:
        """The most recently used comes last."""
        # asv reuses a commit's wheel and installation even after the build commands have changed.
        conf = self._project.conf
        method = repr((conf.build_command, conf.install_command, conf.repo_subdir))
        digest = hashlib.sha256(method.encode()).hexdigest()[:6]
        # The names have the same length, because longer paths on one side would shift its memory layout.
        copies = [self._copy_in(f"side-{side}-{digest}") for side in "ab"]
        # It also reuses them under other variables or another compiler.
        environ = {**os.environ, "the compiler": toolchain.fingerprint(os.environ)}
        for one in copies:
            note_variables(folder_of(one).with_suffix(".variables"), environ, partial(forget_builds, one))
            wrap_builds(one, partial(self._build_or_reuse, one))
        return copies

    def _build_or_reuse(
        self, environment: Any, repo: AsvRepo, commit: str, checkout: Path, build: Callable[[], None]
    ) -> None:
        history, output = repo.history, wheel_cache_of(environment) / commit
        records = [path for one in self._copies for path in wheel_cache_of(one).glob(f"*/{_record_name(environment)}")]
        if reuse_build(history, commit, records, output):
            return
        say(f"Building {history.label(commit)}")
        watched = WatchedBuild(history, commit, checkout, self._project.conf.build_command)
        with watched.reads:
            build()
        # Without a wheel, the build has left its work in the checkout or the environment.
        if any(output.glob("*.whl")):
            watched.record(output / _record_name(environment), output)

    def _copy_in(self, folder: str) -> Any:
        conf = copy.copy(self._project.conf)
        conf.env_dir = str(self._project.env_dir / folder)
        matching = partial(asv_environments, conf, self._project.config_folder, verbose=False)
        same_python = matching([f"{self._original.tool_name}:{self.python}"])
        return next((one for one in same_python if one.name == self.name), None) or matching([self.name])[0]


def _record_name(asv_environment: Any) -> str:
    """Build commands may also install packages. They are only left out in a copy that already has those."""
    packages = sorted(path.name for path in folder_of(asv_environment).glob("lib*/*/site-packages/*-info"))
    return f"{digest(packages)}-{RECORD}"


def _variables_of(asv_environment: Any, python: str) -> dict[str, str | None]:
    """What asv's own runner would give a benchmark."""
    matrix = asv_environment.env_vars
    return {
        **matrix,
        **asv_variables(asv_environment),
        "PATH": os.pathsep.join([os.path.dirname(python), matrix["PATH"]]) if "PATH" in matrix else path_with(python),
        "PYTHONPATH": matrix.get("ASV_PYTHONPATH", os.environ.get("ASV_PYTHONPATH")),
        # A conda environment sees the user's own packages, and a copy of the project there would shadow both sides.
        "PYTHONNOUSERSITE": "True",
        "PIP_USER": "false",
    }
