"""A target with settings of its own, so that the two sides of a comparison can differ in more than their code."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..project.project import Project
from .build import THREAD_VARIABLES
from .targets import Target


@dataclass(frozen=True, eq=False)
class ConfiguredTarget:
    """A lab takes one wherever it takes a target. Its results are no points of a series, so they are never stored."""

    target: Target
    label: str
    # These override the build's environment variables.
    variables: Mapping[str, str] = field(default_factory=dict)
    # The project that builds it, if it is another framework than the lab's own.
    project: Project | None = None

    @property
    def argument(self) -> str:
        return self.target.argument

    @property
    def identity(self) -> str:
        return self.target.identity


AnyTarget = Target | ConfiguredTarget


def configured(target: AnyTarget, threads: int | None = None, **variables: str) -> ConfiguredTarget:
    limits = dict.fromkeys(THREAD_VARIABLES, str(threads)) if threads else {}
    earlier = target if isinstance(target, ConfiguredTarget) else ConfiguredTarget(target, target.label)
    return replace(earlier, variables={**earlier.variables, **variables, **limits})


def without_settings(target: AnyTarget) -> Target:
    return target.target if isinstance(target, ConfiguredTarget) else target
