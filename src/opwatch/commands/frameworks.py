"""Turns `--framework NAME=SIDE` into targets, for the commands that take several frameworks at once."""

import importlib.util
import sys
from collections.abc import Sequence

from ..builds.configured import ConfiguredTarget
from ..builds.histories import open_history
from ..builds.targets import InterpreterTarget, resolve_target
from ..contract import envvars
from ..labs.protocol import Lab
from ..model.suite import Suite
from ..project.config_files import project_for
from ..project.frameworks import FRAMEWORKS, framework_named
from ..project.project import Project
from ..system.console import say
from ..system.errors import OpwatchError


def build_frameworks(lab: Lab, wanted: Sequence[str], are_optional: bool = False) -> dict[str, ConfiguredTarget]:
    """Each of `wanted` is NAME or NAME=SIDE. With none, every framework that can be built here is.

    In a library's project, the side of its framework is a revision of the library, on the fixed framework.
    """
    targets = {}
    fixed = lab.project.settings.framework if lab.project.is_library else None
    for name, _, side in (one.partition("=") for one in wanted or every_framework(lab.project)):
        framework = framework_named(name)
        try:
            project = project_for(framework, lab.project)
            project.require_device()
            target = (
                _library(lab, side or "HEAD") if name == fixed else _framework(lab, project, side or usual_side(name))
            )
            lab.build([target])
            targets[name] = target
        except OpwatchError as error:
            if (wanted and not are_optional) or name == fixed:
                raise
            say(f"Going on without {name}: {error}")
    return targets


def every_framework(project: Project) -> list[str]:
    """A library's own comes first."""
    return sorted(FRAMEWORKS, key=lambda name: not (project.is_library and name == project.settings.framework))


def usual_side(framework: str) -> str:
    """The interpreter of opwatch itself if it has the framework, or else the newest revision."""
    return sys.executable if importlib.util.find_spec(framework) else "HEAD"


def catalogue_part(suite: Suite) -> Suite:
    """Without a library's own benchmarks, which mean nothing where the library is not installed."""
    return Suite.from_asv(suite.folder, (one.asv_entry for one in suite.benchmarks if one.facts.in_catalogue))


def _framework(lab: Lab, project: Project, side: str) -> ConfiguredTarget:
    is_labs_own = project is lab.project
    target = resolve_target(project, lab.history if is_labs_own else open_history(project), side)
    return ConfiguredTarget(target, target.label, project=None if is_labs_own else project)


def _library(lab: Lab, side: str) -> ConfiguredTarget:
    project = lab.project
    lab.history.fetch()
    target = resolve_target(project, lab.history, side)
    label = target.label
    if not isinstance(target, InterpreterTarget):
        label = f"{project.settings.framework_version}, with {project.package} {label}"
    return ConfiguredTarget(target, label, {envvars.WITH_CATALOGUE: "1"})
