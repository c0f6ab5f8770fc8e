"""A build: the code under test, installed and ready to run."""

import hashlib
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pynvml

from ..contract import CATALOGUE, envvars
from ..project.settings import Settings

THREAD_VARIABLES = (
    envvars.THREADS,
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


@dataclass(frozen=True)
class Build:
    """An interpreter, and the environment variables under which it imports the code to measure."""

    label: str
    python: str
    # None unsets a variable.
    variables: Mapping[str, str | None]
    # The folder that holds everything in which this build can differ from another of its environment, if one does.
    root: Path | None = None

    def with_variables(self, **variables: str | None) -> "Build":
        return replace(self, variables={**self.variables, **variables})

    def environ(self, inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
        """The complete environment for a process of this build."""
        return {name: value for name, value in {**inherited, **self.variables}.items() if value is not None}


class BuildMethod(str):
    """An environment's `build_method` that also has the settings behind the digest, for the results to record."""

    settings: Mapping[str, str]

    @classmethod
    def of(cls, digest: str, settings: Mapping[str, str]) -> "BuildMethod":
        method = cls(digest)
        method.settings = settings
        return method


def digest(value: object) -> str:
    """Stands for some settings in a folder's name or a `build_method`. Stored results depend on how it is made."""
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]


def suite_variables(settings: Settings) -> dict[str, str | None]:
    """The variables that tell the operator suite what to measure. A project with its own benchmarks gets none."""
    if settings.framework is None:
        return {}
    return {
        envvars.FRAMEWORK: settings.framework,
        envvars.CATALOGUE: str(CATALOGUE),
        envvars.PYNVML: pynvml.__file__,
        envvars.LIBRARY: settings.package,
        # A fixed NumPy can compute the references itself, and the host's Python can't import a library's benchmarks.
        envvars.REFEREE: None if settings.package else sys.executable,
        **dict.fromkeys(THREAD_VARIABLES, str(settings.threads)),
    }


def path_with(python: str) -> str:
    """PATH with this interpreter's folder in front, as in an activated virtualenv."""
    return os.pathsep.join([str(Path(python).parent), os.environ.get("PATH", "")])
