"""What every kind of environment offers."""

from collections.abc import Mapping
from typing import Protocol

from ...system.errors import OpwatchError
from ..build import Build
from ..histories.protocol import History


class CannotInstall(OpwatchError):
    def __init__(self) -> None:
        super().__init__("An existing environment can't hold two revisions. Use `opwatch compare PYTHON PYTHON`.")


class Environment(Protocol):
    """A Python version with a set of dependencies and variables, in which revisions are built."""

    @property
    def name(self) -> str:
        """asv's name for it, which is part of each result file's name."""

    @property
    def python(self) -> str: ...

    @property
    def requirements(self) -> Mapping[str, str]: ...

    @property
    def env_vars(self) -> Mapping[str, str]: ...

    @property
    def build_method(self) -> str:
        """A digest of the settings that decide what a build contains. Results from another method are stale."""

    def build(self, history: History, commit: str) -> Build:
        """Raises BuildError. The last two builds stay usable."""

    def bare_build(self) -> Build | None:
        """The environment without the code under test, if the benchmarks can be listed that way."""
