"""Runs the commands that build and install, inside an environment's virtualenv."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from asv import util

from ...asv_compat.environments import CustomVirtualenv, asv_variables
from ...project.project import Project
from ..build import path_with
from ..uv import Uv


class Commands:
    """A command that fails raises asv's ProcessError. `layers` are folders of further packages, with their programs."""

    def __init__(self, project: Project, environment: CustomVirtualenv) -> None:
        self._environment, self._config_folder = environment, project.config_folder
        self.timeout: float | None = project.conf.install_timeout

    def environ(self, variables: dict[str, str], layers: Sequence[Path] = ()) -> dict[str, str]:
        path = path_with(self._environment.find_executable("python"))
        environ = os.environ | self._environment.build_env_vars | variables | {"PATH": path}
        environ.pop("PYTHONPATH", None)
        if layers:
            environ["PYTHONPATH"] = os.pathsep.join(map(str, layers))
            environ["PATH"] = os.pathsep.join([*(str(layer / "bin") for layer in layers), path])
        return environ

    @cached_property
    def uv(self) -> Uv:
        return Uv(self._environment.find_executable("python"), self.environ({}), self.timeout, self._config_folder)

    def run(self, command: list[str], variables: dict[str, str], layers: Sequence[Path] = (), **options: Any) -> None:
        environ = self.environ(variables, layers)
        util.check_output(command, env=environ, timeout=self.timeout, display_error=False, dots=False, **options)

    def run_configured(
        self,
        commands: list[str] | str,
        placeholders: dict[str, Any],
        variables: dict[str, str],
        layers: Sequence[Path] = (),
    ) -> None:
        """Run commands in asv's syntax. As in asv, each placeholder is also passed as an ASV_* variable."""
        from_asv = asv_variables(self._environment)
        values = {name[4:].lower(): value for name, value in from_asv.items() if name.startswith("ASV_")}
        values |= {name: str(value) for name, value in placeholders.items()}
        variables = variables | {f"ASV_{name.upper()}": value for name, value in values.items()}
        for line in [commands] if isinstance(commands, str) else commands:
            command, own_variables, return_codes, cwd = util.interpolate_command(line, values)
            self.run(
                command,
                variables | own_variables,
                layers,
                cwd=os.path.join(values["conf_dir"], cwd or values["build_dir"]),
                valid_return_codes=return_codes,
            )
