"""Turns targets into builds."""

from dataclasses import replace
from functools import cached_property

from ..project.project import Project
from .build import Build
from .environments import open_environments
from .environments.installed import installed_build, require_module
from .environments.protocol import Environment
from .targets import InterpreterTarget, Target


class Builder:
    """Builds in one environment, by default the config's first. The last two builds stay usable."""

    def __init__(self, project: Project, environment: Environment | None = None) -> None:
        self._project = project
        self._chosen_environment = environment
        self._interpreters: dict[str, Build] = {}

    @cached_property
    def environment(self) -> Environment:
        # Opened only when needed, since comparing two interpreters uses no environment.
        return self._chosen_environment or open_environments(self._project)[0]

    def build(self, target: Target) -> Build:
        if not isinstance(target, InterpreterTarget):
            return replace(self.environment.build(target.history, target.commit), label=target.label)
        if target.python not in self._interpreters:
            require_module(target.python, self._project.settings.framework or "os")
            if self._project.is_library:
                require_module(target.python, self._project.package)
            self._interpreters[target.python] = installed_build(target.python, self._project.settings)
        # Beside a revision, an interpreter gets the matrix's variables too. Otherwise they would count as a change.
        variables = self._chosen_environment.env_vars if self._chosen_environment else {}
        return self._interpreters[target.python].with_variables(**variables)
