"""Builds several frameworks on this machine, for the commands that put them side by side."""

import importlib.util
import sys
from collections.abc import Sequence

from ..builds.build import Build
from ..builds.builder import Builder
from ..builds.histories import open_history
from ..builds.targets import resolve_target
from ..project.config_files import project_for
from ..project.frameworks import FRAMEWORKS, framework_named
from ..project.project import Project
from ..system.console import say
from ..system.errors import OpwatchError


def build_frameworks(project: Project, wanted: Sequence[str]) -> dict[str, Build]:
    """Each of `wanted` is NAME or NAME=SIDE. With none, every framework that can be built here is."""
    builds = {}
    for name, _, side in (one.partition("=") for one in wanted or FRAMEWORKS):
        framework = framework_named(name)
        try:
            own = project_for(framework, project)
            own.require_device()
            side = side or (sys.executable if importlib.util.find_spec(name) else "HEAD")
            builds[name] = Builder(own).build(resolve_target(own, open_history(own), side))
        except OpwatchError as error:
            if wanted:
                raise
            say(f"Going on without {name}: {error}")
    return builds
