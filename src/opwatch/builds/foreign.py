"""Builds of a project that is not one of our frameworks, made by asv with that project's own commands."""

import copy
import logging
import os
from pathlib import Path
from typing import Any

from asv.console import log
from asv.environment import get_environments
from asv.util import ProcessError

from ..console import say
from ..errors import BuildError, OpwatchError, stop_if_disk_is_full
from .build import Build
from .installer import failure_of


class ForeignBuilds:
    """asv installs into the environment itself, so each side needs a copy of that."""

    def __init__(self, conf: Any, environment: Any) -> None:
        self._conf = conf
        # Names of one length: longer paths on one side would shift its memory.
        self._copies = [self._copy_of(environment, f"side-{letter}") for letter in "ab"]

    def _copy_of(self, environment: Any, folder: str) -> Any:
        conf = copy.copy(self._conf)
        conf.env_dir = os.path.join(conf.env_dir, folder)
        candidates = get_environments(conf, [f"{environment.tool_name}:{environment.python}"], verbose=False)
        return next((one for one in candidates if one.name == environment.name), None) or next(
            get_environments(conf, [environment.name], verbose=False)
        )

    def build(self, history: Any, commit: str) -> Build:
        """Uses the copy that has this commit, or else the one used longer ago."""
        if self._copies[1].installed_commit_hash != commit:
            self._copies.reverse()
        environment = self._copies[1]
        label = history.label(commit)
        if environment.installed_commit_hash != commit:
            say(f"Building {label}")
        with log.set_level(logging.CRITICAL):
            try:
                environment.create()
            except ProcessError as error:
                raise OpwatchError(f"Can't make the environment: {failure_of(error)}") from error
            try:
                environment.install_project(self._conf, history, commit)
            except ProcessError as error:
                # The other copy holds a build that is in use, so the next one must go here again.
                self._copies.reverse()
                stop_if_disk_is_full(failure_of(error), f"build {label}")
                raise BuildError(f"Can't build {label}: {failure_of(error)}") from error
        python = environment.find_executable("python")
        variables = {
            **environment._global_env_vars,
            **environment.env_vars,
            "PATH": os.pathsep.join([str(Path(python).parent), os.environ.get("PATH", "")]),
            "PYTHONPATH": os.environ.get("ASV_PYTHONPATH"),
        }
        return Build(label, python, variables)
