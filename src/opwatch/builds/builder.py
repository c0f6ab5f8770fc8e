"""Turns targets into builds."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..project.project import Project
from ..system.errors import OpwatchError
from .build import Build, path_with
from .contents import Contents, missing_modules
from .environments import open_environments
from .environments.installed import installed_build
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
            settings = self._project.settings
            build = replace(installed_build(target.python, settings), label=target.label)
            # This refuses a Python that is too old.
            Contents.of(build)
            if any((Path(target.python).parent.parent / name).exists() for name in ("pyvenv.cfg", "conda-meta")):
                # Otherwise both sides would find the same programs.
                build = build.with_variables(PATH=path_with(target.python))
            needed = list(filter(None, [settings.framework, settings.package]))
            if missing := needed and missing_modules(build, needed):
                raise OpwatchError(f"{target.label} has no {missing[0]}.")
            self._interpreters[target.python] = build
        # Beside a revision, an interpreter gets the matrix's variables too. Otherwise they would count as a change.
        variables = self._chosen_environment.env_vars if self._chosen_environment else {}
        return replace(self._interpreters[target.python], label=target.label).with_variables(**variables)
