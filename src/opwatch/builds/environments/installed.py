"""An interpreter that already has the code under test, as with asv's `--python=same`."""

import atexit
import shutil
import tempfile
from typing import Any

from asv.environment import EnvironmentUnavailable

from ...asv_compat.environments import ExistingInterpreter, MatrixRow
from ...contract import envvars
from ...project.project import Project
from ...project.settings import Settings
from ...system.errors import OpwatchError
from ..build import Build, suite_variables
from ..histories.protocol import History
from .processes import run_for_asv
from .protocol import CannotInstall


class InstalledEnvironment(ExistingInterpreter):
    build_method = ""

    def __init__(self, project: Project, row: MatrixRow) -> None:
        try:
            super().__init__(project.conf, project.config_folder, row)
        except EnvironmentUnavailable:
            raise OpwatchError(f"{row.python} is not a Python interpreter.") from None
        self._build = installed_build(self.executable, project.settings)

    def build(self, history: History, commit: str) -> Build:
        raise CannotInstall

    def bare_build(self) -> Build:
        return self._build

    def run(self, args: list[str], **options: Any) -> Any:
        return run_for_asv(self._build, args, **options)


def installed_build(python: str, settings: Settings) -> Build:
    # The installed packages can change at any time, so passed checks are remembered for this run only.
    checked = tempfile.mkdtemp(prefix="opwatch-checked-")
    atexit.register(shutil.rmtree, checked, ignore_errors=True)
    return Build(python, python, suite_variables(settings)).with_variables(**{envvars.CHECKED: checked})
